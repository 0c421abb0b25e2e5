"""The part of a brain report on a fit. Each effect stands beside its own test."""

from collections.abc import Iterator

import numpy as np

from decursus.imaging.io.tensors import FAULTS
from decursus.imaging.runtime.results import Results, file_label
from decursus.report.brain_figures import (
    Exhibit,
    Layer,
    about,
    evidence,
    peak,
    plot_checks,
    plot_maps,
    plot_rates,
    signed,
    view_of,
)
from decursus.report.brain_words import MEASURES, per_time, shown

TITLE = "Change"
_MODELS = {"nonlinear": "nonlinear mixed model", "linear": "linear mixed model", "mglm": "MGLM"}


def describe(results: Results, size: str, _: bool) -> list[str]:
    record, settings, lines = results.record, results.record["settings"], []
    if results.has("rates"):
        rates = results.table("rates")["rate"]
        lines.append(
            f"Subjects' mean rates in the mask run from {rates.min():.2f} to {rates.max():.2f}"
            f"{per_time(record)}, with a median of {rates.median():.2f}. Negative is loss."
        )
    lines.append(
        f"Fitted the {_MODELS[settings['model']]} to {MEASURES[settings['measure']]} of "
        f"{size}, at {record['voxels']:,} voxels, with {settings['smooth']:g} mm of smoothing."
    )
    if "=" not in record["time_origin"]:  # as in "time = 0", which tells nothing
        lines.append(f"Time is in {record['time_unit']} since {record['time_origin']}.")
    if record.get("occasions"):
        lines.append(f"Rates are adjusted for {', '.join(record['occasions'])}.")
    if settings["model"] == "nonlinear":
        lines.append(f"{record['changing']:,} voxels change (p ≤ 0.05, uncorrected).")
    if record["unconverged"]:
        lines.append(f"The fit did not converge at {record['unconverged']:,} voxels.")
    return lines


def exhibits(results: Results, anatomy: np.ndarray, ids: bool) -> Iterator[Exhibit]:
    record, unit = results.record, per_time(results.record)
    interest = results.image("rate" if results.has("rate") else "change")
    view = view_of(results.grid, anatomy, np.abs(interest))
    if results.has("rates"):
        yield Exhibit("From rates.csv. Negative is loss.", plot_rates(results.table("rates"), unit))
        layers = [signed(f"Mean rate, in {unit}", interest), _test(results, "rate")]
        yield Exhibit("Slices through the greatest change. Blue is loss.", plot_maps(layers, view))
    layers = [*_effects(results), Layer("R²", results.image("r2"), "viridis", (0, 1))]
    if stems := sorted(name[:-12] for name in record["files"] if name.endswith("_pace.nii.gz")):
        changing = results.image("change_p_fdr") <= 0.05
        pace = np.where(changing, results.image(f"{stems[0]}_pace"), np.nan)
        who = stems[0] if ids else "one subject"
        layers.append(Layer(f"Pace of {who} in those voxels", pace, "RdBu_r", about(1, pace)))
    yield Exhibit(f"The {_MODELS[record['settings']['model']]}.", plot_maps(layers, view))
    checks = results.table("checks")
    faults = checks[list(FAULTS)].sum(axis=1).sort_values(ascending=False)
    if not faults.any():
        yield Exhibit("No scan has a folded, zero, missing or indefinite voxel in the mask.")
        return
    titles = {fault: f"{fault.capitalize()} voxels" for fault in FAULTS}
    yield Exhibit("Voxels left out, for that scan only.", plot_checks(checks, titles))
    most = shown(checks.loc[faults.index[:5]], FAULTS, ids)
    yield Exhibit("The scans that lost most, from checks.csv.", table=most)


def _effects(results: Results) -> Iterator[Layer]:
    """The nonlinear model tests what it was fitted to. The linear one's maps here are of volume."""
    record, unit = results.record, per_time(results.record)
    size, labels = "Determinant" if record["of_tensors"] else "Volume", record["covariates"]
    if record["settings"]["model"] == "nonlinear" and results.has("change_tensor"):
        entries, n = 100 * results.image("change_tensor"), results.grid.ndim
        twice = 2 - np.equal(*np.tril_indices(n))  # an entry off the diagonal stands for two
        length = np.sqrt(entries**2 @ twice)
        limits = 0, peak(length[np.isfinite(length)]) or 1
        yield Layer(f"Size of the tensor's change, in {unit}", length, "magma", limits)
    else:
        yield signed(f"{size} change, in {unit}", 100 * results.image("change"))
    if results.has("change_p_fdr"):
        yield _test(results, "change")
    for label, name in zip(labels, (f"effect-{x}" for x in file_label(labels)), strict=True):
        if results.has(f"{name}_p_fdr"):
            yield signed(f"Effect of {label}, in % of {size.lower()}", 100 * results.image(name))
            yield _test(results, name)


def _test(results: Results, name: str) -> Layer:
    p = results.image(f"{name}_p_fdr")
    return evidence("Its test: −log₁₀ p (FDR ≤ 0.05)", p, level=0.05, least=1e-6)
