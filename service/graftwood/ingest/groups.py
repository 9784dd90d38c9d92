"""Putting rows in groups by a column's values: to break a report down, or to keep them together."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.labelled import LabelledRows, column_named
from graftwood.ingest.names import match_names
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import as_text, plain_numbers, unnamed
from graftwood.ingest.types.rules import in_order
from graftwood.trees.evaluation.proof import Grouping
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.times import format_duration, format_time
from graftwood.trees.table import Floats, Ints, group_ids_of

MOST_COLUMNS, MOST_GROUPS = 10, 50
MOST_UNBANDED, BANDS = 12, 5
MISSING, OTHERS = "(missing)", "(all others)"
SPELLINGS: dict[str, Callable[[float], str]] = {
    "numeric": format_number,
    "date": format_date,
    "time": format_time,
    "duration": format_duration,
}


def parse_groups(given: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """Check a request's `groups`, and spell them as the dataset does."""
    names = list(dict.fromkeys(given))
    if len(names) > MOST_COLUMNS:
        detail = f"`groups` takes at most {MOST_COLUMNS} columns, not {len(names):,}."
        raise InputError("invalid_option", detail)
    return list(dict.fromkeys(column_named("groups", name, columns).name for name in names))


def kept_together(labelled: LabelledRows, data: TypedFrame, name: str) -> LabelledRows:
    """The cases with their `group_ids` from the named column, if the data has it."""
    if (own := match_names(data.frame.columns, [name]).get(name)) is None:
        return labelled
    text = as_text(unnamed(data.frame.get_column(own))).gather(labelled.rows)
    values = text.drop_nulls().unique().sort()
    codes = (text.rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
    ids = group_ids_of(values.to_list(), codes)
    return replace(labelled, table=replace(labelled.table, group_ids=ids))


def groupings(data: TypedFrame, names: Sequence[str], rows: Ints) -> dict[str, Grouping]:
    """The groups of these rows, for each of the named columns that the data has."""
    columns = {column.name: column for column in data.columns}
    matches = match_names(columns, names)
    return {
        name: _grouping(unnamed(data.frame.get_column(own)).gather(rows), columns[own].type)
        for name in names
        if (own := matches.get(name)) is not None
    }


def _grouping(cells: pl.Series, kind: str) -> Grouping:
    if kind == "ignored":  # text, which may all be numbers
        numbers = plain_numbers(as_text(cells))
        if numbers.null_count() == cells.null_count():
            cells, kind = numbers, "numeric"
    if kind in SPELLINGS:
        names, codes = _bands(cells.to_physical().cast(pl.Float64).to_numpy(), SPELLINGS[kind])
    else:
        names, codes = _values(as_text(cells))
    if cells.null_count():
        codes = np.where(cells.is_null().to_numpy(), len(names), codes)
        names.append(MISSING)
    return Grouping(tuple(names), codes.astype(np.int32))


def _bands(cells: Floats, spell: Callable[[float], str]) -> tuple[list[str], Ints]:
    """A group for each value if they are few, or else bands of about equal size."""
    known = cells[~np.isnan(cells)]
    values = np.unique(known)
    starts = np.arange(len(values))
    if len(values) > MOST_UNBANDED:
        cuts = np.quantile(known, np.arange(1, BANDS) / BANDS, method="lower")
        # A band ends at its cut, so that a commonest lowest value, such as 0, stands alone.
        after = np.minimum(np.searchsorted(values, cuts) + 1, len(values) - 1)
        starts = np.unique([0, *after])
    names = []
    for first, end in pairwise([*starts, len(values)]):
        low, high = spell(float(values[first])), spell(float(values[end - 1]))
        names.append(low if end == first + 1 else f"{low} to {high}")
    return names, np.searchsorted(values[starts], cells, side="right") - 1


def _values(cells: pl.Series) -> tuple[list[str], Ints]:
    """A group for each value. Beyond the limit, the rarest share one."""
    counts = dict(cells.drop_nulls().value_counts().iter_rows())
    is_over = len(counts) > MOST_GROUPS
    commonest = sorted(counts, key=lambda value: (-counts[value], value))
    names = list(in_order(commonest[: MOST_GROUPS - 1] if is_over else commonest))
    codes = cells.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32)
    return [*names, OTHERS] if is_over else names, codes.fill_null(len(names)).to_numpy()
