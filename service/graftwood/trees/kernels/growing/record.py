"""Writing down a node's chosen test and its children."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import step
from graftwood.trees.kernels.constants import LEAF, THRESHOLD
from graftwood.trees.kernels.growing.entries import case_of
from graftwood.trees.kernels.growing.numeric import known_size, lower_median
from graftwood.trees.kernels.growing.state import NODES, VALUES, Nodes, Tally
from graftwood.trees.kernels.vectors import clear, heaviest


@step
def add_children(node: int, test: int, count: int, nodes: Nodes, used: Array) -> int:
    """Give a node a test with `count` empty leaves, and return the first of them."""
    first = int(used[NODES])
    nodes.test[node], nodes.first_child[node], nodes.child_count[node] = test, first, count
    nodes.common[node] = -1
    for child in range(first, first + count):
        nodes.test[child], nodes.depth[child] = LEAF, nodes.depth[node] + 1
        nodes.child_count[child] = nodes.group_size[child] = nodes.group_start[child] = 0
        clear(nodes.counts[child])
    used[NODES] += count
    return first


@step
def record_threshold(node: int, low: float, high: float, nodes: Nodes, used: Array) -> None:
    add_children(node, THRESHOLD, 2, nodes, used)
    nodes.low[node], nodes.high[node] = low, high


@step
def median_branch(column: Array, entries: Array, low: float, weight_of: Array) -> int:
    """The branch of a threshold test that the node's lower median takes."""
    middle = lower_median(entries[: known_size(entries)], weight_of)
    return int(column[case_of(entries[middle])] > low)


@step
def record_groups(
    node: int, test: int, rows: int, value_count: int, tally: Tally, nodes: Nodes, used: Array
) -> int:
    """Make a child of each group in the tally, and return the commonest value's branch.

    If a value at the node is in no group, a last child takes every value that is in none.
    """
    group_of, groups, has_rest = tally.group_of[:rows], 0, False
    for row in range(rows):
        groups, has_rest = max(groups, group_of[row] + 1), has_rest or group_of[row] < 0
    first = add_children(node, test, groups + int(has_rest), nodes, used)
    for row in range(rows):
        if group_of[row] >= 0:
            nodes.group_size[first + group_of[row]] += 1
    for child in range(first, first + groups):
        nodes.group_start[child] = used[VALUES]
        used[VALUES] += nodes.group_size[child]
        nodes.group_size[child] = 0
    for row in range(rows):
        if group_of[row] >= 0:
            child = first + group_of[row]
            nodes.values[nodes.group_start[child] + nodes.group_size[child]] = tally.values[row]
            nodes.group_size[child] += 1
    if has_rest:
        record_rest(first + groups, rows, value_count, tally, nodes, used)
    commonest = group_of[heaviest(tally.weights[:rows], 0)]
    return int(commonest) if commonest >= 0 else groups


@step
def record_rest(
    child: int, rows: int, value_count: int, tally: Tally, nodes: Nodes, used: Array
) -> None:
    """Give a child every value that is in none of the tally's groups."""
    nodes.group_start[child], row = used[VALUES], 0
    for value in range(value_count):
        present = row < rows and tally.values[row] == value
        if not (present and tally.group_of[row] >= 0):
            nodes.values[used[VALUES]] = value
            used[VALUES] += 1
        row += present
    nodes.group_size[child] = used[VALUES] - nodes.group_start[child]
