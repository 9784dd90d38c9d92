"""JSON rows to a tree's cells, without Polars: this runs for every prediction."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from graftwood.errors import InputError
from graftwood.ingest.names import folded, match_names, suggestion
from graftwood.ingest.types.rules import Rule, bad_cell, doubts, may_differ, rule_for
from graftwood.trees.predictor import exposure_feature
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.table import Feature, Floats
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted, shown

_NAMED_IN_WARNINGS = 10
UNREAD = -math.nan
"""Marks an unreadable value of a feature that the tree never tests.

It is a NaN, so it counts as missing. The log recognises its sign, and keeps what was sent.
"""


def features_to_read(tree: Tree) -> list[Feature]:
    """The tree's features, each set to read a table's 19% as either 19 or 0.19.

    A feature that was trained without the % sign takes 0.19 if all its thresholds are below 1.
    """
    tested, past_one = tree.feature[~tree.is_leaf], tree.feature[abs(tree.threshold) >= 1]
    small = set(tested.tolist()) - set(past_one.tolist())
    return [
        replace(each, reading=each.reading.with_styles("fractions"))
        if index in small and each.type == "numeric" and not each.reading.unit
        else each
        for index, each in enumerate(tree.features)
    ]


def negative_exposure(place: str, name: str, value: object) -> InputError:
    return bad_cell(place, name, value, ValueError("is negative, which an exposure cannot be"))


def sent_value(row: dict[str, Any], feature: str) -> Any:
    """What a row gave for a feature, however it spelled the name."""
    return row.get(feature if feature in row else match_names(row, [feature]).get(feature, feature))


def sent_in(rows: Sequence[Any], feature: str, index: int) -> Any:
    return sent_value(rows[index], feature)


def _or_unread(rule: Rule, value: object) -> float:
    try:
        return rule(value)
    except ValueError:
        return UNREAD


class Failure(NamedTuple):
    """Why a row was refused. Keeping the exception instead would keep its stack frames alive."""

    code: str
    detail: str


class Rows(NamedTuple):
    """A few rows as lists of cells. `errors` holds the failed ones' causes, by index.

    A failed row's cells are all missing, so that the whole batch can be predicted at once.
    """

    cells: list[list[float]]
    errors: dict[int, Failure]
    warnings: list[str]


class RowReader:
    """Reads rows by a version's features. It is made once, and threads may share it.

    Only the `tested` features, by default all, can refuse a cell. A row may also give the
    column `exposure`, whose cell then follows those of the features, at `exposure_at`.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        tested: Collection[str] | None = None,
        exposure: str | None = None,
    ) -> None:
        self._required = [feature.name for feature in features]
        if exposure is not None and exposure not in self._required:
            features = [*features, exposure_feature(exposure, features)]
        self.names = [feature.name for feature in features]
        self.exposure_at = None if exposure is None else self.names.index(exposure)
        self.untested = frozenset(() if tested is None else set(self.names) - {*tested, exposure})
        self._blank: dict[str, Any] = dict.fromkeys(self.names)
        self.features, self._folded = features, frozenset(map(folded, self.names))
        self._use([rule_for(feature) for feature in features])
        # A client sends the same extra names every time, and finding the nearest is slow.
        names = self.names
        self._suggestion = lru_cache(256)(lambda name: suggestion(name, names))
        self._last_spelling: tuple[tuple[str, ...], dict[str, str]] = ((), {})

    def knows(self, name: str) -> bool:
        """Whether a name may mean one of the features."""
        return name in self._blank or folded(name) in self._folded

    def with_rules(self, rules: Mapping[str, Rule]) -> "RowReader":
        """A reader that has these rules, by feature name, in place of its own."""
        reader = copy.copy(self)
        reader._use(
            [rules.get(name, own) for name, own in zip(self.names, self.rules, strict=True)]
        )
        return reader

    def _use(self, rules: list[Rule]) -> None:
        self.rules = rules
        self._read = [
            partial(_or_unread, rule) if name in self.untested else rule
            for name, rule in zip(self.names, rules, strict=True)
        ]
        # Most cells need no call of a rule: a number stands for itself, and a category is known.
        self._numeric: list[int] = []
        self._lookups: list[tuple[int, dict[str, float]]] = []
        for i, rule in enumerate(rules):
            if isinstance(rule, NumberRule) and not rule.missing_numbers:
                self._numeric.append(i)
            else:
                self._lookups.append((i, rule.exact if isinstance(rule, CategoryRule) else {}))
        self.doubtful = [
            pair for pair in zip(self.features, rules, strict=True) if may_differ(*pair)
        ]

    def _respelled(self, given: tuple[str, ...]) -> dict[str, str]:
        """The features that these names mean but do not spell exactly, by given name."""
        last = self._last_spelling
        if given != last[0]:
            matches = match_names(given, self.names).items()
            last = self._last_spelling = given, {own: name for name, own in matches if own != name}
        return last[1]

    def read(
        self,
        rows: Sequence[Any],
        strict: bool = False,
        on_error: str = "fail",
        into: Floats | None = None,
    ) -> Rows:
        """The rows' cells. Raises the first bad row's InputError, unless `on_error` is "row".

        Given `into`, which is (features, rows), the cells go there and not into lists.
        """
        cells: list[list[float]] = []
        errors: dict[int, Failure] = {}
        unknown: dict[str, None] = {}
        for index, row in enumerate(rows):
            try:
                values = self.read_row(row, index + 1, strict, unknown)
            except InputError as error:
                if on_error != "row":
                    raise
                errors[index] = Failure(error.code, error.detail)
                values = [math.nan] * len(self.names)
            if into is None:
                cells.append(values)
            else:
                into[:, index] = values
        warnings = self._warnings(list(unknown)) if unknown and not strict else []
        for feature, rule in self.doubtful:
            sent = (sent_value(row, feature.name) for row in rows if isinstance(row, dict))
            warnings += doubts(feature, rule, sent)
        return Rows(cells, errors, warnings)

    def spellings(self, given: Sequence[str]) -> dict[str, str]:
        """Map each feature's name to the given name that matches it, and others to themselves."""
        respelled = self._respelled(tuple(given))
        return {respelled.get(name, name): name for name in given}

    def check_names(self, row: dict[str, Any], strict: bool) -> list[str]:
        """The warnings for a first row with these names. Raises if they would fail it."""
        extra = [name for name in row if name not in self._blank]
        self._check_names(row, extra, 1, strict, {})
        return self._warnings(extra)

    def read_row(
        self, row: Any, number: int, strict: bool, unknown: dict[str, None]
    ) -> list[float]:
        """One row's cells. `number` counts from 1. Names of no feature are added to `unknown`."""
        if not isinstance(row, dict):
            raise InputError("invalid_row", f"Row {number} must be an object of names and values.")
        # One merge puts the features in order, fills in absent ones and leaves unknown names last.
        merged = self._blank | row
        cells = list(merged.values())
        width = len(self.names)
        if len(cells) > width and (respelled := self._respelled(tuple(row))):
            row = {respelled.get(name, name): value for name, value in row.items()}
            merged = self._blank | row
            cells = list(merged.values())
        if len(cells) > width or strict or not row:
            extra = list(merged)[width:]
            self._check_names(row, extra, number, strict, unknown)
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
                cells[i] = self._read[i](value)
            for i, lookup in self._lookups:
                value = cells[i]
                if type(value) is str and value in lookup:
                    cells[i] = lookup[value]
                else:
                    cells[i] = self._read[i](value)
        except ValueError as reason:
            raise bad_cell(f"Row {number}", self.names[i], value, reason) from None
        if (at := self.exposure_at) is not None and cells[at] < 0:
            raise negative_exposure(f"Row {number}", self.names[at], merged[self.names[at]])
        return cells

    def _check_names(
        self,
        row: dict[str, Any],
        extra: list[str],
        number: int,
        strict: bool,
        hinted: dict[str, None],
    ) -> None:
        if len(extra) == len(row) and self.names:
            expected = ", ".join(map(shown, self.names[:_NAMED_IN_WARNINGS]))
            more = ", …" if len(self.names) > _NAMED_IN_WARNINGS else "."
            raise InputError(
                "no_features", f"Row {number} names none of the features: {expected}{more}"
            )
        if strict and extra:
            if len(hinted) < _NAMED_IN_WARNINGS:  # Every row may have another name.
                hinted[extra[0]] = None
            hint = self._suggestion(extra[0][:200]) if extra[0] in hinted else ""
            detail = f"Row {number}: {shown(extra[0])} is not a feature.{hint}"
            raise InputError("unknown_feature", detail)
        if not strict or len(row) == len(self.names):
            return
        if (absent := next((name for name in self._required if name not in row), None)) is not None:
            raise InputError(
                "absent_feature",
                f"Row {number} lacks the feature {shown(absent)}. Send null if it is not known.",
            )

    def _unknown(self, name: str) -> str:
        return f"{shown(name)} is not a feature and was ignored.{self._suggestion(name[:200])}"

    def _warnings(self, unknown: list[str]) -> list[str]:
        warnings = [self._unknown(n) for n in unknown[:_NAMED_IN_WARNINGS]]
        if rest := len(unknown) - len(warnings):
            warnings.append(f"Also ignored: {counted(rest, 'other unknown name')}.")
        return warnings
