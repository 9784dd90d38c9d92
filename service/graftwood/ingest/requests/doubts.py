"""Warning when text gets another value than it would have had in the training file."""

from collections.abc import Iterable

from graftwood.ingest.types.rules import Rule
from graftwood.ingest.wording import shown
from graftwood.trees.dates import format_date
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.table import Feature


def may_differ(feature: Feature, rule: Rule) -> bool:
    """Whether this rule could read some text otherwise than the training file did."""
    trained = feature.reading
    if isinstance(rule, DateRule):
        return trained.date_order not in (None, rule.reading.date_order)
    if not isinstance(rule, NumberRule):
        return False
    if (rule.reading.decimal, rule.reading.unit) != (trained.decimal, trained.unit):
        return True
    return trained.decimal == "," and not rule.as_in_file


def doubts(feature: Feature, rule: Rule, values: Iterable[object]) -> list[str]:
    """A warning about the first of these values that it does read otherwise, if any."""
    is_date = feature.type == "date"
    trained = DateRule(feature.reading) if is_date else NumberRule(feature.reading, as_in_file=True)
    spell = format_date if is_date else "{:.15g}".format
    for value in values:
        if isinstance(value, str) and (cell := _cell(rule, value)) is not None:
            other = _cell(trained, value)
            if other != cell:
                there = "could not be read" if other is None else f"would be {spell(other)}"
                return [
                    f"Column {shown(feature.name)}: {shown(value)} is read as {spell(cell)}, "
                    f"but in the training file it {there}."
                ]
    return []


def _cell(rule: Rule, text: str) -> float | None:
    try:
        cell = rule(text)
    except ValueError:
        return None
    return cell if cell == cell else None
