"""The recipes that are compared when the user names none."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from graftwood.trees.recipe import Recipe, parse_recipe
from graftwood.trees.search.options import check_metric
from graftwood.trees.table import Table

Options = dict[str, Any]

MOST_SUBSET_VALUES = 64
"""C4.5's search for subsets takes time that grows with the cube of a category's values."""


def default_candidates(
    table: Table,
    metric: str = "error",
    seed: int = 0,
    class_weights: object = None,
    decision: object = None,
) -> list[Recipe]:
    """`class_weights` and `decision` are as the user gave them, and go to every candidate."""
    check_metric(metric, decision)
    shared = {"class_weights": class_weights, "decision": decision, "seed": seed}
    return [parse_recipe(shared | each, table.classes) for each in _for_error(table)]


def _for_error(table: Table) -> Iterator[Options]:
    for growth in ({}, {"algorithm": "cart"}):
        yield {"growth": growth, "pruning": {"method": "ebp"}}
        for alpha in np.geomspace(0.5, math.sqrt(len(table)), 6) / len(table):
            yield {"growth": growth, "pruning": {"method": "ccp", "alpha": float(alpha)}}
