"""What `auto` promises on messy cohorts, over replications. Run with -s to see the figures."""

import numpy as np
import pandas as pd
import pytest
from bands import assert_rate
from scipy.special import expit
from simulated import NOISE, ONSET, cohort_table, markers_of, read

import decursus as dc

pytestmark = pytest.mark.slow

SETTINGS = {"sources": 1, "joint": False}  # as `auto` finds them, so that one program serves all


def with_gene(table, rng):
    """Carriers run the same course 4 years earlier, and 1.5 times as fast. A coin does nothing."""
    carrier, coin = rng.random((2, table.ID.max() + 1))[:, table.ID] < 0.5
    time = np.where(carrier, table.onset - 4 + (table.TIME - table.onset) / 1.5, table.TIME)
    return table.assign(TIME=time, gene=1.0 * carrier, coin=1.0 * coin)


def test_effects_are_covered_and_a_dummy_is_significant_by_chance_alone():
    covered, significant = [], []
    for seed in range(60):
        table = with_gene(cohort_table(seed, 250), np.random.default_rng([seed, 1]))
        half_way = {"y0": expit(table.attrs["p"][0])}
        cohort = read(table, covariates=["gene", "coin"])
        # Carriers were moved in time, entry and all, so entry must not be held fixed.
        model = dc.fit(cohort, recruitment=False, onset_at=half_way, **SETTINGS)
        found = model.effects.loc[["onset[gene]", "pace[gene]"]]
        covered.append((found.lower < [-4, 1.5]) & (found.upper > [-4, 1.5]))
        significant.append(model.effects.p[["onset[coin]", "pace[coin]", "shift[coin, y0]"]] < 0.05)
    for hits, rate in ((pd.DataFrame(covered), 0.95), (pd.DataFrame(significant), 0.05)):
        print(hits.mean())
        hits.apply(assert_rate, expected=rate)


def course_and_noise(table):
    """The typical subject's y0 at some ages, and its noise."""
    fitted = (model := dc.fit(read(table), **SETTINGS)).fitted
    ages = ONSET + np.array([[-4.0, 0, 4]])
    course = fitted.to_table(fitted.typical(fitted.clock.forward(ages)))[0, 0]
    return np.r_[course, model.parameters.estimate["noise[y0]"]]


def censor(table, _):
    limit = table.y0.quantile(0.7).round(3)
    return table.assign(y0=table.y0.astype(object).where(table.y0 < limit, f">{limit}"))


def drop_out(table, rng):
    """The worse the last score, the likelier that a visit is the last."""
    leaves = pd.Series(rng.random(len(table)) < 0.5 * expit((table.y0 - 0.6) / 0.08))
    return table[leaves.groupby(table.ID).cumsum() - leaves == 0]


@pytest.mark.parametrize("spoil", [censor, drop_out])
def test_neither_the_course_nor_the_noise_is_biased(spoil):
    tables = [cohort_table(seed, 300) for seed in range(16)]
    spoilt = [spoil(table, np.random.default_rng([k, 1])) for k, table in enumerate(tables)]
    p, v = (tables[0].attrs[name][0] for name in "pv")
    truth = np.r_[expit(p + v * np.array([-4, 0, 4])), NOISE]
    errors = np.array([course_and_noise(table) for table in spoilt]) - truth
    bias, se = errors.mean(axis=0), errors.std(axis=0, ddof=1) / np.sqrt(len(errors))
    print(f"truth {truth}\nbias {bias}\nits SE {se}\nrows {len(spoilt[0])} of {len(tables[0])}")
    assert (abs(bias) < 3 * se).all()


def test_gross_outliers_cost_the_other_values_little():
    ratios = []
    for seed in range(3):
        rng, table = np.random.default_rng([seed, 1]), cohort_table(seed, 1500)
        markers, early = markers_of(table), table.groupby("ID").cumcount() < 3
        shape = table[markers].shape
        gross = (rng.random(shape) < 0.02) * rng.choice([-1, 1], shape) * rng.uniform(10, 30, shape)
        dirty = table.assign(**(table[markers] + NOISE * gross))
        new, errors = table.ID >= 400, []
        for given in (table, dirty):
            model = dc.fit(read(given[~new]))
            found = model.forecast(given[new & early], at=table[new & ~early])["median"]
            errors.append(np.nanmean(abs(found - table[new & ~early][markers].to_numpy().ravel())))
        ratios.append(errors[1] / errors[0])
    print(ratios)
    assert np.mean(ratios) < 1.03
