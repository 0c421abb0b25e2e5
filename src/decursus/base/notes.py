"""Notes for the user, each of which can also be told without saying who it is about."""

import logging
from collections.abc import Iterable
from string.templatelib import Interpolation, Template, convert
from typing import Self

WITHHELD = "A note is withheld, since it may name subjects."


class Note(str):
    """A string, with an `anonymous` wording that is built without its private parts.

    In `Note(t"...")` each interpolated value is private, and reads "…" in that wording, unless it
    is a count (`{rows:,}`), is marked (`{column!r:public}`), or is a note, which brings its own.
    """

    anonymous: str

    def __new__(cls, wording: Template) -> Self:
        if not isinstance(wording, Template):
            raise TypeError("A note is made from a t-string, whose values it can tell apart.")
        parts = [(part, part) if isinstance(part, str) else _spell(part) for part in wording]
        return cls.private("".join(x for x, _ in parts), instead="".join(x for _, x in parts))

    @classmethod
    def private(cls, text: str, *, instead: str) -> Self:
        """Text that may identify someone, and what stands in for it."""
        note = str.__new__(cls, text)
        note.anonymous = instead
        return note

    def __reduce__(self) -> tuple:
        return str.__new__, (type(self), str(self)), vars(self)


def anonymous(note: str) -> str:
    """What may be shared of a note. Nothing is known about a plain string, so none of it."""
    return note.anonymous if isinstance(note, Note) else WITHHELD


def _spell(part: Interpolation) -> tuple[str, str]:
    value, style = convert(part.value, part.conversion), part.format_spec
    text = format(value, style.removesuffix("public"))
    if isinstance(value, Note):
        return text, value.anonymous
    return text, text if style in (",", "public") else "…"


def announce(notes: Iterable[str]) -> None:
    """Show notes to those who never print a cohort. The log goes to stderr unless configured."""
    for note in notes:
        logging.getLogger("decursus").warning("Note: %s", note)
