"""Tables in the layouts of ADNIMERGE and TADPOLE. No real person is in them."""

import numpy as np
import pandas as pd
from scipy.special import expit

ASSAY = "_UPENNBIOMK9_04_19_17"
YEAR = pd.Timedelta(days=365.25)
STATES = np.array(["NL", "MCI", "Dementia"])


def _people(rng, count):
    age = rng.normal(73, 6, count).round(1)
    return pd.DataFrame(
        {
            "RID": rng.permutation(4 * count)[:count] + 2,
            "AGE": age,
            "PTGENDER": rng.choice(["Male", "Female"], count),
            "APOE4": rng.binomial(2, 0.3, count),
            "D2": rng.binomial(1, 0.5, count),
            "first": pd.Timestamp("2009-01-01") + pd.to_timedelta(rng.integers(0, 700, count), "D"),
            "onset": age + rng.normal(3, 7, count),
            "pace": rng.lognormal(0, 0.4, count),
            "shift": rng.normal(0, 0.3, count),
            "ICV": rng.normal(1.5e6, 1.5e5, count).round(),
        }
    )


def _measure(rng, rows, years):
    stage = rows.pace * (rows.AGE + years - rows.onset)

    def marker(healthy, final, half_way, side, noise):
        share = expit((stage - half_way) / 4 + side * rows["shift"])
        return rng.normal(healthy + (final - healthy) * share, noise)

    return rows.assign(
        state=marker(0, 2.4, -1, 1, 0.25).round().clip(0, 2).astype(int),
        ADAS13=(np.round(3 * marker(7, 75, 6, 1, 3)) / 3).clip(0, 85).round(2),
        MMSE=marker(29.5, 4, 7, 1, 1.2).round().clip(0, 30),
        CDRSB=(np.round(2 * marker(0, 17, 6, 1, 0.6)) / 2).clip(0, 18),
        FAQ=marker(0, 30, 3, 1, 1.5).round().clip(0, 30),
        Ventricles=(marker(0.018, 0.055, 3, -1, 0.0006) * rows.ICV).round(),
        Hippocampus=(marker(0.0052, 0.003, 0, -1, 0.0001) * rows.ICV).round(),
        ABETA=marker(1750, 550, -7, 0, 90).round(1),
        PTAU=marker(16, 42, -3, 0, 2.5).round(2),
    )


def study(seed, subjects=100, visits=7):
    """ADNIMERGE with the column D2, and a truth file of later visits."""
    rng = np.random.default_rng(seed)
    people = _people(rng, subjects)
    rows = people.loc[people.index.repeat(rng.integers(1, visits + 1, subjects))]
    number = rows.groupby("RID").cumcount().to_numpy()
    elapsed = pd.to_timedelta((number * rng.normal(180, 3, len(rows))).round(), "D")
    years = (elapsed / YEAR).to_numpy()
    rows = _measure(rng, rows.reset_index(drop=True), years)
    now = pd.Series(STATES[rows.state])
    before = now.groupby(rows.RID).shift().fillna(now)
    table = rows.assign(
        VISCODE=["bl" if k == 0 else f"m{6 * k:02}" for k in number],
        EXAMDATE=(rows["first"] + elapsed).dt.strftime("%Y-%m-%d"),
        Years_bl=years.round(6),
        DX=now.where(now == before, before + " to " + now),
        ABETA=rows.ABETA.astype(object).mask(rows.ABETA > 1700, ">1700"),
    ).drop(columns=["first", "onset", "pace", "shift", "state"])
    for name, share in {"ADAS13": 0.1, "DX": 0.1, "Ventricles": 0.3, "ABETA": 0.5}.items():
        gaps = rng.choice(["", " ", "NA", "-4"], len(table))
        table[name] = table[name].astype(object).mask(rng.random(len(table)) < share, gaps)

    later = people[people.D2 == 1].reset_index(drop=True)
    date = pd.Timestamp("2018-01-10") + pd.to_timedelta(rng.integers(0, 450, len(later)), "D")
    later = _measure(rng, later, (date - later["first"]) / YEAR)
    truth = {
        "RID": later.RID,
        "CognitiveAssessmentDate": date.strftime("%Y-%m-%d"),
        "Diagnosis": np.array(["CN", "MCI", "AD"])[later.state],
        "ADAS13": later.ADAS13,
        "ScanDate": date.strftime("%Y-%m-%d"),
        "Ventricles": (later.Ventricles / later.ICV).round(6),
    }
    return table.sample(frac=1, random_state=seed).reset_index(drop=True), pd.DataFrame(truth)


def as_tadpole(table):
    """TADPOLE_D1_D2.csv names and dates the spinal fluid apart, with numbers above the limit."""
    table = table.replace({">1700": 1800.0}).assign(**{f"EXAMDATE{ASSAY}": "2005-09-08"})
    return table.rename(columns={k: k + ASSAY for k in ("ABETA", "PTAU")})
