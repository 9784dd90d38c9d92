"""Converting a request of many rows to a tree's cells, a column at a time.

A column's conversion only marks the cells that it cannot read. `RowReader` then reads those rows
again, so an error is the same whatever form the rows came in.
"""

import contextlib
import copy
import math
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.requests.rows import UNREAD, Failure, RowReader, sent_in
from graftwood.ingest.types.rules import Rule, doubts
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.table import Feature, Floats, Ints
from graftwood.trees.wording import counted, shown

BAD = math.inf
"""Marks a cell that its rule refuses. No good cell is infinite."""


class SentColumns(Protocol):
    """A request's columns, whatever its format: their names, values and any warnings."""

    names: Sequence[str]
    height: int
    warnings: Sequence[str]

    def own_rules(self, features: Mapping[str, Feature]) -> Mapping[str, Rule]:
        """Rules for the columns whose text is parsed unlike JSON's. Keys are column names."""

    def texts(self, name: str) -> Iterable[object]:
        """The values to check for text that the training file would have parsed differently."""

    def cells(self, name: str, rule: Rule) -> Floats:
        """float64 (height,), infinite wherever the rule refuses a value."""

    def value(self, name: str, index: int) -> Any:
        """A value as JSON would hold it, or None if there is no such column."""


RequestRows = list[Any] | SentColumns
"""What a request sent: rows, or columns."""


class Batch(NamedTuple):
    """A request's rows as a tree's cells, with the errors of the rows that failed, by index.

    `cells` is float64 (features, rows) in C order. `value(name, row)` returns what was sent.
    """

    cells: Floats
    errors: dict[int, Failure]
    warnings: list[str]
    value: Callable[[str, int], Any]

    def take(self, rows: Ints) -> "Batch":
        """These rows alone, with no warnings."""
        failed, value = np.flatnonzero(np.isin(rows, list(self.errors))).tolist(), self.value
        errors = {at: self.errors[rows.item(at)] for at in failed}
        cells = self.cells.take(rows, 1)
        return Batch(cells, errors, [], lambda name, at: value(name, rows.item(at)))


class ListColumns:
    """Columns of JSON values."""

    warnings: Sequence[str] = ()

    def __init__(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self._columns, self.height = columns, 0
        self.names: Sequence[str] = list(columns)
        for name, values in columns.items():
            if not isinstance(values, list | tuple):
                raise InputError("invalid_row", f"Column {shown(name)} must be a list of values.")
            self.height = len(columns[self.names[0]])
            if len(values) != self.height:
                raise InputError(
                    "invalid_row",
                    f"Column {shown(name)} has {counted(len(values), 'value')}, "
                    f"but {shown(self.names[0])} has {self.height:,}.",
                )

    def own_rules(self, features: Mapping[str, Feature]) -> Mapping[str, Rule]:
        return {}

    def texts(self, name: str) -> Iterable[object]:
        return self._columns[name]

    def cells(self, name: str, rule: Rule) -> Floats:
        return list_cells(self._columns[name], rule)

    def value(self, name: str, index: int) -> Any:
        return self._columns[name][index] if name in self._columns else None


def check_distinct(names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError("duplicate_column", f"Two columns are called {shown(name)}.")


def read_given(reader: RowReader, given: RequestRows, strict: bool, on_error: str) -> Batch:
    if isinstance(given, list):
        return read_rows(reader, given, strict, on_error)
    return read_columns(reader, given, strict, on_error)


def read_columns(reader: RowReader, columns: SentColumns, strict: bool, on_error: str) -> Batch:
    cells = np.empty((len(reader.names), columns.height))
    if not columns.height:
        return Batch(cells, {}, list(columns.warnings), columns.value)
    given = reader.spellings(columns.names)
    features = {given[each.name]: each for each in reader.features if each.name in given}
    if rules := columns.own_rules(features):
        reader = reader.with_rules({features[name].name: rule for name, rule in rules.items()})

    def value(name: str, index: int) -> Any:
        return columns.value(given.get(name, name), index)

    try:
        warnings = reader.check_names(given, strict)
    except InputError:
        warnings, bad_rows = [], list(range(columns.height))
        read_again = []  # Every row fails on its names, whatever its values.
    else:
        for index, (name, rule) in enumerate(zip(reader.names, reader.rules, strict=True)):
            cells[index] = columns.cells(given[name], rule) if name in given else math.nan
        bad = np.isinf(cells)
        if reader.exposure_at is not None:
            bad[reader.exposure_at] |= cells[reader.exposure_at] < 0
        bad_rows = []
        if bad.any():
            is_tested = np.array([name not in reader.untested for name in reader.names])
            bad_rows = np.flatnonzero(bad[is_tested].any(axis=0)).tolist()
            cells[bad] = UNREAD
        read_again = [name for name in reader.names if name in given]
    errors = {}
    for index in bad_rows:
        row = dict.fromkeys(given) | {name: value(name, index) for name in read_again}
        try:
            cells[:, index] = reader.read_row(row, index + 1, strict, {})
        except InputError as error:
            if on_error != "row":
                raise
            errors[index], cells[:, index] = Failure(error.code, error.detail), math.nan
    for feature, rule in reader.doubtful:
        if feature.name in given:
            warnings += doubts(feature, rule, columns.texts(given[feature.name]))
    return Batch(cells, errors, [*columns.warnings, *warnings], value)


def read_rows(reader: RowReader, rows: Sequence[Any], strict: bool, on_error: str) -> Batch:
    if columns := _transposed(rows):
        return read_columns(reader, ListColumns(columns), strict, on_error)
    cells = np.empty((len(reader.names), len(rows)))
    _, errors, warnings = reader.read(rows, strict, on_error, into=cells)
    return Batch(cells, errors, warnings, partial(sent_in, rows))


def _transposed(rows: Sequence[Any]) -> dict[str, Sequence[Any]] | None:
    """None unless every row is an object with the same names, two or more."""
    if set(map(type, rows)) != {dict}:
        return None
    names = list(rows[0])
    if len(names) < 2 or set(map(len, rows)) != {len(names)}:
        return None
    try:
        # Row by row, in the order that they lie in memory.
        values = list(chain.from_iterable(map(itemgetter(*names), rows)))
    except KeyError:
        return None
    return {name: values[index :: len(names)] for index, name in enumerate(names)}


def list_cells(values: Sequence[Any], rule: Rule) -> Floats:
    """float64 (values,), infinite wherever the rule refuses a value."""
    if isinstance(rule, NumberRule):
        with contextlib.suppress(struct.error, OverflowError):
            cells = packed(values)
            # Packing takes false and true for 0 and 1, so only then are the types worth a look.
            if not ((cells == 0) | (cells == 1)).any() or bool not in set(map(type, values)):
                return without_tokens(cells, rule)
        if set(map(type, values)) <= {float, int, type(None)}:
            with contextlib.suppress(OverflowError):
                return without_tokens(np.array(values, np.float64), rule)
    elif isinstance(rule, CategoryRule):
        with contextlib.suppress(KeyError, TypeError):
            return packed(list(map(rule.exact.__getitem__, values)))
    # Only text is remembered: 1, 1.0 and true are one key, but not one value.
    known = {text: _cell(text, rule) for text in {v for v in values if type(v) is str}}
    return packed([known[v] if type(v) is str else _cell(v, rule) for v in values])


def without_tokens(cells: Floats, rule: NumberRule) -> Floats:
    """The numbers, with NaN for those that are missing tokens."""
    if not rule.missing_numbers:
        return cells
    return np.where(np.isin(cells, rule.missing_numbers), math.nan, cells)


def packed(numbers: Sequence[Any]) -> Floats:
    """The numbers as float64. This is several times faster than `np.array`, and refuses text."""
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))


def _cell(value: object, rule: Rule) -> float:
    try:
        return rule(value)
    except ValueError:
        return BAD


def rows_without(rows: list[Any], is_hidden: Callable[[str], bool]) -> list[Any]:
    """The rows without the hidden names, so that a version does not report them as unknown."""
    hidden = set(filter(is_hidden, set().union(*(row for row in rows if isinstance(row, dict)))))
    if not hidden:
        return rows
    return [
        {name: cell for name, cell in row.items() if name not in hidden}
        if isinstance(row, dict)
        else row
        for row in rows
    ]


def columns_without(columns: SentColumns, is_hidden: Callable[[str], bool]) -> SentColumns:
    """Like `rows_without`, for columns. It only shortens `names`, and copies no data."""
    rest = copy.copy(columns)
    rest.names = [name for name in columns.names if not is_hidden(name)]
    return rest
