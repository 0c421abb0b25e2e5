"""The one error that users are meant to see."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a hint."""
    names = {str(each).casefold(): str(each) for each in known}
    nearest = get_close_matches(str(name).casefold(), names, n=1)
    if nearest:
        return InputError(f"There is no {kind} {name!r}. Did you mean {names[nearest[0]]!r}?")
    return InputError(f"There is no {kind} {name!r}. Choose from: {listed(names.values())}.")


def check_choice(kind: str, name: object, known: Collection[object]) -> None:
    if name not in known:
        raise unknown(kind, name, known)


def listed(names: Iterable[object], most: int = 20) -> str:
    """The first few names, for a message."""
    shown = [str(name)[:60] for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say which of several inputs an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None


class Problem(NamedTuple):
    """A value that pydantic refused. As text, it is the sentence for a keyword argument."""

    place: tuple[str, ...]  # the field, and then the keys within it; empty for the whole input
    value: object
    reason: str
    cause: Exception | None  # what a validator raised

    def __str__(self) -> str:
        return f"{self.place[0]}={self.value!r} is not valid. {self.reason}."


def first_problem(error: ValidationError) -> Problem:
    """Only the first, since the others often follow from it."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    return Problem(tuple(map(str, first["loc"])), first["input"], first["msg"], cause)
