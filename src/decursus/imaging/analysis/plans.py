"""The tests that a comparison runs, and running them on a chunk of the store or on regions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decursus import manifold
from decursus.base.errors import InputError, check_choice
from decursus.cohort.columns import as_names
from decursus.imaging.analysis import contrasts, questions, regressions
from decursus.imaging.analysis.contrasts import Contrast
from decursus.imaging.analysis.maps import joined
from decursus.imaging.analysis.occasions import Occasions, without
from decursus.imaging.analysis.questions import Blocks, Question
from decursus.imaging.analysis.regressions import Regression
from decursus.imaging.analysis.store import Store
from decursus.imaging.runtime.tasks import Arrays
from decursus.imaging.scans.listing import Scans

EFFECTS = regressions.EFFECTS + contrasts.EFFECTS
_OF_LEVELS = {"baseline", "onset", "shift"}


class Plan(NamedTuple):
    measures: tuple[str, ...]
    occasions: Occasions | None
    regressions: list[Regression]
    contrast: Contrast | None


class Draws(NamedTuple):
    permutations: int
    seed: int
    enhanced: bool


def choose(kind: str, given: Sequence[str], known: tuple[str, ...]) -> tuple[str, ...]:
    given = as_names(given)
    for name in given:
        check_choice(kind, name, known)
    return tuple(name for name in known if name in given)


def choose_effects(given: Sequence[str], scans: Scans, frame: str, pair: bool) -> tuple[str, ...]:
    """By default, the rate and all of the paper's that the input and the design allow."""
    if not given:
        followed = scans.followed.sum() >= questions.FEWEST
        paper = contrasts.EFFECTS if followed else ("scans",)
        given = ("rate",) * int(followed) + (paper if pair else ("baseline",) * int(not followed))
        given = [name for name in given if frame == "total" or name not in _OF_LEVELS] or given
    effects = choose("effect", given, EFFECTS)
    if frame == "within" and _OF_LEVELS & set(effects):
        raise InputError(
            "The input holds only change within subjects, so test rate, pace or scans."
        )
    if not pair and (asked := [name for name in effects if name in contrasts.EFFECTS]):
        raise InputError(
            f"The paper's test of {asked[0]} compares two groups, without sites or families. For "
            "this design, test rate or baseline."
        )
    return effects


def plan_regression(
    effect: str,
    scans: Scans,
    question: Question,
    covariates: Sequence[str],
    blocks: Blocks,
    draws: Draws,
) -> Regression:
    who, time = question.tested.index.to_numpy(), scans.table["time"].to_numpy()
    if effect == "rate":
        who = who[scans.followed[who]]
        questions.check_count(len(who), " to test with scans at two times")
        rows = np.flatnonzero(np.isin(scans.subject, who))
    else:
        rows = np.array([own[0] for own in scans.rows])[who]
    table = questions.nuisance(scans, who, covariates, slopes=effect == "rate")
    if effect == "baseline":  # a brain that is first scanned later has lost more
        given = np.column_stack([question.tested.loc[who], question.others.loc[who], table])
        if not questions.explained(np.column_stack([given, time[rows]]), 1e-5)[-1]:
            table["time of the first scan"] = time[rows]
    design, groups = questions.design_of(scans, question, table, blocks), question.groups
    members = (
        groups.of_subject[who] == np.c_[groups.compared] if groups else np.empty((0, len(who)))
    )
    return Regression(effect, rows, scans.subject[rows], time[rows], design, members, *draws)


def plan_contrast(
    effects: Sequence[str],
    scans: Scans,
    question: Question,
    covariates: Sequence[str],
    draws: Draws,
) -> Contrast | None:
    if not (own := tuple(name for name in effects if name in contrasts.EFFECTS)):
        return None
    assert question.groups is not None
    (_, index, (first, second)), who = question.groups, question.tested.index.to_numpy()
    table = questions.nuisance(scans, who, covariates, slopes=False)
    questions.check_independent(question.tested, table)
    by_scan = table.loc[scans.subject[np.isin(scans.subject, who)]].to_numpy(float)
    time, level = scans.table["time"].to_numpy(), index[scans.subject]
    return Contrast(scans.subject, time, level, (first, second), by_scan, own, *draws[:2])


def run_tests(logs: np.ndarray, plan: Plan) -> dict[str, np.ndarray]:
    """Arrays named MEASURE_EFFECT_QUANTITY, from logarithms (entries, scans, voxels)."""
    if plan.occasions:
        logs = without(logs, plan.occasions.x, plan.occasions.effects(logs))
    found: dict[str, np.ndarray] = {}
    for measure in plan.measures:
        tests = {
            each.effect: regressions.run_test(logs, measure, each) for each in plan.regressions
        }
        tests |= contrasts.run_tests(logs, measure, plan.contrast) if plan.contrast else {}
        for effect, arrays in tests.items():
            found |= {f"{measure}_{effect}_{name}": x for name, x in arrays.items()}
    return found


def compare_chunk(store: Store, chunk: tuple[int, int], plan: Plan) -> Arrays:
    return run_tests(store.read(chunk), plan)


def conclude(chunks: Sequence[Arrays], name: str) -> dict[str, np.ndarray]:
    """One test over all chunks, with its corrected p-values."""
    own = [key.removeprefix(f"{name}_") for key in chunks[0] if key.startswith(f"{name}_")]
    test = {x: joined(chunks, f"{name}_{x}") for x in own if x != "maxima" and "." not in x}
    maxima = np.fmax.reduce([np.array(chunk[f"{name}_maxima"]) for chunk in chunks])
    corrected = manifold.family_wise(test.pop("score", test["z"]), maxima)
    return test | {"p_fdr": manifold.fdr(test["p"]), "p_fwe": corrected}
