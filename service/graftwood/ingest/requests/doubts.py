"""Warning when text gets another value than it would have had in the training file."""

from collections.abc import Iterable

from graftwood.ingest.types.rules import Rule, rule_for
from graftwood.ingest.wording import shown
from graftwood.trees.conditions import show_threshold
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.times import TimeRule
from graftwood.trees.table import Feature


def may_differ(feature: Feature, rule: Rule) -> bool:
    """Whether this rule could read some text otherwise than the training file did."""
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
    """A warning about the first of these values that it does read otherwise, if any."""
    is_numeric = feature.type == "numeric"
    trained = (
        NumberRule(feature.reading, True, feature.zero_one) if is_numeric else rule_for(feature)
    )
    for value in values:
        if isinstance(value, str) and (cell := _meaning(feature, rule, value)):
            other = _meaning(feature, trained, value)
            if other != cell:
                there = f"would be {other}" if other else "could not be read"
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
