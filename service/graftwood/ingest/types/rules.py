"""Choosing the rule that reads a feature's cells, and refusing a cell that it cannot read."""

from collections.abc import Callable, Iterable

from graftwood.errors import InputError
from graftwood.ingest.wording import shown
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import PLAIN_NUMBER, NumberRule
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import DurationRule, TimeRule
from graftwood.trees.table import Feature

Rule = Callable[[object], float]
"""Gives a cell, NaN if it is missing, or raises a ValueError that says what the value is not."""

ORDERED_RULES: dict[str, Callable[[Reading], Rule]] = {
    "numeric": NumberRule,
    "date": DateRule,
    "time": TimeRule,
    "duration": DurationRule,
}


def rule_for(feature: Feature) -> Rule:
    if feature.type == "categorical":
        return CategoryRule(feature.values, feature.reading)
    if feature.type == "numeric":
        return NumberRule(feature.reading, zero_one=feature.zero_one)
    return ORDERED_RULES[feature.type](feature.reading)


def bad_cell(place: str, column: str, value: object, reason: object) -> InputError:
    return InputError("invalid_cell", f"{place}, column {shown(column)}: {shown(value)} {reason}.")


def in_order(values: Iterable[str]) -> tuple[str, ...]:
    """Sort undeclared values: by size if all are numbers, else by code point."""
    ordered = sorted(values)
    if all(map(PLAIN_NUMBER.fullmatch, ordered)):
        ordered.sort(key=float)
    return tuple(ordered)
