"""JSON rows to a tree's cells, without Polars: this runs for every prediction."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from graftwood.errors import InputError
from graftwood.ingest.values import Categories, bad_cell, rule_for
from graftwood.ingest.wording import counted, shown, suggestion
from graftwood.trees.table import Feature

_NAMED_IN_WARNINGS = 10


class Rows(NamedTuple):
    """`cells` has an entry for each row; `errors` holds the failed ones' causes, by index.

    A failed row's cells are all missing, so that the whole batch can be predicted at once.
    """

    cells: list[list[float]]
    errors: dict[int, InputError]
    warnings: list[str]


class RowReader:
    """Made once for a version, and safe to share between threads."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._names = [feature.name for feature in features]
        self._blank: dict[str, Any] = dict.fromkeys(self._names)
        self._rules = [rule_for(feature) for feature in features]
        self._numeric = [i for i, feature in enumerate(features) if feature.type == "numeric"]
        self._lookups = [
            (i, rule.exact if isinstance(rule, Categories) else {})
            for i, rule in enumerate(self._rules)
            if features[i].type != "numeric"
        ]
        # A client sends the same extra names every time, and finding the nearest is slow.
        names = self._names
        self._suggestion = lru_cache(256)(lambda name: suggestion(name, names))

    def read(self, rows: Sequence[Any], strict: bool = False, on_error: str = "fail") -> Rows:
        """Raises the first bad row's InputError, unless `on_error` is "row"."""
        cells: list[list[float]] = []
        errors: dict[int, InputError] = {}
        unknown: dict[str, None] = {}
        for index, row in enumerate(rows):
            try:
                cells.append(self._read_row(row, index + 1, strict, unknown))
            except InputError as error:
                if on_error != "row":
                    raise
                errors[index] = error
                cells.append([math.nan] * len(self._names))
        return Rows(cells, errors, self._warnings(list(unknown)) if unknown else [])

    def read_columns(
        self, columns: Mapping[str, Sequence[Any]], strict: bool = False, on_error: str = "fail"
    ) -> Rows:
        """The same for a list of values under each name."""
        first = next(iter(columns), "")
        for name, values in columns.items():
            if not isinstance(values, list | tuple):
                raise InputError("invalid_row", f"Column {shown(name)} must be a list of values.")
            if len(values) != len(columns[first]):
                raise InputError(
                    "invalid_row",
                    f"Column {shown(name)} has {counted(len(values), 'value')}, "
                    f"but {shown(first)} has {len(columns[first]):,}.",
                )
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return self.read(rows, strict, on_error)

    def _read_row(
        self, row: Any, number: int, strict: bool, unknown: dict[str, None]
    ) -> list[float]:
        if not isinstance(row, dict):
            raise InputError("invalid_row", f"Row {number} must be an object of names and values.")
        # One merge puts the features in order, fills in absent ones and leaves unknown names last.
        merged = self._blank | row
        cells = list(merged.values())
        width = len(self._names)
        if len(cells) > width or strict or not row:
            extra = list(merged)[width:]
            self._check_names(row, extra, number, strict)
            unknown.update(dict.fromkeys(extra))
            del cells[width:]
        try:
            for i in self._numeric:
                value = cells[i]
                if type(value) is float:
                    if value - value == 0.0:  # false for an infinity or NaN
                        continue
                elif type(value) is int and value.bit_length() < 64:
                    cells[i] = value + 0.0
                    continue
                cells[i] = self._rules[i](value)
            for i, lookup in self._lookups:
                value = cells[i]
                if type(value) is str and value in lookup:
                    cells[i] = lookup[value]
                else:
                    cells[i] = self._rules[i](value)
        except ValueError as reason:
            raise bad_cell(f"Row {number}", self._names[i], value, reason) from None
        return cells

    def _check_names(
        self, row: dict[str, Any], extra: list[str], number: int, strict: bool
    ) -> None:
        if len(extra) == len(row) and self._names:
            expected = ", ".join(map(shown, self._names[:_NAMED_IN_WARNINGS]))
            more = ", …" if len(self._names) > _NAMED_IN_WARNINGS else "."
            raise InputError(
                "no_features", f"Row {number} names none of the features: {expected}{more}"
            )
        if strict and extra:
            raise InputError("unknown_feature", f"Row {number}: {self._unknown(extra[0], '')}")
        if strict and len(row) < len(self._names):
            absent = next(name for name in self._names if name not in row)
            raise InputError(
                "absent_feature",
                f"Row {number} lacks the feature {shown(absent)}. Send null if it is not known.",
            )

    def _unknown(self, name: str, outcome: str) -> str:
        return f"{shown(name)} is not a feature{outcome}.{self._suggestion(name[:200])}"

    def _warnings(self, unknown: list[str]) -> list[str]:
        warnings = [self._unknown(n, " and was ignored") for n in unknown[:_NAMED_IN_WARNINGS]]
        if rest := len(unknown) - len(warnings):
            warnings.append(f"Also ignored: {counted(rest, 'other unknown name')}.")
        return warnings
