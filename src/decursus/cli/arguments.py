"""Arguments that commands share, and the small notations inside them."""

import inspect
import math
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from decursus.base.errors import InputError

Table = Annotated[
    Path, Argument(metavar="TABLE", help="Visits: CSV, TSV, Excel, Parquet, SPSS, Stata or SAS.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model.json that fit wrote.")]
OutputFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The CSV to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where results go.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]


def option(metavar: str, description: str, **more: Any) -> object:
    """`Option`, short enough for a field of a group to fit on a line."""
    return Option(metavar=metavar, help=description, **more)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options, whose fields become options of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (fields[name].values() if name in groups else [own[name]])
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def items(given: list[str] | None) -> list[str]:
    """The entries of an option that may be repeated or separated by commas."""
    return [item.strip() for each in given or [] for item in each.split(",") if item.strip()]


def pairs(given: list[str] | None, example: str) -> dict[str, str]:
    """Entries of the form NAME=VALUE."""
    found: dict[str, str] = {}
    for item in items(given):
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or not value or name in found:
            raise InputError(f"Cannot use {item!r}. Give each name once, as in {example}.")
        found[name] = value
    return found


def number(text: str, example: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text!r} is not a number. Write it as in {example}.")
    return value
