"""A comparison's tests as maps that say what they are, and as rows of tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from decursus.imaging.analysis import contrasts
from decursus.imaging.analysis.kinds import volume_share
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.plans import conclude
from decursus.imaging.analysis.rates import LOSS, rate_units
from decursus.imaging.io.nifti import Files
from decursus.imaging.runtime.results import Record, file_label
from decursus.imaging.runtime.tasks import Arrays, Saved

_QUANTITIES = {
    "z": "The statistic, about standard normal under the null and large where there is an effect.",
    "p": "The uncorrected permutation p-value.",
    "p_fdr": "The p-value adjusted for the false discovery rate over this map's voxels.",
    "p_fwe": "The p-value adjusted for family-wise error over this map's voxels.",
    "tfce": "The statistic after threshold-free cluster enhancement, with its sign if it has one.",
    "tfce_p_fwe": "The p-value of the enhanced statistic, adjusted for family-wise error.",
}
_MORE = {"pace": "faster", "onset": "later", "shift": "larger"}


def write_test(
    mask: Mask, done: Sequence[Saved], enhanced: Arrays, measure: str, effect: str, about: Record
) -> Files:
    name = f"{measure}_{effect}"
    test, paper = {**conclude(done, name), **enhanced}, effect in contrasts.EFFECTS
    what = "Cramér's test of the scans" if effect == "scans" else f"Difference in {effect}"
    more = {"Test": what, "Measure": measure, "Term": about["term"]}
    more |= {"Groups": about["settings"]["between"]}
    maps = (_of_contrast if paper else _of_regression)(mask, test, measure, effect, about, more)
    for quantity in test.keys() & _QUANTITIES:
        if f"{name}_{quantity}.json" not in maps:
            maps |= mask.map(f"{name}_{quantity}", test[quantity], _QUANTITIES[quantity], **more)
    if "change" in test:
        change, units = test["change"], "100 times the logarithm of a ratio"
        units += f", per unit of time ({about['time_unit']})" * (effect in ("rate", "pace"))
        maps |= mask.map(
            f"{name}_change", change, "The difference as a tensor.", **more, Units=units
        )
        what = "The share of that difference which is one of volume. The rest is one of shape."
        maps |= mask.map(f"{name}_volume_share", volume_share(change), what, **more)
    return maps


def counts(test: Arrays, level: float) -> pd.DataFrame:
    """Of the voxels that were tested or not, and that are significant by each kind of p-value."""
    tested = ~np.isnan(test["p"])
    kinds = (name for name in ("p", "p_fdr", "p_fwe", "tfce_p_fwe") if name in test)
    found = {"tested": tested.sum()} | {name: np.sum(test[name] <= level) for name in kinds}
    rest = {"untested": np.sum(~tested), "incomplete": np.sum(test["incomplete"] & tested)}
    return pd.DataFrame([found | rest])


def _of_regression(
    mask: Mask, test: Arrays, measure: str, effect: str, about: Record, more: Record
) -> Files:
    name, columns = f"{measure}_{effect}", about["columns"]
    units = rate_units(about) if effect == "rate" else "%"
    if "difference" not in test:
        maps = mask.map(f"{name}_f", test["statistic"], "The F statistic.", **more)
    else:
        signed = {**more, "Direction": f"The sign of the difference, which is {about['meaning']}."}
        maps = mask.map(f"{name}_t", test["statistic"], "The t statistic.", **signed)
        maps |= mask.map(f"{name}_z", test["z"], "The normal deviate of t.", **signed)
    if measure == "tensor":
        return maps
    for k, stem in enumerate(file_label(columns)):
        end, given = f"-{stem}" * (len(columns) > 1), {**more, "Column": columns[k], "Units": units}
        what = f"The adjusted effect on {effect}: {about['meaning']}."
        maps |= mask.map(f"{name}_difference{end}", test["differences"][k], what, **given)
        maps |= mask.map(f"{name}_se{end}", test["errors"][k], "Its standard error.", **given)
    stems = dict(zip(about["groups"], file_label(list(about["groups"])), strict=True))
    for label, mean in zip(about["settings"]["between"], test["means"], strict=True):
        what = f"The group's mean {effect}, weighted as in the test, and not adjusted."
        sidecar = {"Units": units, "Direction": LOSS, "Group": label}
        maps |= mask.map(f"det_group-{stems[label]}_{effect}", mean, what, **sidecar)
    return maps


def _of_contrast(
    mask: Mask, test: Arrays, measure: str, effect: str, about: Record, more: Record
) -> Files:
    if effect == "scans":
        return {}
    name, (first, second) = f"{measure}_{effect}", about["settings"]["between"]
    maps: Files = {}
    direction = f"{second} less {first}: positive means that {second} is {_MORE[effect]}."
    more = {**more, "Direction": direction}
    if "t" in test:
        maps |= mask.map(f"{name}_t", test["t"], "Welch's t statistic.", **more)
    if "difference" in test:
        what = "The difference between the groups' means. NaN where the voxel is not changing."
        units = "the population's pace" if effect == "pace" else about["time_unit"]
        maps |= mask.map(f"{name}_difference", test["difference"], what, **more, Units=units)
    groups = list(about["groups"]) if "means" in test else []
    for k, (label, stem) in enumerate(zip(groups, file_label(groups), strict=True)):
        maps |= mask.map(
            f"{measure}_group-{stem}_pace",
            test["means"][k],
            "The mean of the group's unshrunken paces. NaN where the voxel is not changing.",
            Direction="Above 1 is faster than the population.",
            Group=label,
        )
    return maps
