"""The course model for visits that are SPD matrices, such as a tensor or a connectivity matrix."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import expm, sqrtm
from scipy.special import ndtr

from decursus.base.arrays import Arrays, Tensor
from decursus.base.errors import InputError, unknown
from decursus.cohort.markers.trends import within_subjects
from decursus.course.core.density import Course
from decursus.course.core.fitted import Doubt
from decursus.course.fit.priors import first_guess, pose
from decursus.course.fit.verdict import LEVEL, of_run
from decursus.course.parts.population import Population
from decursus.course.parts.records import Effects
from decursus.course.parts.rows import Quantity
from decursus.course.parts.scale import NoiseScale
from decursus.course.parts.sources import Sources
from decursus.course.parts.spd import ExpParallel, TangentNoise
from decursus.course.predict.posterior import quantiles
from decursus.course.predict.subjects import DRAWS, interval_columns
from decursus.course.results.parameters import tabulate
from decursus.course.setting.frame import TimeScale
from decursus.course.spd.visits import encode, logs, read_times, read_visits, tangent_moments
from decursus.geometry.mean import frechet_mean
from decursus.geometry.spd import SPD
from decursus.inference.blocks import join, one_blas_thread
from decursus.inference.delta import perturbed
from decursus.inference.information import uncertainty
from decursus.inference.matrices import inverse_root
from decursus.inference.pilot import pilot_sample, with_everyone
from decursus.inference.posterior import over_posteriors
from decursus.inference.saem import maximise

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
    clock: TimeScale
    theta: Arrays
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
        theta, unit = perturbed(self.theta, self.errors), self.clock.unit
        rows = [
            Quantity("onset_mean", self.clock.inverse(theta["onset"])),
            Quantity("onset_sd", unit * np.exp(theta["onset_spread"]), positive=True),
            Quantity("log_pace_sd", np.exp(theta["pace_spread"]), positive=True),
            Quantity("speed", np.linalg.norm(theta["velocity"], axis=0) / unit, positive=True),
            Quantity("noise", np.exp(theta["log_noise"]), positive=True),
        ]
        return tabulate(rows).drop(columns="unit")

    def typical(self, time: ArrayLike) -> np.ndarray:
        """The typical subject's matrices at these times, (times, n, n)."""
        stage = self.clock.forward(read_times(time))[:, None]
        factor = self._factor(stage, np.zeros((self.sources, *stage.shape)))[:, 0]
        return factor @ factor.mT

    def subjects(
        self,
        y: ArrayLike,
        subject: ArrayLike,
        time: ArrayLike,
        *,
        level: float = 0.9,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The posterior onset and pace of old or new subjects, from their visits."""
        ids, effects = self._posterior(y, subject, time, seed)
        onset = self.clock.inverse(effects.time_at(self.theta["onset"]))
        found = {"onset": quantiles(onset, level), "pace": quantiles(effects.pace, level)}
        return pd.DataFrame({"subject": ids} | interval_columns(found))

    def forecast(
        self,
        y: ArrayLike,
        subject: ArrayLike,
        time: ArrayLike,
        *,
        at: pd.DataFrame | ArrayLike,
        level: float = 0.9,
        seed: int = 0,
    ) -> MatrixForecast:
        """Matrices at other times, given subjects' visits. `at` holds (subject, time) pairs."""
        ids, effects = self._posterior(y, subject, time, seed)
        at = pd.DataFrame(at)
        if at.shape[1] != 2:
            raise InputError("at must hold (subject, time) pairs, or be a table of those columns.")
        who, when = ids.get_indexer(at.iloc[:, 0]), self.clock.forward(read_times(at.iloc[:, 1]))
        if (who < 0).any():
            raise unknown("subject with visits", at.iloc[np.argmax(who < 0), 0], ids)
        own = effects.take(who)
        stage, sources = own.stage + own.pace * when[:, None], own.sources
        medians = (np.median(x, axis=-1, keepdims=True) for x in (stage, sources))
        centre = self._factor(*medians)[:, 0]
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
        white = _expected(_course(self.sources), self.theta, stage, sources)
        return self.root @ np.linalg.inv(np.moveaxis(np.array(white, float), -1, 1))

    def _posterior(
        self, y: ArrayLike, subject: ArrayLike, time: ArrayLike, seed: int
    ) -> tuple[pd.Index, Effects]:
        visits, course = read_visits(y, subject, time), _course(self.sources)
        subjects = course.with_stage_error(encode(visits, self.root, self.clock), self.theta)
        pieces = over_posteriors(
            lambda batch, z, *_: (batch, z.mT), course, self.theta, subjects, draws=DRAWS, seed=seed
        )
        z = join(*map(list, zip(*pieces, strict=True))).mT
        return visits.ids, course.given(self.theta).subject(z, subjects.by_draw).effects


def fit_spd_course(
    y: ArrayLike,
    subject: ArrayLike,
    time: ArrayLike,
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
    clock = TimeScale(centre=visits.time.mean(), unit=visits.time.std())
    subjects = encode(visits, root, clock)
    x = logs(subjects)
    velocity, z, _ = within_subjects(subjects.owner, subjects.visits["time"], x)
    if not np.any(np.abs(z) > 0):
        raise InputError(
            "The matrices never change within a subject, so there is no course to fit."
        )
    moments = tangent_moments(subjects, x, velocity, sources)
    course, rng = _course(moments.mixing.shape[1]), np.random.default_rng(seed)
    start = first_guess(course, moments)
    subjects = course.with_stage_error(subjects, start)
    problem = pose(course, pilot_sample(subjects, rng), moments)
    with one_blas_thread():
        solution = maximise(problem, start, rng, iterations=iterations)
        solution = with_everyone(solution, subjects, rng, iterations=iterations)
        # With few subjects for its parameters, the fit has already measured the information.
        measured = problem.is_scarce and problem.free > MANY
        matrix = solution.curvature.matrix.dense
        errors = inverse_root(matrix) if measured else uncertainty(solution).root
    doubts = of_run(solution, saddle=not errors.size)
    if 2 * ndtr(-np.abs(z).max()) >= LEVEL / space.dim:
        doubts.insert(0, _NO_CHANGE)
    return SPDCourse(root, clock, solution.theta, errors, tuple(doubts))


def _course(sources: int) -> Course:
    return Course((Population(sources), ExpParallel(), Sources(), NoiseScale(), TangentNoise()))


@jax.jit
def _expected(course: Course, theta: Arrays, stage: Tensor, sources: Tensor) -> Tensor:
    return course.given(theta).expected(Effects(stage, 0.0, sources, None), 0.0)
