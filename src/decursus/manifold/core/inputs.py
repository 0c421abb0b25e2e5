"""Users' arguments, checked and laid out for the compiled code."""

from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from decursus.base.arrays import Tensor
from decursus.base.errors import InputError, check_choice
from decursus.base.ragged import starts
from decursus.geometry.columns import Columns, fold
from decursus.geometry.space import Space
from decursus.geometry.spd import SPD

COLLINEAR = 1e-6  # of a column's size: what is left of it after the others is then only rounding

type Invalid = Literal["raise", "omit"]


class Images(NamedTuple):
    """Scans shaped (scans, voxels, *space.shape), and the shape that the voxels came in."""

    space: Space
    values: Tensor
    voxels: tuple[int, ...]
    invalid: Invalid


class Visits(NamedTuple):
    """Whose each scan is. In `order` they are ragged, and `columns` folds them for the models."""

    ids: np.ndarray
    owner: np.ndarray
    counts: np.ndarray
    order: np.ndarray
    columns: Columns

    def first(self, values: np.ndarray) -> np.ndarray:
        """Each subject's first row, from rows by scan."""
        return values[self.order[starts(self.counts)]]

    def change(self, values: np.ndarray) -> np.ndarray:
        """How rows by scan differ from those of their subjects' first scans."""
        return values - self.first(values)[self.owner]


class Scale(NamedTuple):
    """Covariates are standardised in double precision, so their origin and unit cost no digits."""

    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Scale:
        """The scale of each column."""
        return cls(x.mean(axis=0), x.std(axis=0))

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Standardised columns."""
        if x.shape[1] != len(self.mean):
            raise InputError(f"The model has {len(self.mean)} covariates, not {x.shape[1]}.")
        return (x - self.mean) / self.sd


def read_images(y: Tensor, space: Space | None, invalid: Invalid) -> Images:
    """Check the shape of y. Its values are checked as each block of voxels is computed."""
    check_choice("choice of invalid=", invalid, ["raise", "omit"])
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(y.mask, np.nan, y.data)
    y = y if isinstance(y, jax.Array) else np.asarray(y)
    if y.dtype.kind not in "fiu":
        raise InputError(f"y must hold real numbers, not {y.dtype}.")
    if space is None:
        if y.ndim < 3 or y.shape[-1] != y.shape[-2]:
            raise InputError(
                f"y has shape {y.shape}, not (scans, *voxels, n, n). For numbers, vectors or "
                "directions, pass space=Euclidean(), Euclidean(n) or Sphere(n)."
            )
        space = SPD(y.shape[-1])
    batch = space.batch_shape(y.shape)
    if not batch or y.size == 0:
        raise InputError(f"y has shape {y.shape}, so it holds no scans or no voxels.")
    return Images(space, y.reshape(len(y), -1, *space.shape), batch[1:], invalid)


def read_numbers(name: str, x: ArrayLike, count: int | None, unit: str = "scan") -> np.ndarray:
    """A column or table of finite numbers, as (rows, columns)."""
    if np.asarray(x).dtype.kind in "mM":
        raise InputError(f"{name} holds dates. Give numbers, such as age in years.")
    try:
        table = np.atleast_1d(np.asarray(x, float))
    except TypeError, ValueError:
        raise InputError(f"{name} must hold numbers. Code categories as 0 and 1.") from None
    if table.ndim > 2:
        raise InputError(f"{name} has shape {table.shape}, not ({unit}s,) or ({unit}s, columns).")
    _check_length(name, table, count, unit)
    table = table.reshape(len(table), -1)
    _check_present(name, ~np.isfinite(table).all(axis=1), unit)
    return table


def read_covariates(covariates: ArrayLike | None, count: int, unit: str) -> np.ndarray:
    """A table that has no columns if none is given."""
    table = np.empty((count, 0)) if covariates is None else covariates
    return read_numbers("covariates", table, count, unit)


def read_times(time: ArrayLike, count: int | None) -> np.ndarray:
    """One time for each scan, as (scans, 1)."""
    table = read_numbers("time", time, count)
    if table.shape[1] != 1:
        raise InputError(f"time has {table.shape[1]} columns. Give one number for each scan.")
    return table


def read_labels(name: str, labels: Any, count: int, unit: str = "scan") -> tuple[np.ndarray, ...]:
    """The sorted distinct labels, and the place of each row's among them."""
    if np.ndim(labels) != 1:
        raise InputError(f"{name} must be a list with one label for each {unit}.")
    _check_length(name, labels, count, unit)
    index, distinct = pd.factorize(pd.Series(labels), sort=True)
    _check_present(name, index < 0, unit)
    return np.array(distinct.tolist(), object if distinct.dtype == object else None), index


def read_visits(subject: Any, scans: int) -> Visits:
    """Arrange scans by subject. With no labels, every scan is a subject."""
    ids, owner = read_labels("subject", np.arange(scans) if subject is None else subject, scans)
    counts, order = np.bincount(owner), np.argsort(owner, kind="stable").astype(np.int32)
    return Visits(ids, owner, counts, order, fold(counts, order))


def read_follow_up(subject: Any, time: ArrayLike, scans: int) -> tuple[Visits, np.ndarray]:
    """Subjects and times from which change can be measured."""
    visits, time = read_visits(subject, scans), read_times(time, scans)
    if not visits.change(time).any():
        raise InputError("No subject has scans at two times, so there is no change to measure.")
    return visits, time


def by_subject(name: str, values: np.ndarray, visits: Visits) -> np.ndarray:
    """Each subject's row, from rows by scan that must agree within a subject."""
    differs = visits.change(values).reshape(len(values), -1).any(axis=1)
    if differs.any():
        scan = int(differs.argmax())
        raise InputError(
            f"{name} changes within subject {visits.ids[visits.owner[scan]]}, at scan {scan}. "
            "Whole subjects are permuted, so each needs one value."
        )
    return visits.first(values)


def explained(columns: np.ndarray, tolerance: float) -> np.ndarray:
    """Which columns a constant and the columns before them already explain."""
    centred, left = columns - columns.mean(axis=0), np.zeros(columns.shape[1])
    pivots = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    left[: len(pivots)] = pivots
    size = np.linalg.norm(centred, axis=0) + 1e-7 * np.linalg.norm(columns, axis=0)
    return left <= tolerance * size


def check_rank(name: str, columns: np.ndarray, why: str) -> None:
    """Refuse the first column that is `explained`."""
    if (idle := explained(columns, COLLINEAR)).any():
        which = f"Column {idle.argmax()} of {name}" if len(idle) > 1 else name
        raise InputError(f"{which} {why}")


def _check_length(name: str, values: Tensor, count: int | None, unit: str) -> None:
    if count is not None and len(values) != count:
        raise InputError(f"{name} has {len(values)} entries, but there are {count} {unit}s.")


def _check_present(name: str, missing: np.ndarray, unit: str) -> None:
    if missing.any():
        raise InputError(f"{name} is missing or infinite at {unit} {missing.argmax()}.")
