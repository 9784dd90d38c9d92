"""Predicting many rows."""

from graftwood.trees.kernels.compiler import Array, inline, kernel, step
from graftwood.trees.kernels.constants import (
    BLEND,
    MISSING_VALUE,
    MOST_COMMON,
    NO_BRANCH,
    POSITIVE,
    TIE,
    UNSEEN_VALUE,
)
from graftwood.trees.kernels.routes import Routes
from graftwood.trees.kernels.vectors import prefetch

BATCH = 128
FEW_FEATURES = 48
"""With no more than these, a batch of rows reads most of its cells."""


@inline
def branch_for(routes: Routes, node: int, value: int) -> int:
    """The child that a category leads to, or -1."""
    low, end = routes.start[node], routes.start[node + 1]
    if 0 <= value < end - low and routes.values[low + value] == value:
        return int(routes.children[low + value])  # every earlier value has a branch too
    high = end
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if routes.values[middle] < value else (low, middle)
    return int(routes.children[low]) if low < end and routes.values[low] == value else -1


@inline
def descend(routes: Routes, cells: Array, row: int, node: int) -> int:
    """Go down to a leaf, or to a test where the cell is missing or has no branch."""
    while routes.feature[node] >= 0:
        cell, threshold = cells[routes.feature[node], row], routes.threshold[node]
        if cell != cell:
            break
        if threshold == threshold:
            node = node + 1 if cell <= threshold else int(routes.end[node + 1])
        else:
            child = branch_for(routes, node, int(cell))
            if child < 0:
                break
            node = child
    return node


@step
def descend_together(routes: Routes, cells: Array, first: int, nodes: Array, moving: Array) -> None:
    """`descend` for a batch of rows, a level at a time, so that no row's step waits on its last.

    nodes: int32, the batch's part of the result, from row `first`. moving: int32, scratch.
    """
    count = len(nodes) if routes.feature[0] >= 0 else 0
    for row in range(len(nodes)):
        nodes[row], moving[row] = 0, row
    if len(cells) <= FEW_FEATURES:
        for feature in range(len(cells)):
            for row in range(first + BATCH, min(first + 2 * BATCH, cells.shape[1]), 8):
                prefetch(cells[feature][row:])  # the next batch's cells, a cache line at a time
    while count:
        going = 0
        for index in range(count):
            row = moving[index] & POSITIVE
            node = nodes[row] & POSITIVE
            cell = cells[routes.feature[node] & POSITIVE, (first + row) & POSITIVE]
            threshold = routes.threshold[node]
            if cell != cell:
                continue
            if threshold != threshold:
                child = branch_for(routes, node, int(cell))
                if child < 0:
                    continue
            else:
                child = routes.sides[2 * node + (cell > threshold)]  # no branch to mispredict
            nodes[row], moving[going & POSITIVE] = child, row
            going += routes.feature[child & POSITIVE] >= 0
        count = going


@step
def push_children(
    routes: Routes, node: int, share: float, pending: Array, shares: Array, size: int
) -> int:
    """Put a test's children on the stack, the first on top, and return the stack's size."""
    child = node + 1
    while child < routes.end[node]:
        child, size = routes.end[child], size + 1
    child, place = node + 1, size
    while child < routes.end[node]:
        place -= 1
        pending[place], shares[place] = child, share * routes.share[child]
        child = routes.end[child]
    return size


@kernel
def predict_rows(
    routes: Routes,
    cells: Array,
    rule: int,
    pending: Array,
    shares: Array,
    labels: Array,
    values: Array,
    nodes: Array,
    fallback_nodes: Array,
    reasons: Array,
    missing: Array,
) -> None:
    """Answer each row, in the last six arrays. The label of a blend is left to the caller.

    cells: float64 (features, rows). pending, shares: int32 and float64 (nodes,), a scratch stack.
    """
    for row in range(cells.shape[1]):
        if row % BATCH == 0:  # the batch's labels are not yet known, so their room is scratch
            descend_together(routes, cells, row, nodes[row : row + BATCH], labels[row:])
        node = nodes[row] & POSITIVE
        if routes.feature[node] < 0:
            labels[row] = routes.label[node]
            for place in range(values.shape[1]):
                values[row, place] = routes.answers[node, place]
            continue
        for place in range(values.shape[1]):
            values[row, place] = 0.0
        pending[0], shares[0] = node, 1.0
        size, deciders, fallback_share = 1, 0, -1.0
        while size:
            size -= 1
            node, share = descend(routes, cells, row, int(pending[size])), shares[size]
            feature = routes.feature[node]
            if feature >= 0:
                cell = cells[feature, row]
                if cell != cell:
                    missing[row, feature] = True
                    if rule == MOST_COMMON or routes.routed[node]:
                        pending[size] = routes.common[node]
                        size += 1
                        continue
                    if rule == BLEND:
                        size = push_children(routes, node, share, pending, shares, size)
                        continue
                if share > fallback_share + TIE:
                    known = NO_BRANCH if cell >= 0 else UNSEEN_VALUE
                    reasons[row] = MISSING_VALUE if cell != cell else known
                    fallback_nodes[row], fallback_share = node, share
            for place in range(values.shape[1]):
                values[row, place] += share * routes.answers[node, place]
            nodes[row], labels[row] = -1 if deciders else node, routes.label[node]
            deciders += 1
