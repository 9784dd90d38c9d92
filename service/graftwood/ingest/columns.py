"""A grid of text to typed columns: as the user asks, as the file declares, or else by the cells."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.convert import DATE, Place, by_rule, numbers, plain_numbers, unnamed
from graftwood.ingest.grid import Declaration, Grid
from graftwood.ingest.schema import Column, ColumnType, Dataset, Limits, ReadOptions
from graftwood.ingest.values import (
    CODE,
    MISSING_NUMBER,
    MISSING_TEXT,
    SPACES,
    in_order,
    to_date,
)
from graftwood.ingest.wording import counted, shown, suggestion

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9].*)?")
_WITH_COMMA = r"[0-9],[0-9]"
_DIGITS_AND_MARKS = r"^[+-]?[0-9.,]+$"
# Words are strays among this share of numbers, unless the numbers are as few as 2, 3, 4, "5more".
_NUMERIC_SHARE = 0.8
_FEW_NUMBERS = 7
_MANY_VALUES = 20
_SAMPLE_ROWS = 100


class _Typed(NamedTuple):
    type: ColumnType
    cells: pl.Series
    warning: str | None = None


def type_columns(grid: Grid, options: ReadOptions, limits: Limits) -> Dataset:
    _check_shape(grid, options)

    def describe(index: int) -> tuple[Column, _Typed]:
        text = grid.columns[index]
        declared = grid.declarations[index] if grid.declarations else None
        place = Place(text.name, grid.place)
        typed = _type_column(unnamed(text), options.types.get(text.name), declared, place)
        dtype = typed.cells.dtype
        values = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
        distinct = _count_distinct(typed.cells, limits.classes)
        return Column(text.name, typed.type, typed.cells.null_count(), values, distinct), typed

    # Polars works on a series with one thread, and releases the GIL.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        described = list(pool.map(describe, range(len(grid.columns))))
    frame = pl.DataFrame([typed.cells.alias(column.name) for column, typed in described])
    warnings = (*grid.warnings, *(typed.warning for _, typed in described if typed.warning))
    return Dataset(frame, tuple(column for column, _ in described), warnings, options)


def _check_shape(grid: Grid, options: ReadOptions) -> None:
    if not grid.columns or grid.columns[0].is_empty():
        raise InputError("empty_file", "The file has no rows of data.")
    positions: dict[str, int] = {}
    for position, text in enumerate(grid.columns, 1):
        if (first := positions.setdefault(text.name, position)) != position:
            raise InputError(
                "duplicate_column",
                f"Columns {first} and {position} are both called {shown(text.name)}.",
            )
    for name in options.types:
        if name not in positions:
            raise InputError(
                "unknown_column",
                f"`types`: the file has no column {shown(name)}.{suggestion(name, positions)}",
            )


def _type_column(
    text: pl.Series, asked: ColumnType | None, declared: Declaration | None, place: Place
) -> _Typed:
    kind = asked or (declared.type if declared else None)
    if kind is None:
        return _guess(text, place)
    if kind == "numeric":
        return _Typed(kind, numbers(text, place))
    if kind == "date":
        return _Typed(kind, _dates(text, place))
    text = text if declared else _tidy(text)
    if kind == "ignored":
        return _Typed(kind, text)
    if declared is None or declared.values is None:
        return _Typed(kind, _categories(text))
    cells = text.cast(pl.Enum(declared.values), strict=False)
    for index in (cells.is_null() & text.is_not_null()).arg_true().head(1):
        raise place.bad_cell(index, text[index], "is not among the declared values")
    return _Typed(kind, cells)


def _guess(text: pl.Series, place: Place) -> _Typed:
    name = shown(place.column)
    # The sample only picks which case is tried first; the whole column decides.
    if plain_numbers(text.head(_SAMPLE_ROWS)).count():
        parsed = plain_numbers(text)
        if parsed.null_count() == text.null_count() and _first_code(text) is None:
            return _Typed("numeric", parsed)
    distinct = text.unique().drop_nulls()
    if not _tidy(distinct).equals(distinct):
        text, distinct = _tidy(text), _tidy(distinct).unique().drop_nulls()
    if distinct.is_empty():
        return _Typed("ignored", text, f"Column {name} is empty and is ignored.")
    placeholders = distinct.filter(distinct.str.to_lowercase().is_in(MISSING_NUMBER))
    known = distinct.filter(~distinct.is_in(placeholders.to_list()))
    count = plain_numbers(known).count()
    code = _first_code(known)
    if len(known) and count == len(known) and code is None:
        return _Typed("numeric", plain_numbers(text), _read_as_missing(name, text, placeholders))
    if len(known) and all(map(_ISO_DATE.fullmatch, known)):
        return _Typed("date", _dates(text, place), _read_as_missing(name, text, placeholders))
    warning = None
    if code is not None and count == len(known):
        warning = f"Column {name} holds codes such as {shown(code)} and is read as categorical."
    elif known.str.contains(_WITH_COMMA).any() and known.str.contains(_DIGITS_AND_MARKS).all():
        warning = (
            f"Column {name} holds numbers with commas and is read as categorical. "
            "To split it by size, write them as 1234.5."
        )
    elif count and code is None:
        warning = _check_strays(text, placeholders, count, place)
    if warning is None and len(distinct) > max(_MANY_VALUES, text.count() / 2):
        warning = (
            f"Column {name} is text with {len(distinct):,} different values. "
            "If it is an identifier, list it in `ignore` when you train."
        )
    if warning is None and len(placeholders):
        warning = (
            f"Column {name} holds {shown(placeholders.min())}, which is kept as a value: "
            "in text, only a blank and ? are missing."
        )
    return _Typed("categorical", text.cast(pl.Enum(in_order(distinct))), warning)


def _check_strays(
    text: pl.Series, placeholders: pl.Series, distinct_numbers: int, place: Place
) -> str | None:
    """Refuses or warns of words in a column that is mostly numbers."""
    parsed = plain_numbers(text)
    words = (parsed.is_null() & ~text.is_in(placeholders.to_list())).arg_true()
    share = parsed.count() / (parsed.count() + len(words))
    if share < 0.5:
        return None
    index, word = words[0], text[words[0]]
    if share >= _NUMERIC_SHARE and distinct_numbers > _FEW_NUMBERS:
        advice = "Correct it, or set the column to categorical or ignored in `types`"
        reason = f"is not a number, though {parsed.count():,} other cells are. {advice}"
        raise place.bad_cell(index, word, reason)
    reason = "is not a number, so the column is read as categorical"
    return place.bad_cell(index, word, reason).detail


def _read_as_missing(name: str, text: pl.Series, placeholders: pl.Series) -> str | None:
    if placeholders.is_empty():
        return None
    cells = counted(int(text.is_in(placeholders.to_list()).sum()), "cell")
    return f"Column {name}: {cells} such as {shown(placeholders.min())} read as missing."


def _first_code(text: pl.Series) -> str | None:
    """The least cell like `007`, whose zeros would be lost in a number."""
    # Comparing is far cheaper than matching, and leaves only cells that start with 00 to 09.
    suspects = text.filter((text < "0:") & ((text >= "00") | (text < "+")))
    suspects = suspects.str.strip_chars(SPACES)
    codes = suspects.filter(suspects.str.contains(CODE))
    return str(codes.min()) if len(codes) else None


def _tidy(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars(SPACES)
    missing = text.is_in(MISSING_TEXT).fill_null(False)
    return text.set(missing, None) if missing.any() else text


def _categories(text: pl.Series) -> pl.Series:
    return text.cast(pl.Enum(in_order(text.drop_nulls().unique())))


def _dates(text: pl.Series, place: Place) -> pl.Series:
    return by_rule(text, to_date, place).cast(pl.Int64).cast(DATE)


def _count_distinct(cells: pl.Series, enough: int) -> int:
    known = cells.drop_nulls()
    early = known.head(2 * enough).n_unique()
    return early if early > enough else known.n_unique()
