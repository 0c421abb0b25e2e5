"""Text in figures: users' names cut to fit, numbers, and the names and units of axes."""

from unicodedata import east_asian_width

import numpy as np

from decursus.cohort import Layout

UNSTATED = "as recorded"  # in place of a unit that nobody gave


def plain(text: object, room: float = 200) -> str:
    """Users' text, on one line of `room` letters, which Matplotlib must not read as mathematics."""
    line = "".join(each if each.isprintable() else " " for each in str(text))
    sizes = widths(line)
    if sizes.sum() > room:
        head, tail = (int(sum(x.cumsum() <= room / 2 - 0.8)) for x in (sizes, sizes[::-1]))
        line = f"{line[:head]}…{line[len(line) - tail :]}"
    return line.replace("$", r"\$")


def widths(text: str) -> np.ndarray:
    """In usual letters. It is rough, since a browser draws the text in its own font."""

    def width(letter: str) -> float:
        if letter in "MWmw@%…" or east_asian_width(letter) in "WF":
            return 1.6
        return 1.15 if letter.isupper() else 0.65 if letter in "fijlrt .,:()" else 1

    return np.array([width(letter) for letter in text])


def shortened(text: str, room: float) -> str:
    """A long name gives way to the unit after it."""
    name, bracket, unit = text.rpartition(" (")
    unit = plain(bracket + unit, room - 6)
    return plain(name, room - widths(unit).sum()) + unit if bracket else plain(text, room)


def tick(value: float) -> str:
    """A number in few letters, since a common factor or offset would run into the title."""
    text = f"{value:.8g}"
    if value and not 1e-3 <= abs(value) < 1e6:
        digits, power = f"{value:.5e}".split("e")
        text = f"{float(digits):g}e{int(power)}"
    return text.replace("-", "−")


def time_label(layout: Layout) -> str:
    """The name and unit of the table's own time axis."""
    if layout.kind == "numbers" and not layout.time_unit:
        return f"{layout.time} ({UNSTATED})"
    if layout.origin == "birth":
        return f"age ({layout.unit})"
    return f"{'time since entry' if layout.kind == 'dates' else layout.time} ({layout.unit})"


def marker_label(layout: Layout, name: str) -> str:
    """A marker with its unit: the stated one, one in its name, or else a score's range."""
    if name in layout.units:
        return f"{name} ({layout.units[name]})"
    if name.endswith((")", "]")):
        return name
    low, high = layout.bounds.get(name, (None, None))
    return f"{name} ({UNSTATED if low is None or high is None else f'{tick(low)} to {tick(high)}'})"


def since_label(layout: Layout) -> str:
    """The name and unit of the realigned axis."""
    return f"time since onset ({layout.unit})"
