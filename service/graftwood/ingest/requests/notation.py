"""Choosing how to parse numbers and dates in a CSV body or a file that is sent to a model.

A table that is written like the training file is parsed as that was. Any other is parsed by what
its own cells show and, where they show nothing, as text in a JSON request would be.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import polars as pl

from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.convert import unnamed
from graftwood.ingest.types.dates import may_start_with_year, own_order
from graftwood.ingest.types.numbers import bare_numbers, file_mark, likely_mark, own_mark
from graftwood.ingest.types.rules import Rule, rule_for
from graftwood.trees.reading.dates import EITHER_ORDER, DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import MISSING_WORDS, SPACES, Reading
from graftwood.trees.table import Feature


class _UnsureOfYear(DateRule):
    """A date rule that will not guess at 22/01/28, in a column that may put the year first."""

    def __call__(self, value: object) -> float:
        if isinstance(value, str) and re.match(EITHER_ORDER, value.strip(SPACES)):
            fault = "may start with the year. Write it as in 2024-03-31, or set `date_order`"
            return self.reading.unreadable_text(fault)
        return super().__call__(value)


class Notation:
    """Chooses the parsing rule for each column of a table. `features` are by column name."""

    def __init__(self, grid: Grid, options: ReadOptions, features: Mapping[str, Feature]) -> None:
        self._grid, self._options, self._features = grid, options, features
        self._columns = {column.name: column for column in grid.columns}
        self._trained = [feature.reading for feature in features.values()]

    def rule(self, name: str) -> Rule:
        """The rule for a column of text whose feature is a number, date, time or duration."""
        feature, text = self._features[name], unnamed(self._columns[name]).str.strip_chars(SPACES)
        text = text.filter(~text.is_in(feature.reading.missing))
        if text.str.to_lowercase().is_in(MISSING_WORDS).any():
            feature = replace(feature, reading=feature.reading.with_styles("missing_words"))
        if self._options.unreadable == "missing":
            feature = replace(feature, reading=feature.reading._replace(unreadable="missing"))
        if feature.type == "numeric":
            if name in self._grid.percents:
                reading = feature.reading._replace(unit="%").with_styles("fractions")
                feature = replace(feature, reading=reading)
            return NumberRule(*self._number_notation(feature, text), feature.zero_one)
        return self._date_rule(feature, text) if feature.type == "date" else rule_for(feature)

    def _date_rule(self, feature: Feature, text: pl.Series) -> DateRule:
        order: str | None = self._options.date_order
        trained = feature.reading.date_order
        if not (order or trained) and may_start_with_year(text):
            return _UnsureOfYear(feature.reading)
        # An upload names one order, but the training file's columns may have had both.
        if order is None or order in {reading.date_order for reading in self._trained}:
            order = trained or order or own_order(text)
        return DateRule(feature.reading._replace(date_order=order))

    def _number_notation(self, feature: Feature, text: pl.Series) -> tuple[Reading, bool]:
        """The column's reading, and whether it holds even for text that is a plain number."""
        trained = feature.reading
        bare, own = bare_numbers(text)
        reading = trained._replace(unit=trained.unit or own.unit).with_styles(*own.styles)
        mark = own_mark(bare)
        has_commas = bool(bare.str.contains(",", literal=True).any())
        if mark is None and self._is_like_training and (trained.decimal or not has_commas):
            return reading, True
        if mark is None and (self._options.separator or has_commas):
            usual = trained.decimal or likely_mark(self._options, reading.unit)
            mark = self._file_mark or (usual if has_commas else None)
        return reading._replace(decimal=mark or trained.decimal), bool(mark)

    @cached_property
    def _has_same_separator(self) -> bool:
        separator = self._options.separator
        return separator is not None and separator == self._trained[0].separator

    @cached_property
    def _is_like_training(self) -> bool:
        numeric = (each for each in self._features.values() if each.type == "numeric")
        marks = {feature.reading.decimal or "." for feature in numeric}
        return self._has_same_separator and self._file_mark in (None, *marks)

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark that the user named, or else the one that the other columns show."""
        found = file_mark(self._grid.columns)
        if self._options.decimal not in (None, found):
            return self._options.decimal
        if self._has_same_separator:  # as in training, only the features count
            return file_mark([self._columns[name] for name in self._features])
        return found
