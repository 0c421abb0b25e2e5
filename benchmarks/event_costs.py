"""What events add to the default fit, and what a risk costs, once compiled.

python benchmarks/event_costs.py DATA [COHORT ...]
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import risks

import decursus as dc


def timed[T](call: Callable[..., T], *arguments, **options) -> tuple[T, float]:
    start = perf_counter()
    return call(*arguments, **options), perf_counter() - start


if __name__ == "__main__":
    for name in sys.argv[2:] or list(risks.PROTOCOLS)[:4]:
        cohort, horizon = risks.prepared(Path(sys.argv[1]), name), risks.PROTOCOLS[name][3]
        plain = replace(
            cohort.free_until(None), layout=cohort.layout.model_copy(update={"events": None})
        )
        for label, own in (("without events", plain), ("with events", cohort)):
            dc.fit(own, iterations=2)
            model, seconds = timed(dc.fit, own)
            print(
                f"{name}, {label}: {seconds:.1f} s, {model.record.iterations} iterations",
                flush=True,
            )
        for _ in range(2):
            _, seconds = timed(model.risk, cohort, ahead=horizon)
        print(f"{name}, a risk: {1000 * seconds / len(cohort.ids):.1f} ms", flush=True)
