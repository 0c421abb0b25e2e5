"""What the parts of a brain report call things, and how they keep subjects unnamed."""

from collections.abc import Iterable

import pandas as pd

from decursus.imaging.runtime.results import Record

FIRST_ROW = 2  # of a table, as a spreadsheet counts
MEASURES = {"tensor": "tensors", "det": "the determinant"}


def per_time(record: Record) -> str:
    unit = record["time_unit"]
    return "% per unit of time" if unit.startswith("units") else f"% a {unit.removesuffix('s')}"


def shown(table: pd.DataFrame, measures: Iterable[str], ids: bool) -> pd.DataFrame:
    """Without `ids`, only the measures, and where the file has them."""
    rows = pd.DataFrame({"row": table.index + FIRST_ROW}, table.index)
    return table if ids else rows.join(table[list(measures)])
