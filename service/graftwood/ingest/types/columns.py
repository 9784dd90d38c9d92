"""Turning a grid of cells into typed columns.

A column's type is the one that the user asks for, or else that the file declares, or else a guess.
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Declaration, Grid
from graftwood.ingest.names import suggestion
from graftwood.ingest.options import ColumnType, Limits, ReadOptions
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.attempt import StraysError, TypedColumn
from graftwood.ingest.types.convert import DATE, Place, as_text, blanked, by_rule, numbers, unnamed
from graftwood.ingest.types.guess import Guesser, categories
from graftwood.ingest.types.numbers import file_mark
from graftwood.ingest.types.order import in_given_order
from graftwood.ingest.types.rules import ORDERED_RULES
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.wording import shown

_NULLS = ("NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N")


def type_columns(grid: Grid, options: ReadOptions, limits: Limits) -> TypedFrame:
    _check_shape(grid, options)
    mark = None if grid.declarations else file_mark(grid.columns)

    def describe(index: int, options: ReadOptions = options) -> tuple[Column, TypedColumn]:
        typed = _type_or_ignore(grid, index, options, mark)
        dtype = typed.cells.dtype
        values = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
        distinct = _count_distinct(typed.cells, limits.classes)
        name, missing = grid.columns[index].name, typed.cells.null_count()
        flags = {"ordered": typed.ordered, "repeated_id": typed.repeated_id}
        return Column(name, typed.type, missing, values, distinct, typed.reading, **flags), typed

    # Polars works on a series with one thread, and releases the GIL.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        futures = [pool.submit(describe, index) for index in range(len(grid.columns))]
    if strays := [fault for each in futures if isinstance(fault := each.exception(), StraysError)]:
        raise StraysError.together(strays)
    described = [future.result() for future in futures]
    nulls = () if grid.declarations else _null_tokens(described)
    with_nulls = replace(options, missing=[*options.missing, *nulls])
    for index, (column, _) in enumerate(described):
        if found := [token for token in nulls if token in column.values]:
            described[index] = describe(index, with_nulls)
            described[index][1].notes.append(f"{shown(found[0])} is read as missing")
    frame = pl.DataFrame([typed.cells.alias(column.name) for column, typed in described])
    notes = [f"Column {shown(c.name)}: {note}." for c, typed in described for note in typed.notes]
    columns = _with_file_reading([column for column, _ in described], with_nulls)
    options = _with_guesses(options, [typed for _, typed in described])
    return TypedFrame(frame, columns, (*grid.warnings, *notes), options)


def _type_or_ignore(grid: Grid, index: int, options: ReadOptions, mark: str | None) -> TypedColumn:
    try:
        return _type_column(grid, index, options, mark)
    except InputError as error:
        if options.unreadable != "ignore":
            raise
        note = f"it cannot be given a type, and is ignored. {error.detail.removesuffix('.')}"
        return TypedColumn("ignored", as_text(unnamed(grid.columns[index])), [note])


def _type_column(grid: Grid, index: int, options: ReadOptions, mark: str | None) -> TypedColumn:
    cells, name = unnamed(grid.columns[index]), grid.columns[index].name
    place, order = Place(name, grid.place), _order(grid, index, options)
    asked = options.type_of(name) if order is None else "categorical"
    if grid.declarations:
        typed = _as_declared(cells, asked, grid.declarations[index], options, place)
    else:
        is_nameless = name == "column_1" and options.header != "none"
        guesser = Guesser(
            options,
            mark,
            place,
            may_ignore=len(grid.columns) > 2,
            name="" if is_nameless else name,
            are_fractions=name in grid.percents,
            day_offset=grid.day_offset,
        )
        typed = guesser.read(cells, asked)
    return typed if order is None else in_given_order(typed, order, place, options.unreadable)


def _order(grid: Grid, index: int, options: ReadOptions) -> Sequence[str] | None:
    """An ordered column's values, if the user or the file lists them. None if it is not ordered."""
    name = grid.columns[index].name
    asked = options.types.get(name, "ordered" if name in grid.ordered else None)
    if asked != "ordered":
        return asked if isinstance(asked, list) else None
    declared = grid.declarations[index].values if grid.declarations else grid.orders.get(name)
    return [value for value in declared or () if value not in options.tokens]


def _null_tokens(described: list[tuple[Column, TypedColumn]]) -> list[str]:
    """The words, such as NA, that mean missing in this file's categorical columns.

    A word counts if the numeric or date columns use it too, since R writes NA in every column and a
    database NULL. But among codes such as DE, NA is Namibia.
    """
    used = {"\\N"}.union(*(typed.tokens for _, typed in described))
    tokens = []
    for token in filter(used.__contains__, _NULLS):
        having = [column.values for column, _ in described if token in column.values]
        are_codes = token == "NA" and any(
            len(values) > 1 and all(re.fullmatch("[A-Z]{2}", value) for value in values)
            for values in having
        )
        if having and not are_codes:
            tokens.append(token)
    return tokens


def _with_file_reading(columns: list[Column], options: ReadOptions) -> tuple[Column, ...]:
    """Record the file's missing tokens and separator in each column, unless all is plain."""
    if not options.tokens and all(column.reading == PLAIN for column in columns):
        return tuple(columns)
    return tuple(
        replace(c, reading=c.reading._replace(missing=options.tokens, separator=options.separator))
        for c in columns
    )


def _with_guesses(options: ReadOptions, columns: list[TypedColumn]) -> ReadOptions:
    """Fill in the decimal mark and the date order, where one suits every column."""
    marks: set[Any] = {typed.decimal for typed in columns if typed.decimal}
    orders: set[Any] = {typed.date_order for typed in columns if typed.date_order}
    if marks == {","}:
        plain = (t.cells for t in columns if t.type == "numeric" and t.decimal is None)
        if any((cells != cells.floor()).any() for cells in plain):
            marks.add(".")
    return replace(
        options,
        decimal=options.decimal or (marks.pop() if len(marks) == 1 else None),
        date_order=options.date_order or (orders.pop() if len(orders) == 1 else None),
    )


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


def _as_declared(
    text: pl.Series,
    asked: ColumnType | None,
    declared: Declaration,
    options: ReadOptions,
    place: Place,
) -> TypedColumn:
    kind, text = asked or declared.type, blanked(text, options.tokens)
    if kind == "numeric":
        return TypedColumn(kind, numbers(text, place, NumberRule(Reading(options.tokens))))
    if kind == "date":
        return TypedColumn(kind, by_rule(text, DateRule(), place).cast(pl.Int64).cast(DATE))
    if kind in ("time", "duration"):
        return TypedColumn(kind, by_rule(text, ORDERED_RULES[kind](PLAIN), place))
    if kind == "ignored":
        return TypedColumn(kind, text)
    if declared.values is None:
        return TypedColumn(kind, categories(text, merge=False)[0])
    cells = text.cast(pl.Enum(declared.values), strict=False)
    for index in (cells.is_null() & text.is_not_null()).arg_true().head(1):
        raise place.bad_cell(index, text[index], "is not among the declared values")
    return TypedColumn(kind, cells)


def _count_distinct(cells: pl.Series, enough: int) -> int:
    known = cells.drop_nulls()
    early = known.head(2 * enough).n_unique()
    return early if early > enough else known.n_unique()
