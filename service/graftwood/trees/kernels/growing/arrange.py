"""Putting grown nodes in pre-order, without the subtrees that C4.5 collapses."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import kernel
from graftwood.trees.kernels.constants import EPSILON, TIE
from graftwood.trees.kernels.vectors import heaviest, total


@kernel
def arrange(
    collapse: bool,
    counts: Array,
    first_child: Array,
    child_count: Array,
    errors: Array,
    stack: Array,
    label: Array,
    parent: Array,
    order: Array,
) -> int:
    """List the nodes that stay in `order`, and return their number.

    Arrays are by node, and children come after their parents. `label` and `parent` are filled,
    and a collapsed node's `child_count` is set to 0. `errors` and `stack` are scratch.
    """
    for node in range(len(counts) - 1, -1, -1):
        label[node] = heaviest(counts[node], 0)
        errors[node] = total(counts[node]) - counts[node, label[node]]
        if collapse and child_count[node]:
            below = total(errors[first_child[node] : first_child[node] + child_count[node]])
            if below >= errors[node] - EPSILON - TIE:
                child_count[node] = 0
            else:
                errors[node] = below
    size, waiting, stack[0], parent[0] = 0, 1, 0, -1
    while waiting:
        waiting -= 1
        node = order[size] = stack[waiting]
        for branch in range(child_count[node] - 1, -1, -1):
            stack[waiting] = first_child[node] + branch
            parent[stack[waiting]] = size
            waiting += 1
        size += 1
    return size
