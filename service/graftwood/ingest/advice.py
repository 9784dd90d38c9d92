"""Signs that a table will teach a tree the wrong thing."""

import re
from collections.abc import Sequence

import numpy as np

from graftwood.ingest.typed import Column
from graftwood.ingest.wording import shown
from graftwood.trees.table import Floats, Ints, Table

MANY_CLASSES = 20
FEWEST_ROWS = 20
"""In fewer rows a feature may follow the target by chance."""
SAMPLE_ROWS = 2_000
_TARGET_NAME = re.compile(r"(?i)\b(?:target|class|label|outcome|result|response|y)\b")


def likely_targets(columns: Sequence[Column]) -> list[str]:
    """The names of the columns that could be meant as the target, the likeliest first."""

    def merit(at: int) -> tuple[bool, ...]:
        column = columns[at]
        is_named, is_outer = bool(_TARGET_NAME.search(column.name)), at in (0, len(columns) - 1)
        return is_named, not column.missing, column.distinct == 2, is_outer

    suited = [
        at
        for at, column in reversed(list(enumerate(columns)))
        if column.type in ("categorical", "numeric") and 2 <= column.distinct <= MANY_CLASSES
    ]
    return [columns[at].name for at in sorted(suited, key=merit, reverse=True)]


def default_target(columns: Sequence[Column]) -> str | None:
    """The target to offer first: by custom the last column, if that can be meant."""
    likely, last = likely_targets(columns), columns[-1]
    # Text may have many classes, as a diagnosis does, but many numbers are a measurement.
    has_classes = last.type == "categorical" and last.distinct >= 2
    if not likely:
        return last.name if has_classes else None
    is_outdone = _TARGET_NAME.search(likely[0]) and not _TARGET_NAME.search(last.name)
    return last.name if (has_classes or last.name in likely) and not is_outdone else likely[0]


def target_advice(columns: Sequence[Column], unsuited: str) -> str:
    """A sentence that asks for another target, and suggests the likeliest."""
    likely = [shown(name) for name in likely_targets(columns) if name != unsuited][:3]
    return f"Name a `target`, such as {' or '.join(likely)}." if likely else "Name a `target`."


def target_warnings(table: Table, column: Column, columns: Sequence[Column]) -> list[str]:
    target, classes, warnings = shown(table.target), len(table.classes), []
    if column.type == "numeric" and (classes > MANY_CLASSES or classes > max(5, len(table) / 2)):
        warnings.append(
            f"The target {target} looks continuous: it has {classes:,} different numbers, and "
            "each is taken as a class. Put them in bands first, or choose another. "
            + target_advice(columns, column.name)
        )
    stride = len(table) // SAMPLE_ROWS + 1
    for feature, cells in zip(table.features, table.cells, strict=True):
        # The sample clears nearly every feature cheaply; all the rows have the last word.
        sample = cells[::stride], table.labels[::stride]
        if _pairs_off(*sample) and _restates(cells, table.labels):
            warnings.append(
                f"Column {shown(feature.name)} restates the target {target}, so a tree needs "
                "nothing else. If it is not known before the outcome, list it in `ignore`."
            )
    return warnings


def _restates(cells: Floats, labels: Ints) -> bool:
    known = labels[~np.isnan(cells)]
    enough = len(known) >= max(FEWEST_ROWS, len(labels) / 2)
    return enough and 1 < len(np.unique(known)) <= len(known) / 2 and _pairs_off(cells, labels)


def _pairs_off(cells: Floats, labels: Ints) -> bool:
    """Whether each value goes with one class, and each class with one value."""
    known = ~np.isnan(cells)
    cells, labels = cells[known], labels[known]
    value_of = np.full(labels.max(initial=0) + 1, np.nan)
    value_of[labels] = cells
    values = value_of[~np.isnan(value_of)]
    return bool((value_of[labels] == cells).all()) and len(np.unique(values)) == len(values)
