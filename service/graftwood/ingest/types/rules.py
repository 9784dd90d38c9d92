"""Choosing the rule that parses a feature's cells, and reporting bad or doubtful cells.

A cell is doubtful if it gets another value than it would have had in the training file.
"""

from collections.abc import Callable, Iterable

from graftwood.errors import InputError
from graftwood.trees.conditions import show_threshold
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import PLAIN_NUMBER, NumberRule
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import DurationRule, TimeRule
from graftwood.trees.table import Feature
from graftwood.trees.wording import shown

Rule = Callable[[object], float]
"""Parses one value to a float, or NaN if it is missing. A ValueError says what is wrong."""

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


def may_differ(feature: Feature, rule: Rule) -> bool:
    """Whether this rule could parse some text differently from the training file's rule."""
    if not isinstance(rule, NumberRule | DateRule | TimeRule):
        return False
    trained = feature.reading
    if isinstance(rule, NumberRule) and trained.decimal == "," and not rule.as_in_file:
        return True
    # Where training settled no order, a column that shows one contradicts nothing.
    return (
        rule.reading._replace(date_order=trained.date_order and rule.reading.date_order) != trained
    )


def doubts(feature: Feature, rule: Rule, values: Iterable[object]) -> list[str]:
    """A warning about the first value that the training file's rule would parse differently."""
    is_numeric = feature.type == "numeric"
    trained = (
        NumberRule(feature.reading, True, feature.zero_one) if is_numeric else rule_for(feature)
    )
    for value in values:
        if isinstance(value, str) and (cell := _meaning(feature, rule, value)):
            other = _meaning(feature, trained, value)
            if other != cell:
                there = f"would be {other or 'refused'}"
                return [
                    f"Column {shown(feature.name)}: {shown(value)} is read as {cell}, "
                    f"but in the training file it {there}."
                ]
    return []


def _meaning(feature: Feature, rule: Rule, text: str) -> str | None:
    try:
        cell = rule(text)
    except ValueError:
        return None
    return "missing" if cell != cell else str(show_threshold(feature, cell)).removesuffix(".0")
