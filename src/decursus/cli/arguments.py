"""Arguments that commands share, and groups of them."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from decursus.cli.notations import items


def option(metavar: str, description: str, **more: Any) -> object:
    """`Option`, short enough for a parameter to fit on a line."""
    return Option(metavar=metavar, help=description, **more)


Table = Annotated[
    Path, Argument(metavar="TABLE", help="Visits: CSV, TSV, Excel, Parquet, SPSS, Stata or SAS.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="The model.json that fit wrote.")]
OutputFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The CSV to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where results go.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Folds = Annotated[int, Option(help="Groups of subjects, each held out once.")]
DateOrder = Annotated[str | None, option("dmy|mdy", "To settle 03/04/2020.")]


class Group:
    """A dataclass of options that are named as the library's keywords."""

    def keywords(self) -> dict[str, Any]:
        """Those that were given. The library has the defaults of the others."""
        given = {name: items(x) if isinstance(x, list) else x for name, x in vars(self).items()}
        return {name: value for name, value in given.items() if value not in (None, [])}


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
