"""Subjects' covariates as columns of numbers, by a formula."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, PositiveFloat

from decursus.base.errors import InputError, unknown
from decursus.cohort.splines import USUAL_COLUMNS, basis, place_knots

MOST_COLUMNS = 30  # each has several effects in a model, all of which must be estimated


class Factor(NamedTuple):
    """A column in a formula, with its function, and the number of columns if that is a spline."""

    name: str
    function: str = ""
    columns: int = USUAL_COLUMNS


class Covariates(BaseModel):
    """A formula, and what training fixed of it. Columns are centred and scaled for the model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    formula: str = ""
    levels: dict[str, tuple[str, ...]] = {}
    knots: dict[str, tuple[float, ...]] = {}
    columns: dict[str, tuple[float, PositiveFloat]] = {}

    def design(self, table: pd.DataFrame, subjects: int) -> np.ndarray:
        """(columns, subjects)."""
        if not self.formula:
            return np.zeros((0, subjects))
        centre, spread = np.array(list(self.columns.values())).T
        return ((self._matrix(table).to_numpy(float)[:, 1:] - centre) / spread).T

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term of the formula."""
        return {str(term): columns for term, columns in self._terms.items()}

    def columns_of(self, formula: str | None) -> list[int]:
        """Those of some of its terms, or of them all."""
        if formula is None:
            return list(range(len(self.columns)))
        wanted = list(_parsed(formula))
        return [j for term, columns in self._terms.items() if term in wanted for j in columns]

    def at(self, values: Mapping[str, object]) -> np.ndarray:
        """The design at some covariates' values. The columns of the others are at their means."""
        if not values:
            return np.zeros(len(self.columns))
        found, given = factors(self.formula, None), np.zeros(len(self.columns), bool)
        for term, columns in self._terms.items():
            names = {found[factor.expr].name for factor in term.factors}
            if names & set(values) and (lacking := names - set(values)):
                raise InputError(f"Give {min(lacking)!r} a value too, since the model has {term}.")
            given[columns] = names <= set(values)
        return self.design(self._somebody.assign(**values), 1)[:, 0] * given

    @property
    def _somebody(self) -> pd.DataFrame:
        names = (each.name for each in factors(self.formula, None).values())
        return pd.DataFrame([{name: self.levels.get(name, [1])[0] for name in names}])

    @cached_property
    def _terms(self) -> dict[Any, list[int]]:
        found = self._matrix(self._somebody).model_spec.term_indices if self.formula else {}
        return {term: [j - 1 for j in columns] for term, columns in found.items() if term != "1"}

    def _matrix(self, table: pd.DataFrame) -> Any:
        """With its intercept, and with what Formulaic knows of its columns."""
        from formulaic import model_matrix

        def spline(values: pd.Series, _: int = 0) -> dict[str, np.ndarray]:
            return basis(values.to_numpy(), self.knots[str(values.name)])

        data = {x.name: self._column(table, x) for x in factors(self.formula, table).values()}
        return model_matrix(self.formula, pd.DataFrame(data), context={"spline": spline})

    def _column(self, table: pd.DataFrame, factor: Factor) -> Any:
        name, logged = factor.name, factor.function == "log"
        if levels := self.levels.get(name):
            if new := sorted(set(_text(table[name])) - set(levels)):
                raise InputError(
                    f"Covariate {name!r} has the level {new[0]!r}, which training did not see. "
                    f"Recode it as one of {', '.join(levels)}, or fit again with it."
                )
            return pd.Categorical(_text(table[name]), levels)
        numbers = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
        if not (numbers > (0 if logged else -np.inf)).all():
            kind = "positive numbers" if logged else "numbers"
            raise InputError(f"Covariate {name!r} must hold {kind}, and does not. Correct it.")
        return numbers


def additive(names: tuple[str, ...]) -> str:
    """The formula in which each covariate has an effect of its own."""
    return " + ".join(name if name.isidentifier() else f"`{name}`" for name in names)


def learn_covariates(formula: str, table: pd.DataFrame) -> Covariates:
    """Fix the levels and the scaling, and refuse what could not be estimated."""
    if not formula:
        return Covariates()
    levels, knots = {}, {}
    for name, function, count in factors(formula, table).values():
        if function == "C" or not pd.api.types.is_numeric_dtype(table[name]):
            if function not in ("", "C"):
                raise InputError(f"Covariate {name!r} holds groups, so it has no {function}.")
            levels[name] = _levels(table[name])
        elif function == "spline":
            knots[name] = place_knots(table[name], count)
    if sum(len(each) - 1 for each in levels.values()) > MOST_COLUMNS:
        name = max(levels, key=lambda each: len(levels[each]))
        raise InputError(f"Covariate {name!r} has {len(levels[name])} levels. Group some of them.")
    matrix = Covariates(formula=formula, levels=levels, knots=knots)._matrix(table)
    matrix = matrix.iloc[:, 1:].astype(float)
    if not 0 < matrix.shape[1] <= MOST_COLUMNS:
        raise InputError(f"The formula {formula!r} must give 1 to {MOST_COLUMNS} effects.")
    _check_rank(matrix, levels)
    columns = {name: (column.mean(), column.std()) for name, column in matrix.items()}
    return Covariates(formula=formula, levels=levels, knots=knots, columns=columns)


def coded(name: str, values: pd.Series) -> dict[str, np.ndarray]:
    """One covariate's columns, unscaled. Those of groups are named as in sex=M."""
    levels = {} if pd.api.types.is_numeric_dtype(values) else {"x": _levels(values)}
    names = [f"{name}={level}" for level in levels["x"][1:]] if levels else [name]
    matrix = Covariates(formula="x", levels=levels)._matrix(pd.DataFrame({"x": values}))
    return dict(zip(names, matrix.to_numpy(float).T[1:], strict=True))


def estimable(formula: str, table: pd.DataFrame) -> str:
    """The terms whose effects these subjects can settle, who may be only some of a cohort."""
    kept: list[str] = []
    for text in terms_of(formula):
        with suppress(InputError):
            learn_covariates(" + ".join([*kept, text]), table)
            kept.append(text)
    return " + ".join(kept)


def terms_of(formula: str) -> list[str]:
    """Each as a formula of its own."""

    def written(factor: Any) -> str:
        return additive((factor.expr,)) if factor.eval_method.value == "lookup" else factor.expr

    return [":".join(map(written, term.factors)) for term in _parsed(formula) if term != "1"]


def with_known_levels(table: pd.DataFrame, training: pd.DataFrame, formula: str) -> pd.DataFrame:
    """The table with the commonest level of training in place of any that training lacks."""
    known = table.copy()
    for name, levels in learn_covariates(formula, training).levels.items():
        known.loc[~np.isin(_text(table[name]), levels), name] = training[name].mode()[0]
    return known


def factors(formula: str, names: Collection[str] | None) -> dict[str, Factor]:
    """Those of a formula, whose columns must be among any `names`.

    Formulaic would run any Python in a formula, and formulas travel in shared model files. So only
    columns and three functions of them are let through.
    """
    found = {}
    for factor in (factor for term in _parsed(formula) if term != "1" for factor in term.factors):
        call = re.fullmatch(r"(C|log)\((\w+)\)|(spline)\((\w+)(?:, ([2-9]))?\)", factor.expr)
        if not call and factor.eval_method.value != "lookup":
            raise InputError(
                f"Cannot use {factor.expr!r} in a formula. Use columns, C(column), log(column) and "
                "spline(column, 3), joined by +, : or *, and compute anything else as a column of "
                "the table."
            )
        function, name, *count = filter(None, call.groups()) if call else ("", factor.expr)
        if names is not None and name not in names:
            error = unknown("covariate", name, names)
            raise InputError(f"{error} Covariates are named when the table is read.")
        found[factor.expr] = Factor(name, function, int(count[0]) if count else USUAL_COLUMNS)
    return found


def _parsed(formula: str) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        terms = Formula(formula or "1")
    except FormulaicError, SyntaxError:
        terms = None
    if not isinstance(terms, SimpleFormula) or "1" not in terms:
        raise InputError(f"Cannot use the formula {formula!r}. Write it as in 'apoe4 + sex'.")
    return terms


def _levels(column: pd.Series) -> tuple[str, ...]:
    return tuple(sorted(set(_text(column))))


def _text(column: pd.Series) -> list[str]:
    """Levels as text, in which 1 and 1.0 are the same."""
    return [f"{value:.15g}" if isinstance(value, float) else str(value) for value in column]


def _check_rank(matrix: pd.DataFrame, levels: dict[str, tuple[str, ...]]) -> None:
    constant = [name for name, each in levels.items() if len(each) == 1]
    if constant := constant or list(matrix.columns[matrix.nunique() == 1]):
        raise InputError(f"Covariate {constant[0]!r} is the same for all subjects. Leave it out.")
    scaled = ((matrix - matrix.mean()) / matrix.std()).to_numpy()
    values, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    if values[0] < 1e-8:
        names = " and ".join(map(repr, matrix.columns[np.abs(axes[:, 0]) > 1e-3]))
        raise InputError(f"Covariates {names} are collinear. Leave one of them out.")
