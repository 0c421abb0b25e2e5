"""The sizes beyond which a table is refused, before it has filled the memory."""

from decursus.base.errors import InputError

MAX_MARKERS = 500
MAX_ROWS = 10_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000
MAX_BYTES = 2**30
HEADER_WITHIN = 50  # rows


def check_size(rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"The table has {count:,} {what}, and the limit is {limit:,}. Keep only the "
                "subjects and columns that you need."
            )


def check_bytes(path: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB. Save only the columns you need.")
