"""The named segment that an answer falls in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graftwood.trees.predictor import Predictions
from graftwood.trees.table import Floats, Ints
from graftwood.trees.tree import Tree


def segments_by_node(tree: Tree) -> NDArray[Any]:
    """For each node, the nearest name at or above it, or None."""
    segments = np.full(len(tree), None, object)
    for node, name in sorted(tree.names.items()):  # In pre-order, so a nearer name comes later.
        segments[node : tree.end[node]] = name
    return segments


def whole_until(
    predictions: Predictions, cells: Floats, predict: Callable[[Floats, str], Predictions]
) -> Ints:
    """The last node that each row reached whole: for a blend, the first test that divided it."""
    nodes = predictions.nodes.copy()
    if len(blends := np.flatnonzero(nodes < 0)):
        nodes[blends] = predict(cells.take(blends, 1), "stop").nodes
    return nodes
