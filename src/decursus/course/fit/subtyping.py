"""How many subtypes there are, where their fit starts, and what the finished fit says of them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from decursus.base.arrays import Arrays
from decursus.course.core.assembly import assemble
from decursus.course.core.fitted import Classes, Doubt, Fitted
from decursus.course.fit.priors import first_guess, pose
from decursus.course.fit.start import table_moments
from decursus.course.parts import SWITCHED
from decursus.course.parts.kinds import Deviation, Lasting
from decursus.course.parts.population import standardised
from decursus.course.parts.subtypes import Subtypes
from decursus.course.setting.frame import Setting
from decursus.inference.blocks import Batch, join
from decursus.inference.density import Subjects, flatten, unflatten
from decursus.inference.mixtures import Mixture, best_mixture, unimodal_gain
from decursus.inference.pilot import pilot_sample
from decursus.inference.posterior import over_posteriors
from decursus.inference.saem import Solution, maximise
from decursus.inference.scores import Sampler

MOST_TRIED, SOURCES = 5, 3  # subtypes under "auto", and the sources in which they are looked for
ITERATIONS, DRAWS = 64, 64  # of the fit that they are looked for in, and from each posterior
LEAST_SHARE, FEWEST = 0.03, 10  # fewer subjects are outliers, and no subtype
DISTINCT = 2.0  # SDs between two means, under which two equal classes have a single mode


class Search(NamedTuple):
    """The setting with that choice made, where to start, and what `Classes` records of it."""

    setting: Setting
    start: Arrays
    evidence: dict[int, float]
    unimodal: float
    supported: int


def search(asked: Setting, subjects: Subjects) -> Search:
    """Fit one population, and then mixtures to draws of its subjects' effects.

    Markers get no deviations of their own there, which would hide a subtype's shifts. A mixture
    counts only if it beats one population with skewed effects and heavy tails.
    """
    options, rng = asked.options, np.random.default_rng([asked.options.seed, 11])
    sources = (
        min(len(asked.frame.markers) - 1, SOURCES) if options.sources is None else options.sources
    )
    simple, solution = _one_population(asked.but(sources=sources), subjects, rng)
    draws = _draws(simple, solution)
    charge = (draws.shape[-1] + 1) * np.log(len(draws)) / 2
    mixtures, supported = {1: best_mixture(draws, 1, rng)}, 1
    for count in range(2, 1 + MOST_TRIED):
        mixtures[count] = best_mixture(draws, count, rng)
        gain = mixtures[count].gain - mixtures[supported].gain
        if gain > charge * (count - supported) and not _flaw(mixtures[count], len(draws)):
            supported = count
        elif count > supported + 1:
            break
    evidence = {k: x.gain - mixtures[1].gain - charge * (k - 1) for k, x in mixtures.items()}
    unimodal = unimodal_gain(draws, mixtures[max(2, supported)]) - mixtures[1].gain - charge
    supported = supported if evidence[supported] > unimodal else 1
    count = supported if options.subtypes == "auto" else options.subtypes
    if count == 1:
        return Search(asked.but(subtypes=1), {}, evidence, unimodal, supported)
    mixture = mixtures.get(count) or best_mixture(draws, count, rng)
    start = _start(simple, solution.theta, mixture, stable=options.stable)
    return Search(asked.but(subtypes=count, sources=sources), start, evidence, unimodal, supported)


def _one_population(
    asked: Setting, subjects: Subjects, rng: np.random.Generator
) -> tuple[Setting, Solution]:
    left_out = (k for k, x in SWITCHED.items() if x.on_trial or {Deviation, Lasting} & {*x.__mro__})
    simple = asked.but(subtypes=1, stable=False, layers=0, **dict.fromkeys(left_out, False))
    course, moments = assemble(simple), table_moments(simple, subjects)
    start = first_guess(course, moments)
    problem = pose(course, pilot_sample(course.with_stage_error(subjects, start), rng), moments)
    return simple, maximise(problem, start, rng, iterations=ITERATIONS)


def _draws(setting: Setting, solution: Solution) -> np.ndarray:
    """Of the effects as standard normal numbers: (subjects, draws, effects)."""
    course, subjects = assemble(setting), solution.problem.subjects
    process = course.given(solution.theta)

    def of_block(batch: Batch, z: np.ndarray, *_: object) -> np.ndarray:
        traits, z = subjects.take(batch.members).by_draw, z[..., ::2]
        timing, _ = standardised(process.theta, z, process.subject(z, traits).means, traits)
        return np.array([*timing, *z[2:]], float).transpose(1, 2, 0)

    return np.concatenate(
        over_posteriors(
            of_block, course, solution.theta, subjects, draws=2 * DRAWS, seed=setting.options.seed
        )
    )


def _start(setting: Setting, theta: Arrays, mixture: Mixture, *, stable: bool) -> Arrays:
    """The same model, with the spreads within classes as its units."""
    shares, means, covariance, _ = mixture
    sds, root = np.sqrt(np.diag(covariance)[:2]), np.linalg.cholesky(covariance[2:, 2:])
    means = means - shares @ means
    sources, logits = np.linalg.solve(root, means[:, 2:].T).T, np.log(shares)
    if stable:
        sources, logits = np.pad(sources, ((0, 1), (0, 0))), np.r_[logits, np.log(0.2)]
    start = theta | {name: theta[name] @ root for name in assemble(setting).loadings}
    start["onset_spread"], start["pace_spread"] = np.log(sds) + np.array(
        [theta["onset_spread"], theta["pace_spread"]]
    )
    return start | {
        "class_logit": logits - logits.mean(),
        "class_timing": means[:, :2] / sds,
        "class_sources": sources,
    }


def _flaw(mixture: Mixture, subjects: int) -> str:
    """Which subtype is empty, or which two are alike, if any."""
    shares, means, covariance, _ = mixture
    if shares.min() < max(LEAST_SHARE, FEWEST / subjects):
        members = f"{shares.min() * subjects:.0f} subject(s)"
        return f"Subtype {shares.argmin() + 1} is all but empty, with {members}."
    first, second, distance = _closest(means, covariance)
    return f"Subtypes {first} and {second} are duplicates, {distance:.1f} SD apart." * (
        distance < DISTINCT
    )


def _closest(means: np.ndarray, covariance: np.ndarray) -> tuple[int, int, float]:
    pairs = np.triu_indices(len(means), 1)
    gaps = means[pairs[0]] - means[pairs[1]]
    distances = np.sqrt(np.sum(gaps * np.linalg.solve(covariance, gaps.T).T, axis=1))
    k = distances.argmin()
    return pairs[0][k] + 1, pairs[1][k] + 1, float(distances[k])


def numbered(
    fitted: Fitted, subjects: Subjects, samplers: list[Sampler], found: Search | None
) -> tuple[Fitted, Classes | None, list[Doubt]]:
    """The model with its subtypes in order of size, what to record of them, and any doubt."""
    population = fitted.course.population
    said: dict[str, Any] = {"evidence": found.evidence, "unimodal": found.unimodal} if found else {}
    if not isinstance(population, Subtypes):
        return fitted, Classes(**said) if found else None, []
    z = join([x.batch for x in samplers], [x.chains.z.transpose(1, 2, 0) for x in samplers]).mT
    chances = fitted.process.subject(z, subjects.by_draw).effects.membership.mean(axis=-1)
    count = population.subtypes
    order = np.r_[np.argsort(-chances[:count].sum(axis=1), kind="stable"), count : len(chances)]
    fitted, chances = _reordered(fitted, order), chances[order]
    best = chances.argmax(axis=0) == np.arange(len(chances))[:, None]
    sharpness = np.sum(chances * best, axis=1) / best.sum(axis=1).clip(1)
    classes = Classes(
        shares=chances.mean(axis=1).round(4).tolist(), sharpness=sharpness.round(4).tolist(), **said
    )
    if not found or count == 1:
        return fitted, classes, []
    means = np.hstack([fitted.theta["class_timing"], fitted.theta["class_sources"][:count]])
    mixture = Mixture(chances[:count].mean(axis=1), means, np.eye(means.shape[1]))
    reason = _flaw(mixture, len(subjects.counts))
    if not reason and found.supported < count:
        first, second, _ = _closest(means, mixture.covariance)
        reason = (
            f"Subtypes {first} and {second} may be duplicates: the data support {found.supported}."
        )
    remedy = "Ask for fewer, or for subtypes='auto'."
    return fitted, classes, [Doubt(reason=reason, remedy=remedy)] if reason else []


def _reordered(fitted: Fitted, order: np.ndarray) -> Fitted:
    vector, names = flatten(fitted.theta), [k for x in fitted.course.parts for k in x.by_class]
    where = unflatten(np.arange(len(vector)), fitted.theta)
    rows = flatten(where | {name: where[name][order[: len(where[name])]] for name in names})
    assert fitted.monte_carlo is not None
    theta = unflatten(vector[rows], fitted.theta)
    return replace(
        fitted, theta=theta, root=fitted.root[rows], monte_carlo=fitted.monte_carlo[rows]
    )
