"""A row's id: what counts as one, and finding it in a request or a file.

Predictions, outcomes and lookups share the one rule, so they agree. The id column is removed before
predicting, so that no version reports it as an unknown feature.
"""

import math
import re
from collections.abc import Callable, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any
from uuid import UUID

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import folded
from graftwood.ingest.requests.batches import SentColumns, columns_without
from graftwood.trees.reading.record import MISSING_TEXT
from graftwood.trees.wording import counted, shown

if TYPE_CHECKING:
    import polars as pl

    from graftwood.serving.routing import RoutingPlan

MAX_ID = 200
EXACT_BELOW = 2**53
"""From here on, one float stands for several whole numbers."""
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]{0,15})\.0")
"""How pandas and its like write a whole number in a column that has a gap."""
PLAIN_ID = r"^[!-~]*[!->@-~]$"
"""Printable ASCII with no space, and no `?` at its end."""


def id_text(cell: object) -> str | None:
    """A cell as an id, or None if missing. 7, 7.0 and "7.0" are one id, and "007" is another.

    Raises InputError if it cannot be an id. The caller adds the place.
    """
    text = cell.strip() if isinstance(cell, str) else _written(cell)
    if len(text) > MAX_ID:
        raise _refusal(f"An id may have at most {MAX_ID} characters, and this has {len(text):,}.")
    if not text.isprintable() and UNSTORABLE.search(text):
        raise _refusal("An id cannot hold a NUL character or half of a surrogate pair.")
    if text.endswith(".0") and WHOLE_FLOAT.fullmatch(text) and abs(float(text)) < EXACT_BELOW:
        return text.removesuffix(".0")
    return None if text in MISSING_TEXT else text


def _written(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, int | Integral | UUID):
        return str(cell)
    if isinstance(cell, float):
        return _written_float(float(cell))
    if isinstance(cell, Decimal) and cell.is_finite():
        return str(int(cell)) if cell == int(cell) else f"{cell:f}".rstrip("0")
    if isinstance(cell, datetime) and cell.timetz() == time():
        return cell.date().isoformat()
    if isinstance(cell, date | time):
        return cell.isoformat()
    raise _refusal("An id must be text or a number.")


def _written_float(number: float) -> str:
    if math.isnan(number):
        return ""
    if abs(number) >= EXACT_BELOW:
        raise _refusal(f"The id {number!r} is too large to be exact as a number. Send it as text.")
    return str(int(number)) if number.is_integer() else repr(number)


def _refusal(detail: str) -> InputError:
    return InputError("invalid_id", detail)


def checked_id(given: object) -> str:
    """An id that someone asks about, as the log stores it."""
    if (text := id_text(given)) is None:
        raise InputError("invalid_id", "The id is empty.")
    return text


def take_row_ids(plan: "RoutingPlan", id_column: str, rows: list[Any]) -> list[str | None]:
    """Each row's id. Unless it is also a feature, it is removed from the row."""
    ids: list[str | None] = []
    is_feature = _is_feature(plan, id_column)
    for row in rows:
        if (
            not isinstance(row, dict)
            or (name := id_column if id_column in row else id_name(row, id_column)) is None
        ):
            ids.append(None)
        else:
            cell = row[name] if is_feature else row.pop(name)
            try:
                ids.append(id_text(cell))
            except InputError as error:
                raise _bad_id(f"Row {len(ids) + 1}", name, error) from None
    return ids


def take_column_ids(
    plan: "RoutingPlan", id_column: str, columns: SentColumns
) -> tuple[list[str | None], SentColumns]:
    """Each row's id, and the columns without theirs unless it is also a feature."""
    if (name := id_name(columns.names, id_column)) is None:
        return [None] * columns.height, columns
    cells = (columns.value(name, row) for row in range(columns.height))
    ids = _read_ids(name, cells, lambda row: f"Row {row + 1}")
    return ids, columns if _is_feature(plan, name) else columns_without(columns, name.__eq__)


def grid_ids(grid: Grid, id_column: str | None) -> "pl.Series":
    """The id of each row of a file, as text or null, whatever type its dataset gave the column."""
    import polars as pl  # It is slow to import, and JSON has no need of it.

    from graftwood.ingest.types.convert import as_text, unnamed

    columns = {column.name: column for column in grid.columns}
    if id_column is None or (name := id_name(columns, id_column)) is None:
        return pl.Series(dtype=pl.String).clear(len(grid.columns[0]))
    cells = unnamed(columns[name])
    if cells.dtype == pl.Datetime or cells.dtype.is_integer():
        cells = as_text(cells)
    if cells.dtype != pl.String:
        return pl.Series(_read_ids(name, cells.to_list(), grid.place), dtype=pl.String)
    # Most ids are ones that `id_text` would leave as they are.
    is_plain = cells.str.contains(PLAIN_ID) & (cells.str.len_bytes() <= MAX_ID)
    others = (~is_plain | cells.str.ends_with(".0")).arg_true()
    read = _read_ids(name, cells.gather(others).to_list(), lambda at: grid.place(others[at]))
    return cells.clone().scatter(others, pl.Series(read, dtype=pl.String)) if read else cells


def id_name(names: Iterable[str], id_column: str) -> str | None:
    """Find the id column among `names`: an exact match, or else the only loose match."""
    key = folded(id_column)
    alike = [name for name in names if folded(name) == key]
    if id_column in alike:
        return id_column
    return alike[0] if len(alike) == 1 else None


@lru_cache(256)  # A caller that sends no id does so every time.
def no_id_warning(rows: int, id_column: str) -> str:
    return (
        f"{counted(rows, 'row')} had no {shown(id_column)}, the log's id column. "
        "An entry with no id cannot be looked up or given an outcome."
    )


def _is_feature(plan: "RoutingPlan", name: str) -> bool:
    if plan.main.answerer.reader.knows(name):
        return True
    return plan.canary is not None and plan.canary.answerer.reader.knows(name)


def _read_ids(name: str, cells: Iterable[Any], place: Callable[[int], str]) -> list[str | None]:
    ids: list[str | None] = []
    for cell in cells:
        try:
            ids.append(id_text(cell))
        except InputError as error:
            raise _bad_id(place(len(ids)), name, error) from None
    return ids


def _bad_id(place: str, name: str, error: InputError) -> InputError:
    return InputError(error.code, f"{place}, column {shown(name)}: {error.detail}")
