"""Checks before training, from column summaries alone: will it be slow, or too large?"""

from collections.abc import Iterable, Sequence

from graftwood.errors import LimitError
from graftwood.ingest.labelled import ChosenColumns
from graftwood.ingest.typed import Column
from graftwood.ingest.wording import shown
from graftwood.trees.growing.compact.bins import MOST_CUTS, MOST_VALUES, check_counts
from graftwood.trees.options.growth import Growth

SLOW_FRACTIONS = 10_000_000
"""From this many fractional cases at one test, they cost more than the rest of training."""


def feature_columns(columns: Sequence[Column], chosen: ChosenColumns) -> list[Column]:
    names = {feature.name for feature in chosen.features}
    return [column for column in columns if column.name in names]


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
