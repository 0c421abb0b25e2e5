"""Where change differs between groups, or goes with a predictor."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from decursus.base.errors import InputError
from decursus.base.files import StrPath
from decursus.base.notes import Note
from decursus.cohort.columns import as_names
from decursus.cohort.screening.suspicions import lookalikes
from decursus.cohort.visits.subjects import named
from decursus.imaging.analysis import findings, plans, questions, regressions
from decursus.imaging.analysis.clusters import clusters
from decursus.imaging.analysis.fitting import scans_of, store_of
from decursus.imaging.analysis.maps import Mask
from decursus.imaging.analysis.models import MEASURES
from decursus.imaging.analysis.occasions import read_occasions, varying
from decursus.imaging.analysis.plans import Draws, Plan, conclude
from decursus.imaging.analysis.questions import Blocks, Question
from decursus.imaging.analysis.regions import read_atlas, region_means
from decursus.imaging.runtime.keys import key_of
from decursus.imaging.runtime.results import Destination, Record, Results
from decursus.imaging.runtime.tasks import Arrays
from decursus.imaging.scans.listing import Scans, read_labels

type Tests = Mapping[tuple[str, str], Arrays]  # by measure and effect


def compare(
    fitted: StrPath | Results,
    output: StrPath,
    *,
    group: str | None = None,
    between: Sequence[str] = (),
    against: str | None = None,
    formula: str | None = None,
    test: str | None = None,
    covariates: Sequence[str] = (),
    sites: str | None = None,
    families: str | None = None,
    effects: Sequence[str] = (),
    measures: Sequence[str] = MEASURES,
    tfce: bool = False,
    atlas: StrPath | None = None,
    atlas_names: StrPath | None = None,
    encoding: str | None = None,
    permutations: int = 9999,
    level: float = 0.05,
    seed: int = 0,
    executor: Executor | None = None,
) -> Results:
    """Test a design at every voxel by permuting subjects, and write maps and tables.

    Args:
        fitted: The folder that `fit` wrote. Its mask and smoothing hold here too.
        group: A column of its scans.csv, with one value a subject. Several groups get an F test.
        between: Two or more of the groups. Differences are from the first.
        against: A column of numbers. With `group`, the test is whether its slope differs by group.
        formula: Any other design, as in `"dx * amyloid + sex"`.
        test: The term of the formula to test. By default its one interaction of highest order.
        covariates: Nuisance columns, which may change between visits. `"entry"` is the time of
            the first scan. Cramér's test does without those that are constant.
        sites: A column within whose values subjects are permuted. Each site gets its own mean.
        families: A column of families, which are permuted whole and within themselves.
        effects: `"rate"` and `"baseline"`, and for two groups also `"scans"` (Cramér's test),
            `"pace"`, `"onset"` and `"shift"`. By default all but the baseline.
        measures: `"tensor"`, `"det"` or both.
        tfce: Add threshold-free cluster enhancement to the tests of rate and baseline.
        atlas: An image of labels in the fit's space, for tests by region.
        atlas_names: A table with the `index` and `name` of each label.
        encoding: Of that table, as in `read_cohort`.
        level: The family-wise level of the table of clusters.
        executor: Runs the tasks. By default, threads of this process.
    """
    fitted = Results.open(fitted, "fit")
    scans, store = questions.with_entry(scans_of(fitted)), store_of(fitted)
    if not 0 < level < 1:
        raise InputError(f"level is a probability, not {level}.")
    if bool(formula) == bool(group or against) or (between and not group) or (test and not formula):
        raise InputError(
            "Say what to test: group= (--group), perhaps with between=; against= (--against); both "
            "for their interaction; or else formula= (--formula), perhaps with test=."
        )
    questions.check_count(len(scans.ids))
    if formula:
        question = questions.ask_formula(scans, formula, test)
    else:
        question = questions.ask(scans, group, between, against)
    nonlinear = fitted.record["settings"]["model"] == "nonlinear"
    removed = fitted.record.get("occasions", []) if nonlinear else []
    covariates = list(dict.fromkeys([*as_names(covariates or ()), *removed]))
    blocks, draws = Blocks(sites, families), Draws(permutations, seed, tfce)
    pair = question.is_pair and not any(blocks)
    effects = plans.choose_effects(effects, scans, fitted.record["frame"], pair)
    linear = [effect for effect in effects if effect in regressions.EFFECTS]
    if tfce and not linear:
        raise InputError(
            "Enhancement is for the tests of rate and baseline. Add one to the effects."
        )
    plan = Plan(
        plans.choose("measure", measures or MEASURES, MEASURES),
        read_occasions(scans, varying(scans, covariates)),
        [plans.plan_regression(x, scans, question, covariates, blocks, draws) for x in linear],
        plans.plan_contrast(effects, scans, question, covariates, draws),
    )
    mask, chunks = store.mask, store.chunks()
    regions, remarks = read_atlas(atlas, atlas_names, encoding, fitted) if atlas else (None, [])
    target = Destination.claim(output, "compare", [scans.source, atlas, atlas_names])
    settings = {"group": group, "against": against, "formula": formula, **blocks._asdict()}
    settings |= {"covariates": covariates, "effects": effects, "measures": plan.measures}
    settings |= {"tfce": tfce, "permutations": permutations, "level": level, "seed": seed}
    about = scans.describe() | _describe(question, settings)
    names, of_volume = list(product(plan.measures, effects)), not fitted.record["of_tensors"]
    with target.workspace(executor) as work:
        key = key_of(fitted.record["key"], plan, regions, about)
        record = {"key": key, **about, "earlier": target.link(fitted)}
        notes = [*_notes(scans, question, plan, about["settings"]), *remarks]
        if finished := target.refresh(record):
            return finished
        done = work.run("Testing", plans.compare_chunk, [(store, each, plan) for each in chunks])
        enhanced = {
            (measure, each.effect): regressions.enhance(
                mask, done, f"{measure}_{each.effect}", each, work
            )
            for measure, each in product(plan.measures, plan.regressions if tfce else ())
        }
        calls = [(mask, done, enhanced.get(name, {}), *name, about) for name in names]
        maps = work.run("Writing maps", findings.write_test, calls)
        maps += work.run("Writing maps", Mask.own_map, [(mask,)])
        tests = {name: conclude(done, "_".join(name)) | enhanced.get(name, {}) for name in names}
        tables = {
            "summary": _by_test(tests, partial(findings.counts, level=level)),
            "clusters": _by_test(tests, partial(clusters, mask, level, regions, of_volume)),
        }
        if regions:
            of_means = [plans.run_tests(region_means(store, regions, work), plan)]
            tests = {name: conclude(of_means, "_".join(name)) for name in names}
            tables["regions"] = _by_test(tests, partial(regions.table, of_volume=of_volume))
    return target.publish(record | {"notes": notes + _gaps(tables["summary"])}, maps, **tables)


def _describe(question: Question, settings: Record) -> dict[str, Any]:
    groups, between, meaning = {}, [], "the slope for one unit of the column"
    if question.groups:
        labels, index, compared = question.groups
        groups = {label: int(np.sum(index == k)) for k, label in enumerate(labels)}
        between = [labels[k] for k in compared]
        second = between[1] if len(between) == 2 else "the column's group"
        meaning = f"{second} less {between[0]}" + ", in the slope" * bool(settings["against"])
    about = {"term": question.title, "columns": list(question.tested), "meaning": meaning}
    return about | {"settings": {**settings, "between": between}, "groups": groups}


def _notes(scans: Scans, question: Question, plan: Plan, settings: Record) -> list[Note]:
    notes, level = list(question.notes), settings["level"]
    for name in filter(None, (*map(settings.get, ("group", "sites")), *settings["covariates"])):
        notes += lookalikes(name, read_labels(scans, name))
    once = np.array(scans.ids)[[k for k in question.tested.index if not scans.followed[k]]]
    if len(once) and "rate" in settings["effects"]:
        notes.append(Note(t"The test of rates leaves out {named(once)}, with no follow-up."))
    if plan.contrast and plan.contrast.covariates.size and "scans" in plan.contrast.effects:
        notes.append(
            Note(t"Cramér's test of the scans is not adjusted for covariates. The others are.")
        )
    if 1 / (settings["permutations"] + 1) > level:
        notes.append(Note(t"With so few permutations, no p-value can reach the level."))
    elif any(each.design.least_p() > level for each in plan.regressions):
        notes.append(
            Note(t"The subjects have so few permutations that no p-value can reach the level.")
        )
    return notes


def _gaps(summary: pd.DataFrame) -> list[Note]:
    notes = []
    if count := summary["untested"].max():
        notes.append(
            Note(
                t"Up to {count:,} voxel(s) are constant or have too few subjects, and are not "
                t"tested. summary.csv counts them."
            )
        )
    if count := summary["incomplete"].max():
        notes.append(Note(t"At up to {count:,} voxel(s), some subjects are missing from a test."))
    return notes


def _by_test(tests: Tests, tabulate: Callable[[Arrays], pd.DataFrame]) -> pd.DataFrame:
    tables = {name: tabulate(test) for name, test in tests.items()}
    return pd.concat(tables, names=["measure", "effect"]).droplevel(-1)
