"""The part of a brain report that lets a reader judge the registration."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from decursus.imaging.runtime.results import MOSAICS, Results
from decursus.report.brain_figures import Exhibit, Layer, peak, plot_checks, plot_maps, view_of
from decursus.report.brain_mosaics import Slicer
from decursus.report.brain_words import FIRST_ROW, shown

TITLE = "Registration"
HOW_TO_READ = (
    "Left: a scan after registration, under the template's edges in orange, which should follow "
    "its own. Right: that scan less the subject's others, which should be an even grey."
)
MOST_MOSAICS = 4  # in the report itself
_MEASURES = {
    "match": "Correlation with template",
    "likeness": "Likeness to other visits",
    "scaling": "Skull volume, % off mean",
    "coverage": "Share of template in view",
    "folded": "Folded voxels",
}


def describe(results: Results, size: str, ids: bool) -> list[str]:
    checks, settings = results.table("checks"), results.record["settings"]
    worst = checks["match"].fillna(-1).idxmin()
    space = ", into standard space" if results.record.get("standard") else ""
    return [
        f"Registered {size} at {settings['voxel_size']:g} mm, by {settings['transport']}{space}.",
        f"Scans correlate with the template at {checks['match'].median():.3f} (median), and "
        f"{_scan(checks, worst, ids)} least, at {checks['match'][worst]:.3f}. "
        f"{(checks['folded'] > 0).sum():,} warps fold inside the mask.",
    ]


def exhibits(results: Results, anatomy: np.ndarray, ids: bool) -> Iterator[Exhibit]:
    checks, mask = results.table("checks"), results.image("mask") > 0
    limits = 0, peak(anatomy[mask])
    layers = [
        Layer("The group template", anatomy, "gray", limits),
        Layer("The template inside the mask", np.where(mask, anatomy, np.nan), "copper", limits),
    ]
    view = view_of(results.grid, anatomy, np.zeros_like(anatomy))
    yield Exhibit("A sharp template shows success.", plot_maps(layers, view))
    if results.has("standard"):
        standard = results.image("standard")
        slicer = Slicer(results.grid, standard, mask)
        yield Exhibit(
            "Left: the study's template under the standard one's edges. Right: the standard one.",
            np.hstack([slicer.outlined(anatomy), slicer.outlined(standard)]),
        )
    measures = {
        x: title for x, title in _MEASURES.items() if x in checks and checks[x].notna().any()
    }
    caption = "Each scan. The mask holds only what every scan has in view."
    yield Exhibit(caption, plot_checks(checks, measures))
    least = shown(_most_doubtful_first(checks).head(5), measures, ids)
    yield Exhibit("The most doubtful scans, from checks.csv.", table=least)
    yield Exhibit(f"{HOW_TO_READ} The command writes them all to {MOSAICS}.")
    yield from islice(mosaics(results, anatomy, ids), MOST_MOSAICS)


def mosaics(results: Results, anatomy: np.ndarray, ids: bool) -> Iterator[Exhibit]:
    checks = results.table("checks")
    slicer = Slicer(results.grid, anatomy, results.image("mask") > 0)
    for _, own in _most_doubtful_first(checks).groupby("subject", sort=False):
        images = [slicer.scaled(results.image(f"{name}_warped")) for name in own["name"]]
        for (row, check), image in zip(own.iterrows(), images, strict=True):
            others = [each for each in images if each is not image] or [image]
            caption = f"{_scan(checks, row, ids)}: match {check['match']:.3f}"
            if pd.notna(check.get("likeness")):
                caption += f", likeness {check['likeness']:.3f}"
            caption += ". It may be of another person." if pd.notna(check.get("suspect")) else "."
            difference = slicer.difference(image, np.mean(others, axis=0))
            yield Exhibit(caption, np.hstack([slicer.outlined(image), difference]))


def _most_doubtful_first(checks: pd.DataFrame) -> pd.DataFrame:
    trusted = checks.get("suspect", pd.Series(np.nan, checks.index)).isna()
    return checks.iloc[np.lexsort((checks["match"].fillna(-1), trusted))]


def _scan(checks: pd.DataFrame, row: int, ids: bool) -> str:
    return checks["name"][row] if ids else f"the scan in row {row + FIRST_ROW} of checks.csv"
