"""The part of a brain report on new subjects and visits."""

from collections.abc import Iterator

import numpy as np

from decursus.imaging.runtime.results import Results
from decursus.report.brain_figures import (
    Exhibit,
    Layer,
    peak,
    plot_maps,
    plot_rates,
    signed,
    view_of,
)
from decursus.report.brain_words import per_time, shown

TITLE = "New scans"
MOST_SUBJECTS = 3  # whose maps are drawn


def describe(results: Results, size: str, _: bool) -> list[str]:
    record = results.record
    return [
        f"Scored {size} against the fit, with a forecast for {record['settings']['ahead']:g} "
        f"{record['time_unit']} after each one's last scan."
    ]


def exhibits(results: Results, anatomy: np.ndarray, ids: bool) -> Iterator[Exhibit]:
    rates, unit, fitted = results.table("rates"), per_time(results.record), results.earlier()
    study = fitted.table("rates") if fitted else None
    yield Exhibit("The fit's subjects are grey.", plot_rates(rates, unit, study))
    table = shown(rates, ["rate", "forecast"], ids)
    yield Exhibit(f"Means in the mask, from rates.csv. Rates are in {unit}.", table=table)
    end = "_forecast.nii.gz"
    stems = [name.removesuffix(end) for name in results.record["files"] if name.endswith(end)]
    for stem in stems[:MOST_SUBJECTS]:
        rate, z, forecast, sd = (
            results.image(f"{stem}_{name}")
            for name in ("rate", "rate_z", "forecast", "forecast_sd")
        )
        layers = [
            signed(f"Rate, in {unit}", rate),
            Layer("That rate against the study's, as z", z, "RdBu_r", (-4, 4)),
            signed("Forecast of change, in %", forecast),
            Layer("Its SD", sd, "viridis", (0, peak(sd[np.isfinite(sd)]) or 1)),
        ]
        view = view_of(results.grid, anatomy, np.abs(forecast))
        yield Exhibit(f"{stem if ids else 'One subject'}. Blue is loss.", plot_maps(layers, view))
