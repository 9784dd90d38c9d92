"""The training cases that reach a node."""

from dataclasses import replace

import numpy as np

from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree


def cases_at(tree: Tree, node: int, table: Table) -> Table:
    """`table` holds the tree's training cases. Each comes with the weight that it has there."""
    cases, weights = np.arange(len(table)), table.case_weights()
    for child in tree.path(node)[1:]:
        parent = tree.parent[child]
        cells = table.cells[tree.feature[parent], cases]
        unknown = np.isnan(cells)
        if tree.test[parent] != THRESHOLD:
            own = np.isin(cells, tree.group(child))
        else:
            threshold = tree.threshold[parent]
            own = cells <= threshold if child == parent + 1 else cells > threshold
        if tree.common[tree.children(parent)].any():
            share = float(tree.common[child])
        else:
            share = weights[own].sum() / weights[~unknown].sum()
        weights = weights * np.where(unknown, share, own)
        cases, weights = cases[weights > 0], weights[weights > 0]
    return replace(table.take(cases), weights=weights)
