"""How often subtypes="auto" finds the right number under the default preset, and how well.

python benchmarks/subtypes.py numbers COHORTS [FIRST_SEED]
python benchmarks/subtypes.py members COHORTS

"numbers" runs only the search, which makes the choice. "members" runs whole fits.
"""

import sys
import time
from pathlib import Path

from sklearn.metrics import adjusted_rand_score

import decursus as dc
from decursus.course.core.assembly import encode
from decursus.course.fit.framing import learn_frame
from decursus.course.fit.presets import resolve
from decursus.course.fit.start import data_span
from decursus.course.fit.subtyping import Search, search
from decursus.course.setting.frame import Setting
from decursus.inference.blocks import one_blas_thread

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import simulated_subtypes as truth

DESIGNS = {"two": {"design": truth.TWO}, "three": {"design": truth.THREE}}
ODD = {name: {"design": truth.ONE, "odd": name} for name in truth.ODD}


def searched(cohort: dc.Cohort) -> Search:
    options = resolve("auto", {"subtypes": "auto"}, cohort)
    frame = learn_frame(cohort, options)
    subjects = encode(options, frame, cohort)
    span = data_span(subjects, options.curve).astype("float32")
    with one_blas_thread():
        return search(Setting(options=options, frame=frame, span=span), subjects)


def numbers(seed: int) -> None:
    for name, design in (DESIGNS | ODD).items():
        start = time.time()
        found = searched(dc.read_cohort(truth.subtype_table(seed, **design), markers=truth.MARKERS))
        evidence = {count: round(x) for count, x in found.evidence.items()}
        print(
            f"{name} {found.supported}",
            evidence,
            f"{found.unimodal:.0f}, {time.time() - start:.0f} s",
            flush=True,
        )


def members(seed: int) -> None:
    for name, design in DESIGNS.items():
        table, start = truth.subtype_table(seed, **design), time.time()
        model = dc.fit(dc.read_cohort(table, markers=truth.MARKERS), subtypes="auto")
        seconds, true = time.time() - start, table.truth[::6]
        labels = (
            model.subjects(table).get("subtype", 0 * true),
            truth.oracle(table, **design).argmax(0),
        )
        own, best = (adjusted_rand_score(true, x) for x in labels)
        print(
            f"{name} {model.options['subtypes']}: Rand {own:.3f} of {best:.3f}, {seconds:.0f} s",
            model.record.iterations,
            *model.doubts,
            flush=True,
        )


if __name__ == "__main__":
    first = int(sys.argv[3]) if len(sys.argv) > 3 else 0
    for seed in range(first, first + int(sys.argv[2])):
        {"numbers": numbers, "members": members}[sys.argv[1]](seed)
