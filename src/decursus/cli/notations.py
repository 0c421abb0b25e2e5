"""The small notations inside options. An `example` shows the right form in an error."""

import math
from typing import Any

from decursus.base.errors import InputError

Names = list[str] | None  # repeated, or separated by commas


def items(given: Names) -> list[str]:
    """The entries of an option that may be repeated or separated by commas."""
    return [item.strip() for each in given or [] for item in each.split(",") if item.strip()]


def pairs(given: Names, example: str) -> dict[str, str]:
    """Entries of the form NAME=VALUE."""
    found: dict[str, str] = {}
    for item in items(given):
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or not value or name in found:
            raise InputError(f"Cannot use {item!r}. Give each name once, as in {example}.")
        found[name] = value
    return found


def named_numbers(given: Names, example: str) -> dict[str, float]:
    """Entries of the form NAME=NUMBER."""
    return {name: number(text, example) for name, text in pairs(given, example).items()}


def number(text: str, example: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text!r} is not a number. Write it as in {example}.")
    return value


def bounds(given: Names, example: str) -> dict[str, tuple[float | None, ...]]:
    """Entries of the form MARKER=LOW:HIGH, in which a side may be empty."""
    found = {}
    for name, text in pairs(given, example).items():
        if len(sides := text.split(":")) != 2:
            raise InputError(f"Cannot use {text!r} as bounds. Write them as in {example}.")
        found[name] = tuple(number(side, example) if side.strip() else None for side in sides)
    return found


def limits(given: Names, example: str) -> dict[str, Any]:
    """Entries of the form CODE=LIMIT or MARKER:CODE=LIMIT."""
    found: dict[str, Any] = {}
    for key, limit in named_numbers(given, example).items():
        marker, _, code = key.rpartition(":")
        (found.setdefault(marker, {}) if marker else found)[code] = limit
    return found


def missing_codes(given: list[str]) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for item in given:
        name, _, code = item.rpartition("=")
        codes.setdefault(name or "*", []).append(code)
    return codes
