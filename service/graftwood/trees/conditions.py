"""The conditions on a tree's branches, alone or merged along a path, and how they are printed."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal

from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.reading.dates import MONTHS
from graftwood.trees.reading.iso_dates import EPOCH, MILLISECOND, format_date, parse_date
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import DAY, HOUR, MINUTE, format_duration, format_time
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree

_SCALES = (("B", 9), ("M", 6), ("K", 3))


def as_written(feature: Feature, value: float) -> str:
    """Format a threshold in the style of the training file, for people to read.

    Nothing is rounded, so the text is exactly the threshold that is applied.
    """
    styles = feature.reading.styles
    if feature.type == "date":
        return _month(value) if "months" in styles else format_date(value)
    if feature.type == "time":
        return _time(value, "am_pm" in styles)
    if feature.type == "duration":
        return _in_minutes(value) if "minutes" in styles else format_duration(value)
    if ("brackets" in styles or "scaled" in styles) and "fractions" not in styles:
        return _money(value, feature.reading)
    return str(float(value)).removesuffix(".0")


def _month(value: float) -> str:
    moment = EPOCH + int(value) * MILLISECOND
    if value % DAY or moment.day != 1:
        return format_date(value)
    return f"{MONTHS[moment.month - 1].capitalize()}-{moment.year}"


def _time(value: float, am_pm: bool) -> str:
    clock, half = format_time(value), ""
    if am_pm and value < DAY:
        clock = format_duration((value - HOUR) % (12 * HOUR) + HOUR)  # the hours run from 1 to 12
        half = " AM" if value < 12 * HOUR else " PM"
    return (clock if value % MINUTE else clock.removesuffix(":00")) + half


def _in_minutes(value: float) -> str:
    seconds = format_duration(abs(value) % MINUTE).removeprefix("0:00")
    return f"{'-' if value < 0 else ''}{int(abs(value) // MINUTE)}{seconds}"


def _money(value: float, reading: Reading) -> str:
    amount, suffix = Decimal(repr(abs(float(value)))).normalize(), ""
    for letter, power in _SCALES if "scaled" in reading.styles else ():
        if amount >= 10**power:
            amount, suffix = amount.scaleb(-power), letter
            break
    text = f"{amount:f}"
    if reading.unit not in (None, "%") and not suffix and len(text.partition(".")[2]) == 1:
        text += "0"  # cents come in twos
    text = text.replace(".", reading.decimal or ".") + suffix
    text = f"{text}%" if reading.unit == "%" else f"{reading.unit or ''}{text}"
    if value >= 0:
        return text
    return f"({text})" if "brackets" in reading.styles else f"-{text}"


ABOVE_ALL = {
    "numeric": sys.float_info.max,
    "date": parse_date("9999-12-31T23:59:59.999"),
    "time": float(DAY),
    "duration": 999_999_999.0 * HOUR,
}
"""By feature type, the threshold of a test that only separates known values from missing ones."""
MOST_LABELLED_VALUES = 50


@dataclass(frozen=True)
class Condition:
    """What a row's value of one feature must be to take a branch, or a path of them.

    A number or date lies `above` one bound and `up_to` another. A category is among `values`,
    which a table's cells give as `codes`. With `or_missing`, a row that has no value meets it too.
    """

    feature: Feature
    above: float | None = None
    up_to: float | None = None
    values: tuple[str, ...] | None = None
    codes: tuple[int, ...] = field(default=(), compare=False)
    or_missing: bool = False

    @property
    def is_any_value(self) -> bool:
        """Whether every known value of an ordered feature meets it."""
        return self.above is None and self.up_to is not None and self._is_above_all(self.up_to)

    @property
    def is_no_value(self) -> bool:
        """Whether no known value meets it, so that only a missing one can."""
        if self.above is None:
            return self.values == ()
        is_empty = self.up_to is not None and self.up_to <= self.above
        return is_empty or self._is_above_all(self.above)

    def without_missing(self) -> "Condition":
        """The same condition, except that a missing value does not meet it."""
        return replace(self, or_missing=False)

    def bounds(self) -> list[tuple[str, float]]:
        """Each sign, > or <=, with its threshold. One that excludes no value is left out."""
        both = ((">", self.above), ("<=", self.up_to))
        return [(sign, x) for sign, x in both if x is not None and not self._is_above_all(x)]

    def _is_above_all(self, threshold: float) -> bool:
        return threshold >= ABOVE_ALL[self.feature.type]

    def bound(self, threshold: float) -> str:
        """Format a threshold for people. For JSON, use `show_threshold`."""
        return as_written(self.feature, threshold)

    def test(self) -> str:
        """The condition in words, without the feature's name."""
        if self.is_no_value:
            return "is missing" if self.or_missing else "matches no value"
        if span := self.span():
            text = f"is {span}"
        elif self.values is not None:
            listed = ", ".join(self.values)
            text = f"= {listed}" if len(self.values) == 1 else f"in {{{listed}}}"
        else:
            bounds = (f"{sign.replace('<=', '≤')} {self.bound(x)}" for sign, x in self.bounds())
            text = " and ".join(bounds) or "is known"
        return f"{text} or missing" if self.or_missing else text

    def span(self) -> str | None:
        """Such as `A1 to B3`, if it takes an unbroken run of an ordered category's values."""
        if not self.feature.ordered or len(self.codes) < 3:
            return None
        first, last, values = min(self.codes), max(self.codes), self.feature.values
        return f"{values[first]} to {values[last]}" if last - first + 1 == len(self.codes) else None

    def label(self) -> str:
        """The condition as a picture shows it: with its feature, and a 0/1 column as `= 0`."""
        values, gaps = self.values or (), " or missing" if self.or_missing else ""
        if len(values) > MOST_LABELLED_VALUES and not self.span():
            listed = ", ".join(values[:MOST_LABELLED_VALUES])
            more = len(values) - MOST_LABELLED_VALUES
            return f"{self.feature.name} in {{{listed}, and {more:,} more}}{gaps}"
        if (digit := self.zero_or_one()) is not None:
            return f"{self.feature.name} = {self.bound(digit)}{gaps}"
        return str(self)

    def zero_or_one(self) -> int | None:
        """For a 0/1 column, which of the two meets it, if just one does."""
        if not self.feature.zero_one:
            return None
        met = [number for number in (0, 1) if self._admits(number)]
        return met[0] if len(met) == 1 else None

    def _admits(self, number: float) -> bool:
        return all(number > x if sign == ">" else number <= x for sign, x in self.bounds())

    def __str__(self) -> str:
        return f"{self.feature.name} {self.test()}"


def condition_of(tree: Tree, child: int) -> Condition:
    """The condition on the branch into a node. Use this rather than reading the tree's arrays."""
    parent = tree.parent[child]
    feature, threshold = tree.features[tree.feature[parent]], float(tree.threshold[parent])
    or_missing = bool(tree.takes_missing[child])
    if tree.test[parent] != THRESHOLD:
        return _among(feature, tree.group(child).tolist(), or_missing)
    if child == parent + 1:
        return Condition(feature, up_to=threshold, or_missing=or_missing)
    return Condition(feature, above=threshold, or_missing=or_missing)


def missing_branch(tree: Tree, node: int) -> Condition | None:
    """The condition of the branch that a test sends missing values down, if it has one."""
    children = tree.children(node)
    named = children[tree.takes_missing[children]]
    return condition_of(tree, int(named[0])) if len(named) else None


def conditions(tree: Tree, node: int) -> list[Condition]:
    """The conditions from the root to a node, merged by feature, in the order first tested."""
    merged: dict[str, Condition] = {}
    for child in tree.path(node)[1:]:
        merged = _narrowed(merged, condition_of(tree, child))
    return list(merged.values())


def all_conditions(tree: Tree) -> Iterator[list[Condition]]:
    """`conditions` of each node in turn, without going down from the root for each."""
    by_depth: list[dict[str, Condition]] = [{}]
    yield []
    for node in range(1, len(tree)):
        del by_depth[tree.depth[node] :]
        by_depth.append(_narrowed(by_depth[-1], condition_of(tree, node)))
        yield list(by_depth[-1].values())


def _among(feature: Feature, codes: list[int], or_missing: bool) -> Condition:
    values = tuple(feature.values[code] for code in codes)
    return Condition(feature, values=values, codes=tuple(codes), or_missing=or_missing)


def _narrowed(merged: dict[str, Condition], step: Condition) -> dict[str, Condition]:
    """Merge one more branch's condition into the conditions by feature."""
    earlier = merged.get(step.feature.name)
    return merged | {step.feature.name: both(earlier, step) if earlier else step}


def both(first: Condition, second: Condition) -> Condition:
    """Intersect two conditions on the same feature."""
    or_missing = first.or_missing and second.or_missing
    if first.values is not None:
        allowed = set(second.codes)
        return _among(first.feature, [code for code in first.codes if code in allowed], or_missing)
    lows = [x for x in (first.above, second.above) if x is not None]
    highs = [x for x in (first.up_to, second.up_to) if x is not None]
    above, up_to = max(lows, default=None), min(highs, default=None)
    return Condition(first.feature, above, up_to, or_missing=or_missing)


def show_threshold(feature: Feature, threshold: float) -> float | str:
    """Format a threshold for JSON: a number, or text for a date, a time or a duration."""
    spell = {"date": format_date, "time": format_time, "duration": format_duration}
    return spell[feature.type](threshold) if feature.type in spell else float(threshold)
