"""Taking the ids out of what a request sent, so that no version calls their column unknown."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.requests.batches import SentColumns
from graftwood.ingest.requests.hiding import columns_without
from graftwood.ingest.requests.names import folded
from graftwood.ingest.wording import counted, shown
from graftwood.registry.log.ids import id_text
from graftwood.serving.lineup import Lineup


def take_row_ids(lineup: Lineup, id_column: str, rows: list[Any]) -> list[str | None]:
    """Each row's id. Unless it is also a feature, it is removed from the row."""
    ids: list[str | None] = []
    is_feature = _is_feature(lineup, id_column)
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
    lineup: Lineup, id_column: str, columns: SentColumns
) -> tuple[list[str | None], SentColumns]:
    """Each row's id, and the columns without theirs unless it is also a feature."""
    if (name := id_name(columns.names, id_column)) is None:
        return [None] * columns.height, columns
    cells = (columns.value(name, row) for row in range(columns.height))
    ids = _read_ids(name, cells, lambda row: f"Row {row + 1}")
    return ids, columns if _is_feature(lineup, name) else columns_without(columns, name.__eq__)


def grid_ids(grid: Grid, id_column: str | None) -> list[str | None]:
    """The id of each row of a file, whatever type its dataset gave the column."""
    import polars as pl  # It is slow to import, and JSON has no need of it.

    from graftwood.ingest.types.convert import as_text, unnamed

    columns = {column.name: column for column in grid.columns}
    if id_column is None or (name := id_name(columns, id_column)) is None:
        return [None] * len(grid.columns[0])
    column = unnamed(columns[name])
    cells = as_text(column) if column.dtype == pl.Datetime else column
    return _read_ids(name, cells.to_list(), grid.place)


def id_name(names: Iterable[str], id_column: str) -> str | None:
    """The name that means the id column: itself, or the only one that is like it."""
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


def _is_feature(lineup: Lineup, name: str) -> bool:
    if lineup.main.answerer.reader.knows(name):
        return True
    return lineup.canary is not None and lineup.canary.answerer.reader.knows(name)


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
