"""Subjects' covariates as columns of numbers, by a formula."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, PositiveFloat

from decursus.base.errors import InputError, unknown

MOST_COLUMNS = 30  # each has several effects in a model, all of which must be estimated


class Covariates(BaseModel):
    """A formula, and what training fixed of it. Columns are centred and scaled for the model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    formula: str = ""
    levels: dict[str, tuple[str, ...]] = {}
    columns: dict[str, tuple[float, PositiveFloat]] = {}

    def design(self, table: pd.DataFrame, subjects: int) -> np.ndarray:
        """(columns, subjects)."""
        if not self.formula:
            return np.zeros((0, subjects))
        centre, spread = np.array(list(self.columns.values())).T
        return ((_matrix(self.formula, self.levels, table).to_numpy(float) - centre) / spread).T

    def at(self, values: Mapping[str, object]) -> np.ndarray:
        """The design at some covariates' values. The columns of the others are at their means."""
        if not values:
            return np.zeros(len(self.columns))
        sources = {text: name for text, (name, _) in factors(self.formula, None).items()}
        filled = {name: self.levels.get(name, [1])[0] for name in sources.values()} | dict(values)
        matrix = _model_matrix(self.formula, self.levels, table := pd.DataFrame([filled]))
        given = np.zeros(matrix.shape[1], bool)
        for term, columns in matrix.model_spec.term_indices.items():
            names = {sources[factor.expr] for factor in term.factors if factor.expr in sources}
            if names & set(values) and (lacking := names - set(values)):
                raise InputError(f"Give {min(lacking)!r} a value too, since the model has {term}.")
            given[columns] = names <= set(values)
        return self.design(table, 1)[:, 0] * given[1:]


def additive(names: tuple[str, ...]) -> str:
    """The formula in which each covariate has an effect of its own."""
    return " + ".join(name if name.isidentifier() else f"`{name}`" for name in names)


def learn_covariates(formula: str, table: pd.DataFrame) -> Covariates:
    """Fix the levels and the scaling, and refuse what could not be estimated."""
    if not formula:
        return Covariates()
    levels = {
        name: _levels(table[name])
        for name, function in factors(formula, table).values()
        if function == "C" or not pd.api.types.is_numeric_dtype(table[name])
    }
    if sum(len(each) - 1 for each in levels.values()) > MOST_COLUMNS:
        name = max(levels, key=lambda each: len(levels[each]))
        raise InputError(f"Covariate {name!r} has {len(levels[name])} levels. Group some of them.")
    matrix = _matrix(formula, levels, table).astype(float)
    if not 0 < matrix.shape[1] <= MOST_COLUMNS:
        raise InputError(f"The formula {formula!r} must give 1 to {MOST_COLUMNS} effects.")
    _check_rank(matrix, levels)
    columns = {name: (column.mean(), column.std()) for name, column in matrix.items()}
    return Covariates(formula=formula, levels=levels, columns=columns)


def coded(name: str, values: pd.Series) -> dict[str, np.ndarray]:
    """One covariate's columns, unscaled. Those of groups are named as in sex=M."""
    levels = {} if pd.api.types.is_numeric_dtype(values) else {"x": _levels(values)}
    names = [f"{name}={level}" for level in levels["x"][1:]] if levels else [name]
    matrix = _matrix("x", levels, pd.DataFrame({"x": values}))
    return dict(zip(names, matrix.to_numpy(float).T, strict=True))


def estimable(formula: str, table: pd.DataFrame) -> str:
    """The terms whose effects these subjects can settle, who may be only some of a cohort."""
    from formulaic import Formula

    kept: list[str] = []
    for term in Formula(formula or "1"):
        if term != "1":
            lookups = [(each.expr, each.eval_method.value == "lookup") for each in term.factors]
            text = ":".join(additive((name,)) if plain else name for name, plain in lookups)
            with suppress(InputError):
                learn_covariates(" + ".join([*kept, text]), table)
                kept.append(text)
    return " + ".join(kept)


def with_known_levels(table: pd.DataFrame, training: pd.DataFrame, formula: str) -> pd.DataFrame:
    """The table with the commonest level of training in place of any that training lacks."""
    known = table.copy()
    for name, levels in learn_covariates(formula, training).levels.items():
        known.loc[~np.isin(_text(table[name]), levels), name] = training[name].mode()[0]
    return known


def factors(formula: str, names: Collection[str] | None) -> dict[str, tuple[str, str]]:
    """The column and function of each factor, which must be among any `names`.

    Formulaic would run any Python in a formula, and formulas travel in shared model files. So only
    columns, C(column) and log(column) are let through.
    """
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        terms = Formula(formula)
    except FormulaicError, SyntaxError:
        terms = None
    if not isinstance(terms, SimpleFormula) or "1" not in terms:
        raise InputError(f"Cannot use the formula {formula!r}. Write it as in 'apoe4 + sex'.")
    found = {}
    for factor in (factor for term in terms if term != "1" for factor in term.factors):
        call = re.fullmatch(r"(C|log)\((\w+)\)", factor.expr)
        function, name = call.groups() if call else ("", factor.expr)
        if not call and factor.eval_method.value != "lookup":
            raise InputError(
                f"Cannot use {name!r} in a formula. Use columns, C(column) and log(column), "
                "joined by +, : or *, and compute anything else as a column of the table."
            )
        if names is not None and name not in names:
            error = unknown("covariate", name, names)
            raise InputError(f"{error} Covariates are named when the table is read.")
        found[factor.expr] = (name, function)
    return found


def _matrix(formula: str, levels: dict[str, tuple[str, ...]], table: pd.DataFrame) -> pd.DataFrame:
    return _model_matrix(formula, levels, table).iloc[:, 1:]


def _model_matrix(formula: str, levels: dict[str, tuple[str, ...]], table: pd.DataFrame) -> Any:
    """With its intercept, and with what Formulaic knows of its columns."""
    from formulaic import model_matrix

    data = {}
    for name, function in factors(formula, table).values():
        if name in levels:
            if new := sorted(set(_text(table[name])) - set(levels[name])):
                raise InputError(
                    f"Covariate {name!r} has the level {new[0]!r}, which training did not see. "
                    f"Recode it as one of {', '.join(levels[name])}, or fit again with it."
                )
            data[name] = pd.Categorical(_text(table[name]), levels[name])
        else:
            data[name] = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
            if not (data[name] > (0 if function == "log" else -np.inf)).all():
                kind = "positive numbers" if function == "log" else "numbers"
                raise InputError(f"Covariate {name!r} must hold {kind}, and does not. Correct it.")
    return model_matrix(formula, pd.DataFrame(data), context={})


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
