"""Checking a training's options against its table, before any long work.

A job is checked here as it is submitted, and so is `graftwood train` on a file.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from graftwood.errors import InputError, LimitError
from graftwood.ingest.groups import parse_groups
from graftwood.ingest.holdout import hold_out, parse_holdout
from graftwood.ingest.labelled import choose_columns, target_rows
from graftwood.ingest.options import Limits
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.wording import shown
from graftwood.trees.growing.compact.bins import MOST_CUTS, MOST_VALUES, check_counts
from graftwood.trees.options.recipe import Growth, Recipe
from graftwood.trees.options.request import DataOptions

SLOW_FRACTIONS = 10_000_000
"""From this many fractional cases at one test, they cost more than the rest of training."""


@dataclass(frozen=True)
class TrainingData:
    """What a request would learn from.

    `options` are those that the table settled, such as the default target. `classes` is None if
    they are unknown and no option names one. `rows` does not count those of a holdout.
    """

    options: DataOptions
    target: Column
    features: list[Column]
    classes: tuple[str, ...] | None
    rows: int

    @property
    def columns(self) -> list[str]:
        """Those that a dataset must have to prune by."""
        return [column.name for column in (self.target, *self.features)]

    @property
    def test_columns(self) -> list[str]:
        return [*self.columns, *(self.options["groups"] or ())]

    def check(self, recipes: Sequence[Recipe]) -> list[str]:
        """Refuse a recipe that cannot be followed on this data, and warn if one would be slow."""
        types = {feature.name: feature.type for feature in self.features}
        for growth in (recipe.growth for recipe in recipes):
            if growth.monotonic:
                growth.monotonic.check(types, self.classes)
            if growth.algorithm == "compact":
                check_compact(self.features, len(self.classes or ()) or self.target.distinct)
        return slow_warnings(self.features, (recipe.growth for recipe in recipes))


def training_data(
    asked: DataOptions,
    columns: Sequence[Column],
    rows: int,
    read: Callable[[Collection[str | None]], TypedFrame],
    limits: Limits,
) -> TrainingData:
    """Check the options that name columns. `read` gives the cells of the named ones, if needed."""
    ignore, weight = asked.get("ignore", []), asked.get("weight")
    target, features = choose_columns(columns, asked.get("target"), ignore, limits, weight)
    if asked.get("holdout") and asked.get("test_dataset") is not None:
        detail = "Give `holdout` or `test_dataset`, not both: a version has one test."
        raise InputError("invalid_option", detail)
    holdout = parse_holdout(asked.get("holdout"), columns, target.name)
    classes = target.values or None
    if holdout or weight is not None or (classes is None and _may_name_classes(asked)):
        # Only the cells can tell, and three columns are quick to read.
        cells = read({target.name, weight, holdout.get("column") if holdout else None})
        labelled = target_rows(cells, target, limits, weight)
        if holdout:
            labelled, _ = hold_out(cells, labelled, holdout, asked.get("seed", 0))
            rows = len(labelled.table)
        classes = labelled.table.target.outputs[0].labels
    options: DataOptions = {
        "target": target.name,
        "ignore": ignore,
        "holdout": holdout,
        "groups": parse_groups(asked.get("groups"), columns),
    }
    names = {feature.name for feature in features}
    chosen = [column for column in columns if column.name in names]
    return TrainingData(options, target, chosen, classes, rows)


def _may_name_classes(asked: DataOptions) -> bool:
    growth = asked.get("growth")
    is_monotonic = isinstance(growth, dict) and growth.get("monotonic")
    return any((is_monotonic, *map(asked.get, ("class_weights", "decision", "candidates"))))


def slow_warnings(features: Sequence[Column], growths: Iterable[Growth]) -> list[str]:
    """Warn of each categorical feature whose missing cells would go down very many branches."""
    if not any(_divides_by_value(growth) for growth in growths):
        return []
    return [
        f"Training may take minutes. {shown(column.name)} has {len(column.values):,} values and "
        f"{column.missing:,} missing cells, and a test of it divides each of those rows among all "
        'its branches. Set `missing` to "most_common" in `growth`, put the column in `ignore`, '
        'or use the algorithm "compact".'
        for column in features
        if len(column.values) * column.missing >= SLOW_FRACTIONS
    ]


def _divides_by_value(growth: Growth) -> bool:
    return growth.algorithm in ("c45", "id3") and growth.missing == "fractional"


def check_compact(features: Sequence[Column], classes: int) -> None:
    """Refuse a table that is too large for the compact learner."""
    for column in features:
        if len(column.values) > MOST_VALUES:
            raise LimitError(
                "limit_exceeded",
                f"compact takes {MOST_VALUES:,} values in a category, and {shown(column.name)} "
                f"has {len(column.values):,}. Put it in `ignore`, or use another algorithm.",
            )
    bins = (len(column.values) or min(column.distinct, MOST_CUTS + 1) for column in features)
    check_counts(sum(bins) + len(features), classes)  # each has one more, for missing values
