"""Signs that a table will teach a tree the wrong thing."""

import numpy as np

from graftwood.ingest.wording import shown
from graftwood.trees.table import Floats, Ints, Table

MANY_CLASSES = 20
FEWEST_ROWS = 20
"""In fewer rows a feature may follow the target by chance."""
SAMPLE_ROWS = 2_000


def target_warnings(table: Table, is_numeric: bool) -> list[str]:
    target, classes, warnings = shown(table.target), len(table.classes), []
    if is_numeric and (classes > MANY_CLASSES or classes > max(5, len(table) / 2)):
        warnings.append(
            f"The target {target} looks continuous: it has {classes:,} different numbers, and "
            "each is taken as a class. Put them in bands first, or choose another `target`."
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
