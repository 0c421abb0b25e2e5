"""Whether `trial` states the right power, and what its enrichment gains on real people.

python benchmarks/trials.py power
python benchmarks/trials.py paquid DATA
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import forecasts
import numpy as np
import pandas as pd

import decursus as dc
from decursus.studies.evaluation.experiments import folds_of
from decursus.studies.trials.power import size_for

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated_trials import run_trials, screen, write_true_model

POOLS, CANDIDATES, TRIALS = 10, 2000, 400
SHARE, SLOWING, RESAMPLES = 0.25, 0.3, 1000


def in_pool(model: dc.Model, analysis: str, seed: int, *, rough: bool) -> pd.DataFrame:
    """Trials of the stated size, among people whose true course the planner never sees."""
    history, people = screen(seed, CANDIDATES, rough=rough, tempo=rough)
    plan = dc.trial(model, history, endpoint="a", length=2, keep=SHARE, analysis=analysis)
    rates = []
    for count, size in plan.designs[["candidates", "randomised"]].to_numpy(int):
        chosen = people.take(plan.candidates.subject[:count].to_numpy())
        rates.append(run_trials(chosen, POOLS + seed, TRIALS, size, plan.protocol).mean())
    return plan.designs[["randomised", "power"]].assign(simulated=rates)


def compare(label: str, model: dc.Model, analysis: str, *, rough: bool) -> None:
    """Trials from one pool share its luck, so the standard error is taken over pools."""
    runs = [in_pool(model, analysis, 1 + seed, rough=rough) for seed in range(POOLS)]
    for share, rows in pd.concat(runs).groupby("share", sort=False):
        print(
            f"{label} model, {analysis}, share {share}: {rows.randomised.mean():.0f} randomised, "
            f"stated {rows.power.mean():.3f}, simulated {rows.simulated.mean():.3f} "
            f"± {(rows.simulated - rows.power).sem():.3f}",
            flush=True,
        )


def power() -> None:
    """With the true model of a smooth world, and with the default fit of a rough one."""
    with TemporaryDirectory() as folder:
        true = dc.import_leaspy(write_true_model(Path(folder, "model.json")))
    for analysis in ("change", "ancova"):
        compare("true", true, analysis, rough=False)
    training = screen(0, 2000, visits=6, rough=True, tempo=True)[0]
    fitted = dc.fit(dc.read_cohort(training, bounds={"a": (0, 30), "b": (0, 30)}))
    compare("fitted", fitted, "change", rough=True)


def episodes(visits: pd.DataFrame, endpoint: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every untreated trial hidden in the follow-up, and the history that precedes each.

    A visit is a baseline if the subject was seen before it, and again 3 to 7 years after it. The
    history stops before the baseline, so no rule can select on the baseline's own noise.
    """
    rows, histories = [], []
    for subject, own in visits.groupby("ID"):
        scored = own.dropna(subset=endpoint)
        age, score = scored.age.to_numpy(), scored[endpoint].to_numpy()
        for first in range(1, len(age)):
            last = np.argmin(abs(age - age[first] - 5))
            if abs(age[last] - age[first] - 5) > 2:
                continue
            history = own[own.age < age[first]].assign(ID=len(rows))
            histories.append(history)
            rows.append(
                {
                    "person": subject,
                    "delay": age[first] - history.age.max(),
                    "length": age[last] - age[first],
                    "age": history.age.max(),
                    "screening": score[first - 1],
                    "change": score[last] - score[first],
                }
            )
    return pd.DataFrame(rows), pd.concat(histories)


def held_out(model: dc.Model, visits: pd.DataFrame, endpoint: str) -> pd.DataFrame:
    """Each episode's observed decline, and each rule's opinion of it."""
    rows, history = episodes(visits, endpoint)
    times = {name: rows[name].mean() for name in ("length", "delay")}
    plan = dc.trial(model, history, endpoint=endpoint, keep=SHARE, **times)
    sign = 1 if model.fitted.scales[endpoint].rising else -1
    everyone, enriched = plan.designs.sd
    stated = plan.candidates.set_index("subject").decline
    return rows.assign(
        observed=sign * rows.change,
        model=stated,
        worst=sign * rows.screening,
        sd_everyone=everyone,
        sd_model=enriched,
    )


def needed(declines: np.ndarray) -> float:
    """Subjects to randomise, if a treatment took `SLOWING` off the mean and left the SD alone."""
    return 2 * size_for(0.8, SLOWING * declines.mean() / declines.std(ddof=1), 0.05)


def selections(rows: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The observed declines of those whom each rule enrols. Ties are broken at random."""
    rules = {"model": rows.model, "worst score": rows.worst, "oldest": rows.age}
    ties, observed = rng.random(len(rows)), rows.observed.to_numpy()
    return {"everyone": observed} | {
        name: observed[np.lexsort((ties, -opinion))[: round(SHARE * len(rows))]]
        for name, opinion in rules.items()
    }


def report(rows: pd.DataFrame) -> None:
    """Intervals come from resampling people, since each gives several episodes."""
    rng, people = np.random.default_rng(0), list(rows.groupby("person").indices.values())
    draws = (rng.integers(len(people), size=len(people)) for _ in range(RESAMPLES))
    resampled = (rows.iloc[np.concatenate([people[i] for i in draw])] for draw in draws)
    sizes = pd.DataFrame({k: needed(x) for k, x in selections(r, rng).items()} for r in resampled)
    print(
        f"{len(rows)} episodes of {len(people)} people, {rows.length.mean():.1f} years long and "
        f"{rows.delay.mean():.1f} after screening. Stated decline (SD): "
        f"{rows.model.mean():.2f} ({rows.sd_everyone.mean():.2f}) for everyone, "
        f"{rows.model.nlargest(round(SHARE * len(rows))).mean():.2f} "
        f"({rows.sd_model.mean():.2f}) enriched."
    )
    for name, declines in selections(rows, rng).items():
        size, share = needed(declines), len(declines) / len(rows)
        low, high = (sizes.model / sizes[name]).quantile([0.025, 0.975])
        ratio = f"; the model needs {low:.2f} to {high:.2f} times as many" * (name != "model")
        print(
            f"  {name:12} decline {declines.mean():.2f} (SD {declines.std(ddof=1):.2f}), "
            f"randomised {size:.0f}, screened {size / share:.0f}{ratio}",
            flush=True,
        )


def paquid(folder: Path) -> None:
    """Five folds by subject. The default model ranks people whom it has not seen."""
    cohort = forecasts.prepared(folder, "paquid")
    folds = [folds_of(cohort, 5) == fold for fold in range(5)]
    runs = [(dc.fit(cohort.take(~test)), cohort.take(test).to_frame()) for test in folds]
    for endpoint in cohort.markers:
        print(endpoint)
        report(pd.concat([held_out(*run, endpoint) for run in runs], ignore_index=True))


if __name__ == "__main__":
    paquid(Path(sys.argv[2])) if sys.argv[1] == "paquid" else power()
