"""The course model for visits that are SPD matrices, such as a tensor or a connectivity matrix."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.linalg import expm, sqrtm
from scipy.special import ndtr, ndtri

from decursus.base.errors import InputError, unknown
from decursus.cohort.markers.trends import within_subjects
from decursus.course.core.density import Course
from decursus.course.core.fitted import Doubt
from decursus.course.fit.verdict import of_run
from decursus.course.parts.effects import Effects, Population
from decursus.course.parts.spd import ExpParallel, TangentNoise, gauge
from decursus.course.predict.subjects import SIDES, quantiles
from decursus.course.setting.frame import Clock
from decursus.course.spd.visits import encode, first_guess, logs, read_times, read_visits, with_blur
from decursus.geometry.mean import frechet_mean
from decursus.geometry.spd import SPD
from decursus.inference.blocks import Part, join, one_blas_thread
from decursus.inference.curvature import inverse_root
from decursus.inference.density import Parameters, Subjects, flatten, on_lanes, unflatten
from decursus.inference.information import uncertainty
from decursus.inference.pilot import pilot_sample, with_everyone
from decursus.inference.posterior import over_posteriors
from decursus.inference.problem import Problem
from decursus.inference.saem import maximise

DRAWS = 512
MANY = 100  # parameters, from which measuring the information again would take most of the time
MOST_SOURCES = 12  # the sampler starts from a cloud with more points than effects

_NO_CHANGE = Doubt(
    reason="The matrices change within subjects by no more than chance would, so the data cannot "
    "tell onset or pace.",
    remedy="Add subjects or longer follow-up, and check the times.",
)


class MatrixForecast(NamedTuple):
    """(rows, n, n) each. The interval is for each entry as it will be measured, noise included."""

    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class SPDCourse:
    """A fitted course. The model works on matrices whitened by `root @ root`, their mean.

    The covariance of the flattened parameters is `errors @ errors.T`.
    """

    root: np.ndarray
    clock: Clock
    theta: Parameters
    errors: np.ndarray
    doubts: tuple[Doubt, ...]

    @property
    def converged(self) -> bool:
        """Whether there are no `doubts`."""
        return not self.doubts

    @property
    def sources(self) -> int:
        """The number of directions in which subjects are shifted."""
        return self.theta["mixing"].shape[1]

    @property
    def parameters(self) -> pd.DataFrame:
        """Estimates, standard errors and 95% intervals. `speed` is distance per unit of time."""

        def summary(vector: np.ndarray) -> np.ndarray:
            theta, unit = unflatten(vector, self.theta), np.log(self.clock.unit)
            speed = np.log(np.linalg.norm(theta["velocity"])) - unit
            spreads = [
                theta["onset_spread"] + unit,
                theta["pace_spread"],
                speed,
                theta["log_noise"],
            ]
            return np.array([self.clock.inverse(theta["onset"]), *spreads])

        vector = flatten(self.theta)
        centre = summary(vector)
        changes = [summary(vector + 1e-3 * e) - centre for e in self.errors.T]
        se = np.linalg.norm(changes, axis=0) / 1e-3 if changes else np.full(len(centre), np.nan)
        table = centre + ndtri(0.975) * np.outer([0, -1, 1], se)
        table[:, 1:] = np.exp(table[:, 1:])
        se[1:] *= table[0, 1:]
        names = pd.Index(
            ["onset_mean", "onset_sd", "log_pace_sd", "speed", "noise"], name="parameter"
        )
        return pd.DataFrame(
            {"estimate": table[0], "se": se, "lower": table[1], "upper": table[2]}, names
        )

    def typical(self, time: Any) -> np.ndarray:
        """The typical subject's matrices at these times, (times, n, n)."""
        stage = self.clock.forward(read_times(time))[:, None]
        factor = self._factor(stage, np.zeros((self.sources, *stage.shape)))[:, 0]
        return factor @ factor.mT

    def subjects(
        self, y: Any, subject: Any, time: Any, *, level: float = 0.9, seed: int = 0
    ) -> pd.DataFrame:
        """The posterior onset and pace of old or new subjects, from their visits."""
        ids, effects = self._posterior(y, subject, time, seed)
        onset = self.clock.inverse(effects.time_at(self.theta["onset"]))
        columns = {"subject": ids}
        for name, draws in {"onset": onset, "pace": effects.pace}.items():
            columns |= {
                name + side: x for side, x in zip(SIDES, quantiles(draws, level), strict=True)
            }
        return pd.DataFrame(columns)

    def forecast(
        self, y: Any, subject: Any, time: Any, *, at: Any, level: float = 0.9, seed: int = 0
    ) -> MatrixForecast:
        """Matrices at other times, given subjects' visits. `at` holds (subject, time) pairs."""
        ids, effects = self._posterior(y, subject, time, seed)
        at = pd.DataFrame(at)
        if at.shape[1] != 2:
            raise InputError("at must hold (subject, time) pairs, or be a table of those columns.")
        who, when = ids.get_indexer(at.iloc[:, 0]), self.clock.forward(read_times(at.iloc[:, 1]))
        if (who < 0).any():
            raise unknown("subject with visits", at.iloc[np.argmax(who < 0), 0], ids)
        stage, sources = (
            effects.stage[who] + effects.pace[who] * when[:, None],
            effects.sources[:, who],
        )
        centre = self._factor(*(np.median(x, axis=-1, keepdims=True) for x in (stage, sources)))[
            :, 0
        ]
        normal = np.random.default_rng(seed).normal(size=(DRAWS, *self.root.shape))
        noise = expm(np.exp(self.theta["log_noise"]) * (normal + normal.mT) / 2)
        limits = []
        for row in range(len(who)):
            factor = self._factor(stage[row, None], sources[:, row, None])[0]
            limits.append(quantiles(np.moveaxis(factor @ noise @ factor.mT, 0, -1), level)[:, 1:])
        lower, upper = np.stack(limits).transpose(2, 0, 1, 3)
        return MatrixForecast(centre @ centre.mT, lower, upper)

    def _factor(self, stage: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """G, (rows, draws, n, n), such that the expected matrix is G Gᵀ in the user's units."""
        effects = Effects(stage, np.zeros_like(stage), sources, np.zeros((0, 1, 1)))
        white = _expected(_course(self.theta), on_lanes(self.theta), effects)
        return self.root @ np.linalg.inv(np.moveaxis(np.array(white, float), -1, 1))

    def _posterior(self, y: Any, subject: Any, time: Any, seed: int) -> tuple[pd.Index, Effects]:
        visits, course = read_visits(y, subject, time), _course(self.theta)
        subjects = with_blur(encode(visits, self.root, self.clock), self.theta)
        pieces = over_posteriors(_keep, course, self.theta, subjects, draws=DRAWS, seed=seed)
        z = join(*map(list, zip(*pieces, strict=True))).swapaxes(1, 2)
        traits = {name: trait[..., None] for name, trait in subjects.traits.items()}
        return visits.ids, course.population.effects(on_lanes(self.theta), z, traits)


def fit_spd_course(
    y: Any,
    subject: Any,
    time: Any,
    *,
    sources: int | None = None,
    iterations: int = 400,
    seed: int = 0,
) -> SPDCourse:
    """Learn the typical course of SPD matrices (scans, n, n), and how subjects vary about it.

    Subjects follow one geodesic at their own onset and pace, shifted along `sources` directions,
    by default as many as stand out from the noise.
    """
    visits = read_visits(y, subject, time)
    space = SPD(visits.values.shape[1])
    most = min(space.dim - 1, MOST_SOURCES)
    if sources is not None and sources not in range(most + 1):
        raise InputError(f"sources must be a whole number from 0 to {most}, not {sources}.")
    followed = visits.owner[1:][(np.diff(visits.owner) == 0) & (np.diff(visits.time) > 0)]
    if len(set(followed)) < 3:
        raise InputError("A course needs at least three subjects with scans at two times.")
    root = sqrtm(frechet_mean(space, visits.values))
    clock = Clock(centre=visits.time.mean(), unit=visits.time.std())
    subjects = encode(visits, root, clock)
    x = logs(subjects)
    _, z, _ = within_subjects(subjects.owner, subjects.visits["time"], x)
    if not np.any(np.abs(z) > 0):
        raise InputError(
            "The matrices never change within a subject, so there is no course to fit."
        )
    start = first_guess(subjects, x, sources)
    subjects, rng = with_blur(subjects, start), np.random.default_rng(seed)
    problem = _pose(pilot_sample(subjects, rng), start, x)
    with one_blas_thread():
        ascent = maximise(problem, start, rng, iterations=iterations)
        ascent = with_everyone(ascent, subjects, rng, iterations=iterations)
        # With few subjects for its parameters, the fit has already measured the information.
        measured = problem.is_scarce and problem.free > MANY
        errors = inverse_root(ascent.curvature) if measured else uncertainty(ascent).root
    changes = 2 * ndtr(-np.abs(z).max()) < 0.05 / space.dim
    doubts = (*[_NO_CHANGE] * (not changes), *of_run(ascent, saddle=not errors.size))
    return SPDCourse(root, clock, ascent.theta, errors, doubts)


def _course(theta: Parameters) -> Course:
    return Course(Population(theta["mixing"].shape[1]), ExpParallel(), TangentNoise())


def _pose(subjects: Subjects, start: Parameters, x: np.ndarray) -> Problem:
    """Under a prior about the first guess that is wide for the spread of the matrices."""
    wide = dict.fromkeys(
        ["level", "velocity", "mixing"], 3 * np.sqrt(np.mean(np.sum(x**2, axis=1)))
    )
    scale = flatten(
        {name: np.full_like(value, wide.get(name, 3.0)) for name, value in start.items()}
    )
    centre = flatten(start | {"mixing": 0 * start["mixing"]})
    return Problem(_course(start), subjects, centre, np.diag(scale**-2.0), gauge, scale)


def _keep(part: Part, z: np.ndarray, *_: Any) -> tuple[Part, np.ndarray]:
    return part, z.swapaxes(1, 2)


@jax.jit
def _expected(course: Course, theta: Parameters, effects: Effects) -> Any:
    return course.expected(theta, effects, 0.0)
