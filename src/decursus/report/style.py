"""The colours and lines that figures share."""

from typing import Any

type Style = dict[str, Any]  # Matplotlib's keywords for a line

BLUE, GREY, ORANGE, RED, INK = "#1f5f9e", "#8a8f98", "#d9731a", "#b3261e", "#2b333b"
PALE, MID = "#e1ebf5", "#a6c3e0"  # the blue of a wide band, and of a narrow one
GROUPS = (BLUE, ORANGE, "#2a8c5a", "#9a4ea3", RED, GREY)  # more groups would hide one another
SMALL = 8.5  # points
