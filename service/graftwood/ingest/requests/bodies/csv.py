"""A CSV request body as columns. Its table is found as an upload's is."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.csv import ModelHints, read_body
from graftwood.ingest.formats.csv_dialect import SEPARATORS, guess_separator, records, requote
from graftwood.ingest.formats.unpack import decode, encoding_warnings
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import match_names
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.requests.bodies.arrow import ArrowColumns
from graftwood.ingest.requests.notation import Notation
from graftwood.ingest.types.convert import unnamed
from graftwood.ingest.types.rules import Rule
from graftwood.trees.table import Feature

_QUOTED_DECIMAL_COMMA = re.compile(r'"[^",\n]*[0-9],[0-9]')
_NO_PLAIN_NUMBER = r"[^-+.0-9eE]|-$|^\."


class CsvColumns(ArrowColumns):
    def __init__(self, grid: Grid, separator: str, has_commas: bool) -> None:
        """`has_commas` says whether any cell may have a decimal comma."""
        super().__init__(grid.columns, grid.warnings)
        self._grid, self._separator, self._has_commas = grid, separator, has_commas

    def own_rules(self, features: Mapping[str, Feature]) -> Mapping[str, Rule]:
        """Rules from `Notation`. Plain numbers skip it, since it takes longer than parsing."""
        notation = Notation(self._grid, ReadOptions(separator=self._separator), features)
        plain = self._plain_numbers(features)
        return {
            name: notation.rule(name)
            for name, each in features.items()
            if (each.type == "numeric" and name not in plain)
            or (each.type == "date" and each.reading.date_order is None)
        }

    def _plain_numbers(self, features: Mapping[str, Feature]) -> set[str]:
        names = [
            name
            for name, each in features.items()
            if each.type == "numeric" and each.reading.decimal != ","
        ]
        if self._has_commas or not names:
            return set()
        # As one series, since each call to Polars costs as much as thousands of cells.
        cells = unnamed(pl.concat([self._columns[name] for name in names]))
        odd = cells.str.contains(_NO_PLAIN_NUMBER).arg_true().to_numpy() // max(self.height, 1)
        return set(names) - {names[at] for at in np.unique(odd)}


def read_csv(content: bytes, features: Sequence[Feature], limits: Limits) -> CsvColumns:
    text, encoding = decode(content, None, "The body")
    if not text or text.isspace():
        raise InputError("empty_file", "The body is empty. It needs a row of names.")
    names = [feature.name for feature in features]
    hints = ModelHints(lambda row: len(match_names(row, names)), _has_single_quotes(features))
    grid, separator = read_body(text, _choose_separator(text, features), limits, hints)
    grid.require_every_row()
    grid.warnings[:0] = encoding_warnings(text, encoding)
    has_commas = _QUOTED_DECIMAL_COMMA.search(text) if separator == "," else "," in text
    return CsvColumns(grid, separator, bool(has_commas))


def _choose_separator(text: str, features: Sequence[Feature]) -> str | None:
    """The separator that makes the first row name most features. Ties go to training's."""
    names, named = [feature.name for feature in features], dict.fromkeys(SEPARATORS, 0)
    for separator in SEPARATORS:
        with suppress(InputError):  # its quotes do not suit this separator
            _, header = next(records(text, separator), (1, []))
            spellings = {tuple(header), tuple(name.strip("' ") for name in header)}
            named[separator] = max(len(match_names(each, names)) for each in spellings)
    if max(named.values()) == 0:
        return " " if _count_spaced_names(text, names) >= min(2, len(names)) > 0 else None
    best = [separator for separator in SEPARATORS if named[separator] == max(named.values())]
    trained = features[0].reading.separator if features else None
    if len(best) > 1 and trained in best:
        return trained
    return best[0] if len(best) == 1 else guess_separator(text)


def _count_spaced_names(text: str, names: list[str]) -> int:
    with suppress(InputError):
        return len(match_names(next(records(requote(text, " "), " "), (1, []))[1], names))
    return 0


def _has_single_quotes(features: Sequence[Feature]) -> bool:
    """Whether the tree was trained with single quotes as part of its names or values."""
    return any(text.startswith("'") for each in features for text in (each.name, *each.values))
