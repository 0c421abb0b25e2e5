"""Where two groups differ."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from decursus.base.errors import InputError, check_choice
from decursus.base.files import StrPath
from decursus.base.notes import Note
from decursus.cohort.columns import as_names
from decursus.cohort.screening.suspicions import lookalikes
from decursus.cohort.visits.subjects import named
from decursus.imaging.analysis import contrasts
from decursus.imaging.analysis.contrasts import EFFECTS, Contrast, compare_chunk, conclude
from decursus.imaging.analysis.fitting import store_of
from decursus.imaging.analysis.maps import Mask, joined
from decursus.imaging.analysis.models import MEASURES
from decursus.imaging.analysis.regions import clusters, read_atlas, read_names, region_means
from decursus.imaging.io.nifti import Files, open_nifti
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.results import Destination, Record, Results, file_label
from decursus.imaging.runtime.tasks import Arrays, Saved
from decursus.imaging.scans.listing import Scans, read_covariates, read_labels, read_scans

MOST_GROUPS = 20  # each gets a map of its pace, and a column with more holds no groups
FEWEST_FOLLOWED = 4  # subjects with scans at two times: two for each group
_QUANTITIES = {
    "z": "The statistic, about standard normal under the null and large where groups differ.",
    "p": "The uncorrected permutation p-value.",
    "p_fdr": "The p-value adjusted for the false discovery rate over this map's voxels.",
    "p_fwe": "The p-value adjusted for family-wise error over this map's voxels.",
}


def compare(
    fitted: StrPath | Results,
    output: StrPath,
    *,
    group: str,
    between: Sequence[str] = (),
    covariates: Sequence[str] = (),
    effects: Sequence[str] = (),
    measures: Sequence[str] = MEASURES,
    atlas: StrPath | None = None,
    atlas_names: StrPath | None = None,
    encoding: str | None = None,
    permutations: int = 9999,
    level: float = 0.05,
    seed: int = 0,
    executor: Executor | None = None,
) -> Results:
    """Test at every voxel whether two groups of subjects differ, and write maps and tables.

    Args:
        fitted: The folder that `fit` wrote. Its mask and smoothing hold here too.
        group: A column of its scans.csv, with one value a subject.
        between: Two of the groups. Differences are the second less the first.
        covariates: Nuisance columns with one value a subject. Cramér's test does without them.
        effects: From `"scans"` (Cramér's test), `"pace"`, `"onset"` and `"shift"`. By default all
            that the input can tell.
        measures: `"tensor"`, `"det"` or both.
        atlas: An image of labels on the fit's grid, for tests by region.
        atlas_names: A table with the `index` and `name` of each label.
        encoding: Of that table, as in `read_cohort`.
        level: The family-wise level of the table of clusters.
        executor: Runs the tasks. By default, threads of this process.
    """
    fitted = Results.open(fitted, "fit")
    scans, store = read_scans(fitted.folder / "scans.csv"), store_of(fitted)
    if scans.fingerprint != fitted.record["listed"]:
        raise InputError(
            f"The subjects, times or paths in {scans.source} have changed since the fit. "
            "Make changes in your own list of scans, and fit again."
        )
    if not 0 < level < 1:
        raise InputError(f"level is a probability, not {level}.")
    mask, chunks, covariates = store.mask, store.chunks(), as_names(covariates or ())
    levels, index, pair = _read_groups(scans, group, between)
    compared = scans.take(np.isin(index, pair))
    for name in covariates:
        _check_constant(compared, name)
    contrast = Contrast(
        scans.subject,
        scans.table["time"].to_numpy(),
        index,
        pair,
        read_covariates(compared, covariates).to_numpy(float) if covariates else None,
        _choose("effect", effects or _possible(scans, fitted), EFFECTS),
        _choose("measure", measures or MEASURES, MEASURES),
        permutations,
        seed,
    )
    if fitted.record["frame"] == "within" and {"onset", "shift"} & set(contrast.effects):
        raise InputError("The input holds only change within subjects, so test pace or scans.")
    known = read_names(atlas_names, encoding) if atlas and atlas_names else {}
    regions = read_atlas(atlas, known, mask, open_nifti(fitted.path("mask"))) if atlas else None
    target = Destination.claim(output, "compare", [scans.source, atlas, atlas_names])
    settings = {
        "group": group,
        "between": [levels[k] for k in pair],
        "covariates": list(covariates),
        **{name: list(getattr(contrast, name)) for name in ("effects", "measures")},
        **{"permutations": permutations, "level": level, "seed": seed},
    }
    sizes = [len(np.unique(scans.subject[index == k])) for k in range(len(levels))]
    groups = dict(zip(levels, sizes, strict=True))
    about = scans.describe() | {"settings": settings, "groups": groups}
    names = list(product(contrast.measures, contrast.effects))
    with target.workspace(executor) as work:
        record = {"key": key_of(fitted.record["key"], contrast, regions, about), **about}
        record |= {"earlier": target.link(fitted), "notes": _notes(scans, contrast, settings)}
        if finished := target.refresh(record):
            return finished
        done = work.run("Testing", compare_chunk, [(store, each, contrast) for each in chunks])
        maps = work.run("Writing maps", _write_test, [(mask, done, *n, about) for n in names])
        maps += work.run("Writing maps", _write_paces, [(mask, done, about)])
        tables = {
            "summary": _by_test(done, contrast, partial(_counts, level)),
            "clusters": _by_test(done, contrast, partial(clusters, mask, level, regions)),
        }
        if regions:
            of_means = contrasts.run_tests(region_means(store, regions, work), contrast)
            tables["regions"] = _by_test([of_means], contrast, regions.table)
    return target.publish(record, maps, **tables)


def _choose(kind: str, given: Sequence[str], known: tuple[str, ...]) -> tuple[str, ...]:
    given = as_names(given)
    for name in given:
        check_choice(kind, name, known)
    return tuple(name for name in known if name in given)


def _possible(scans: Scans, fitted: Results) -> tuple[str, ...]:
    if (scans.table.groupby("subject")["time"].nunique() > 1).sum() < FEWEST_FOLLOWED:
        return ("scans",)
    return ("scans", "pace") if fitted.record["frame"] == "within" else EFFECTS


def _read_groups(
    scans: Scans, name: str, between: Sequence[str]
) -> tuple[list[str], np.ndarray, tuple[int, int]]:
    labels = read_labels(scans, name)
    _check_constant(scans, name)
    index, distinct = pd.factorize(labels, sort=True)
    levels, between = distinct.tolist(), [str(each) for each in between]
    if not 2 <= len(levels) <= MOST_GROUPS or len(set(between or levels)) != 2 or between[2:]:
        raise InputError(
            f"Column {name!r} has {len(levels):,} group(s): {', '.join(levels[:MOST_GROUPS])}. "
            f"Give a column of 2 to {MOST_GROUPS}, and choose two with between= (--between A,B)."
        )
    for label in between or levels:
        check_choice(f"group in {name!r} named", label, levels)
        if scans.table["subject"][index == levels.index(label)].nunique() < 2:
            raise InputError(f"The group {label!r} has one subject, and a test needs two or more.")
    first, second = map(levels.index, between or levels)
    return levels, index, (first, second)


def _check_constant(scans: Scans, name: str) -> None:
    varies = read_labels(scans, name).groupby(scans.table["subject"]).nunique() > 1
    if varies.any():
        raise InputError(
            f"Column {name!r} changes within {named(varies.index[varies])}. Whole subjects are "
            "permuted, so give each one value, such as that at their first scan."
        )


def _notes(scans: Scans, contrast: Contrast, settings: Record) -> list[Note]:
    notes = []
    if (contrast.level < 0).any():
        lacking = scans.table["subject"][contrast.level < 0].unique()
        notes.append(Note(t"Left out {named(lacking)}, with no {settings['group']!r:public}."))
    for name in (settings["group"], *settings["covariates"]):
        notes += lookalikes(name, read_labels(scans, name))
    if settings["covariates"] and "scans" in contrast.effects:
        notes.append(
            Note(t"Cramér's test of the scans is not adjusted for covariates. The others are.")
        )
    if 1 / (contrast.permutations + 1) > settings["level"]:
        notes.append(Note(t"With so few permutations, no p-value can reach the level."))
    return notes


def _write_test(mask: Mask, done: list[Saved], measure: str, effect: str, about: Record) -> Files:
    (first, second), test = about["settings"]["between"], conclude(done, measure, effect)
    name = f"{measure}_{effect}"
    what = "Cramér's test of the scans" if effect == "scans" else f"Difference in {effect}"
    more = {"Test": what, "Measure": measure, "Groups": [first, second]}
    maps: Files = {}
    for quantity, description in _QUANTITIES.items():
        maps |= mask.map(f"{name}_{quantity}", test[quantity], description, **more)
    if effect in contrasts.SIGNED:
        meaning = "faster" if effect == "pace" else "later"
        maps |= mask.map(
            f"{name}_difference",
            test["difference"],
            "The difference between the groups' means. NaN where the voxel is not changing.",
            **more,
            Direction=f"{second} less {first}: positive means that {second} is {meaning}.",
            Units="the population's pace" if effect == "pace" else about["time_unit"],
        )
    return maps


def _write_paces(mask: Mask, chunks: list[Saved], about: Record) -> Files:
    maps, groups = mask.own_map(), list(about["groups"])
    for measure in (each for each in MEASURES if f"{each}_paces" in chunks[0]):
        for k, (label, stem) in enumerate(zip(groups, file_label(groups), strict=True)):
            maps |= mask.map(
                f"{measure}_group-{stem}_pace",
                joined(chunks, f"{measure}_paces", k),
                "The mean of the group's unshrunken paces. NaN where the voxel is not changing.",
                Direction="Above 1 is faster than the population.",
                Group=label,
            )
    return maps


def _by_test(
    chunks: Sequence[Arrays], contrast: Contrast, tabulate: Callable[[Arrays], pd.DataFrame]
) -> pd.DataFrame:
    names = product(contrast.measures, contrast.effects)
    tables = {name: tabulate(conclude(chunks, *name)) for name in names}
    return pd.concat(tables, names=["measure", "effect"]).droplevel(-1)


def _counts(level: float, test: Arrays) -> pd.DataFrame:
    counts = {name: np.sum(test[name] <= level) for name in ("p", "p_fdr", "p_fwe")}
    return pd.DataFrame([{"tested": np.sum(~np.isnan(test["p"]))} | counts])
