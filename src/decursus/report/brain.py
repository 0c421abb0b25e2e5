"""The report of a study of scans: one file, with a part for each step so far."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from decursus.imaging.io.tensors import FAULTS
from decursus.imaging.runtime.results import Results, file_label
from decursus.report.brain_figures import Layer, about, embed, peak, plot_checks, plot_maps, view_of

MOST_ROWS = 20
FIRST_ROW = 2  # of a table, as a spreadsheet counts
_MODELS = {"nonlinear": "nonlinear mixed model", "linear": "linear mixed model", "mglm": "MGLM"}
_MEASURES = {"tensor": "tensors", "det": "the determinant"}
_EFFECTS = {"scans": "Scans (Cramér)", "pace": "Pace", "onset": "Onset", "shift": "Shift"}


class Exhibit(NamedTuple):
    """A picture or a table, under its caption."""

    caption: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def render_brain_report(results: Results, *, ids: bool = False) -> str:
    """The page for the results of `register`, `fit` or `compare`, and those that led to them.

    Only with `ids` does it name subjects, their files or their times.
    """
    steps = [results]
    while earlier := steps[-1].earlier():
        steps.append(earlier)
    first = steps[-1]
    anatomy = first.image("template" if first.has("template") else "mask")
    parts = []
    for step in steps:
        title, exhibits = _PARTS[step.record["command"]]
        text = {"title": title, "lines": describe(step, ids=ids), "notes": step.notes(ids=ids)}
        parts.append(text | {"exhibits": exhibits(step, anatomy, ids)})
    templates = Environment(loader=PackageLoader("decursus.report"), autoescape=True)
    page = templates.get_template("brain.html")
    return page.render(parts=parts, most=MOST_ROWS, cell=_cell, embed=embed)


def describe(results: Results, *, ids: bool = False) -> list[str]:
    """What a step did and found, in a few sentences."""
    record, settings = results.record, results.record["settings"]
    size = f"{record['scans']:,} scans of {record['subjects']:,} subjects"
    if record["command"] == "register":
        checks = results.table("checks")
        worst = checks["match"].fillna(-1).idxmin()
        return [
            f"Registered {size} at {settings['voxel_size']:g} mm, by {settings['transport']}.",
            f"Scans correlate with the template at {checks['match'].median():.3f} (median), and "
            f"{_scan(checks, worst, ids)} least, at {checks['match'][worst]:.3f}. "
            f"{(checks['folded'] > 0).sum():,} warps fold inside the mask.",
        ]
    if record["command"] == "fit":
        lines = [
            f"Fitted the {_MODELS[settings['model']]} to {_MEASURES[settings['measure']]} of "
            f"{size}, at {record['voxels']:,} voxels, with {settings['smooth']:g} mm of smoothing."
        ]
        if "=" not in record["time_origin"]:  # as in "time = 0", which tells nothing
            lines.append(f"Time is in {record['time_unit']} since {record['time_origin']}.")
        if settings["model"] == "nonlinear":
            lines.append(f"{record['changing']:,} voxels change (p ≤ 0.05, uncorrected).")
        if record["unconverged"]:
            lines.append(f"The fit did not converge at {record['unconverged']:,} voxels.")
        return lines
    first, second = (f"{name} ({record['groups'][name]:,})" for name in settings["between"])
    given = f", given {', '.join(settings['covariates'])}" if settings["covariates"] else ""
    lines = [
        f"Compared {second} with {first}{given}, by {settings['permutations']:,} permutations. "
        f"Voxels that differ at a family-wise level of {settings['level']:g} for each map:"
    ]
    for effect, rows in results.table("summary").groupby("effect", sort=False):
        counts = (f"{row.p_fwe:,} on {_MEASURES[row.measure]}" for row in rows.itertuples())
        lines.append(f"  {_EFFECTS[effect]}: {', '.join(counts)}")
    return lines


def _scan(checks: pd.DataFrame, row: int, ids: bool) -> str:
    return checks["name"][row] if ids else f"that in row {row + FIRST_ROW} of checks.csv"


def _shown(checks: pd.DataFrame, measures: Iterable[str], ids: bool) -> pd.DataFrame:
    """Without `ids`, only the measures, and where the table has them."""
    rows = pd.DataFrame({"row": checks.index + FIRST_ROW}, checks.index)
    return checks if ids else rows.join(checks[list(measures)])


def _registration(results: Results, anatomy: np.ndarray, ids: bool) -> Iterator[Exhibit]:
    checks, mask = results.table("checks").sort_values("match"), results.image("mask") > 0
    name = checks["name"].iloc[0]
    worst, limits = results.image(f"{name}_warped"), (0, peak(anatomy[mask]))
    residual = np.where(mask, worst - anatomy, np.nan)
    layers = [
        Layer("The group template", anatomy, "gray", limits),
        Layer("The least matching scan" + (f", {name}" if ids else ""), worst, "gray", limits),
        Layer("The template inside the mask", np.where(mask, anatomy, np.nan), "copper", limits),
        Layer("That scan less the template", residual, "RdBu_r", (-limits[1] / 2, limits[1] / 2)),
    ]
    view = view_of(results.grid, anatomy, np.zeros_like(anatomy))
    yield Exhibit("A sharp template and a flat difference show success.", plot_maps(layers, view))
    measures = {
        "match": "Correlation with template",
        "coverage": "Share of template in view",
        "folded": "Folded voxels",
    }
    each = plot_checks(checks.sort_index(), measures)
    yield Exhibit("Each scan. The mask holds only what every scan has in view.", each)
    least = _shown(checks.head(5), measures, ids)
    yield Exhibit("The least matching scans, from checks.csv.", table=least)


def _fit(results: Results, anatomy: np.ndarray, ids: bool) -> Iterator[Exhibit]:
    record, change = results.record, 100 * results.image("change")
    size = "Determinant" if record["of_tensors"] else "Volume"
    layers = [
        Layer(f"{size} change, in % per unit of time", change, "RdBu_r", about(0, change)),
        Layer("R²", results.image("r2"), "viridis", (0, 1)),
    ]
    if results.has("change_p_fdr"):
        p = results.image("change_p_fdr")
        layers.append(_evidence("Change, −log₁₀ p (FDR ≤ 0.05)", p, level=0.05, least=1e-6))
    checks = results.table("checks")
    stems = sorted(name[:-12] for name in record["files"] if name.endswith("_pace.nii.gz"))
    if stems:
        pace = np.where(p <= 0.05, results.image(f"{stems[0]}_pace"), np.nan)
        who = stems[0] if ids else "one subject"
        layers.append(Layer(f"Pace of {who} in those voxels", pace, "RdBu_r", about(1, pace)))
    view = view_of(results.grid, anatomy, np.abs(change))
    yield Exhibit("Slices through the greatest change. Blue is loss.", plot_maps(layers, view))
    faults = checks[list(FAULTS)].sum(axis=1).sort_values(ascending=False)
    if not faults.any():
        yield Exhibit("No scan has a folded, zero, missing or indefinite voxel in the mask.")
        return
    titles = {fault: f"{fault.capitalize()} voxels" for fault in FAULTS}
    yield Exhibit("Voxels left out, for that scan only.", plot_checks(checks, titles))
    most = _shown(checks.loc[faults.index[:5]], FAULTS, ids)
    yield Exhibit("The scans that lost most, from checks.csv.", table=most)


def _comparison(results: Results, anatomy: np.ndarray, _: bool) -> Iterator[Exhibit]:
    settings, layers = results.record["settings"], []
    level, interest = settings["level"], np.zeros(anatomy.shape)
    for effect in settings["effects"]:
        for measure in settings["measures"]:
            p = results.image(f"{measure}_{effect}_p_fwe")
            title = f"{_EFFECTS[effect]}, on {_MEASURES[measure]}"
            layers.append(_evidence(title, p, level, least=1 / (settings["permutations"] + 1)))
            interest += p <= level
    view = view_of(results.grid, anatomy, interest)
    caption = f"−log₁₀ p, where the family-wise p is at most {level:g}."
    yield Exhibit(caption, plot_maps(layers, view))
    if "pace" in settings["effects"]:
        measure, groups = settings["measures"][0], list(results.record["groups"])
        paces = [results.image(f"{measure}_group-{stem}_pace") for stem in file_label(groups)]
        layers = [
            Layer(f"Mean pace of {group}", pace, "RdBu_r", (0, 2))
            for group, pace in zip(groups, paces, strict=True)
        ]
        yield Exhibit(
            f"Pace on {_MEASURES[measure]}, in voxels that change (p ≤ 0.05, uncorrected). Red is "
            "faster than the population.",
            plot_maps(layers, view),
        )
    clusters = results.table("clusters").sort_values("voxels", ascending=False, kind="stable")
    yield Exhibit(
        "Clusters of those voxels, from clusters.csv, with their peaks in mm. A difference is "
        "{1} less {0}.".format(*settings["between"]),
        table=clusters,
    )
    if results.has("regions"):
        regions = results.table("regions").sort_values(["p_fwe", "z"], ascending=[True, False])
        yield Exhibit("Tests of regions' means, from regions.csv.", table=regions)


def _evidence(title: str, p: np.ndarray, level: float, least: float) -> Layer:
    shown = np.where(p <= level, -np.log10(np.maximum(p, least)), np.nan)
    return Layer(title, shown, "autumn", (-np.log10(level), -np.log10(min(least, level / 2))))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)


_PARTS = {
    "compare": ("Group differences", _comparison),
    "fit": ("Change", _fit),
    "register": ("Registration", _registration),
}
