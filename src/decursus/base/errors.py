"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the remedy."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a hint."""
    names = {str(each).casefold(): str(each) for each in known}
    nearest = get_close_matches(str(name).casefold(), names, n=1)
    if nearest:
        return InputError(f"There is no {kind} {name!r}. Did you mean {names[nearest[0]]!r}?")
    listed = ", ".join(list(names.values())[:20]) + (", …" if len(names) > 20 else "")
    return InputError(f"There is no {kind} {name!r}. Choose from: {listed}.")
