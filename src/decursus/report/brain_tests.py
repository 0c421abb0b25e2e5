"""The part of a brain report on a comparison. Each effect stands beside its own test."""

from collections.abc import Iterator

import numpy as np

from decursus.imaging.runtime.results import Results, file_label
from decursus.report.brain_figures import (
    Exhibit,
    Layer,
    about,
    evidence,
    plot_maps,
    signed,
    view_of,
)
from decursus.report.brain_words import MEASURES, per_time

TITLE = "Group differences and predictors"
_LINEAR = {"rate": "Rate", "baseline": "First scan"}
_EFFECTS = _LINEAR | {"scans": "Scans (Cramér)", "pace": "Pace", "onset": "Onset", "shift": "Shift"}


def describe(results: Results, _: str, __: bool) -> list[str]:
    record, settings = results.record, results.record["settings"]
    groups = [f"{name} ({record['groups'][name]:,})" for name in settings["between"]]
    what = f"Tested {record.get('term')}" + f" among {', '.join(groups)}" * bool(groups)
    if len(groups) == 2 and not settings.get("against"):
        what = f"Compared {groups[1]} with {groups[0]}"
    what += f" in {settings['formula']}" if settings.get("formula") else ""
    what += f", given {', '.join(settings['covariates'])}" if settings["covariates"] else ""
    what += f", by {settings['permutations']:,} permutations"
    if blocks := " and ".join(filter(None, map(settings.get, ("sites", "families")))):
        what += f" within {blocks}"
    lines = [f"{what}. Voxels found at a family-wise level of {settings['level']:g} for each map:"]
    for effect, rows in results.table("summary").groupby("effect", sort=False):
        counts = [f"{row.p_fwe:,} on {MEASURES[row.measure]}" for row in rows.itertuples()]
        if settings.get("tfce") and effect in _LINEAR:
            counts = [
                f"{x} ({k:,.0f} by TFCE)" for x, k in zip(counts, rows["tfce_p_fwe"], strict=True)
            ]
        lines.append(f"  {_EFFECTS[effect]}: {', '.join(counts)}")
    return lines


def exhibits(results: Results, anatomy: np.ndarray, _: bool) -> Iterator[Exhibit]:
    settings = results.record["settings"]
    measures, level = sorted(settings["measures"]), settings["level"]
    names = [(measure, effect) for effect in settings["effects"] for measure in measures]
    found = sum(results.image(f"{measure}_{effect}_p_fwe") <= level for measure, effect in names)
    if not np.any(found) and settings["effects"][0] in _LINEAR:
        found = np.abs(results.image("{}_{}_z".format(*names[0])))
    view = view_of(results.grid, anatomy, np.asarray(found))
    tests = f"−log₁₀ p, where the family-wise p is at most {level:g}."
    for effect in (each for each in settings["effects"] if each in _LINEAR):
        layers = [layer for measure in measures for layer in _beside_test(results, measure, effect)]
        meaning = f"A difference is {results.record['meaning']}. Tests show {tests}"
        yield Exhibit(f"{_EFFECTS[effect]}. {meaning}", plot_maps(layers, view))
    if layers := list(_group_means(results, "det", "rate")):
        unit = per_time(results.record)
        yield Exhibit(f"Rates in {unit}, not adjusted. Blue is loss.", plot_maps(layers, view))
    if paper := [(measure, effect) for measure, effect in names if effect not in _LINEAR]:
        layers = [_test(results, m, e, f"{_EFFECTS[e]}, on {MEASURES[m]}") for m, e in paper]
        yield Exhibit(f"The paper's tests: {tests}", plot_maps(layers, view))
    if layers := list(_group_means(results, settings["measures"][0], "pace")):
        yield Exhibit(
            f"Pace on {MEASURES[settings['measures'][0]]}, in voxels that change (p ≤ 0.05, "
            "uncorrected). Red is faster than the population.",
            plot_maps(layers, view),
        )
    clusters = results.table("clusters").sort_values("voxels", ascending=False, kind="stable")
    yield Exhibit("Clusters of those voxels, from clusters.csv, with peaks in mm.", table=clusters)
    if results.has("regions"):
        regions = results.table("regions").sort_values(["p_fwe", "z"], ascending=[True, False])
        yield Exhibit("Tests of regions' means, from regions.csv.", table=regions)


def _beside_test(results: Results, measure: str, effect: str) -> Iterator[Layer]:
    name, unit = f"{measure}_{effect}", per_time(results.record) if effect == "rate" else "%"
    if results.has(f"{name}_difference"):
        yield signed(f"Difference in volume, in {unit}", results.image(f"{name}_difference"))
    elif measure == "det":
        yield Layer("Volume: z of the F test", results.image(f"{name}_z"), "magma", (0, 6))
    else:
        tested = results.image(f"{name}_p") <= results.record["settings"]["level"]
        share = np.where(tested, results.image(f"{name}_volume_share"), np.nan)
        yield Layer(
            "Tensors, if uncorrected p passes: 0 is shape, 1 volume", share, "viridis", (0, 1)
        )
    yield _test(results, measure, effect, "Its test")
    if results.has(f"{name}_tfce"):
        yield signed("Enhanced (TFCE)", results.image(f"{name}_tfce"))
        yield _test(results, measure, f"{effect}_tfce", "Its test")


def _test(results: Results, measure: str, effect: str, title: str) -> Layer:
    settings, p = results.record["settings"], results.image(f"{measure}_{effect}_p_fwe")
    return evidence(title, p, settings["level"], least=1 / (settings["permutations"] + 1))


def _group_means(results: Results, measure: str, effect: str) -> list[Layer]:
    groups = list(results.record["groups"])
    names = {
        x: f"{measure}_group-{stem}_{effect}"
        for x, stem in zip(groups, file_label(groups), strict=True)
    }
    means = {group: results.image(name) for group, name in names.items() if results.has(name)}
    limits = (0, 2) if effect == "pace" else about(0, np.array(list(means.values())))
    return [Layer(f"Mean {effect} of {x}", mean, "RdBu_r", limits) for x, mean in means.items()]
