"""The walk from the bottom up that keeps, prunes or grafts each test."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from graftwood.trees.kernels.compiler import Array, kernel, step
from graftwood.trees.kernels.constants import GRAFT, KEEP, LEAF, PRUNE, TIE, VALUE
from graftwood.trees.kernels.ebp.divide import (
    count_run,
    divide,
    graft_trial,
    leaf_estimate,
    share_out,
    take_run,
)
from graftwood.trees.kernels.ebp.state import (
    FULL,
    JUDGE,
    LOGGED,
    NODES,
    SEND_DOWN,
    VALUES,
    VISITS,
    Branches,
    Figures,
    Inputs,
    Links,
    Runs,
    StepLog,
)
from graftwood.trees.kernels.vectors import add, clear, heaviest, sort_by, total

# Changing the linked tree, and reading it out.


@intrinsic  # type: ignore[untyped-decorator]
def claim(_context: Any, counter: Any, _amount: Any) -> Any:
    """Add to an int64 array's first item and return what it held, safely from any thread."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, arguments[1], "monotonic")

    return types.int64(counter, types.int64), generate


@step
def raise_branch(node: int, branch: int, links: Links, figures: Figures) -> None:
    """Put a child's test and children in its parent's place."""
    links.source[node], links.test[node] = links.source[branch], links.test[branch]
    links.feature[node], links.threshold[node] = links.feature[branch], links.threshold[branch]
    figures.label[node], figures.raised[node] = figures.label[branch], True
    child = links.first_child[node] = links.first_child[branch]
    while child >= 0:
        links.parent[child], child = node, links.next_sibling[child]


@step
def add_leaves(
    node: int,
    count: int,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    branches: Branches,
    used: Array,
) -> bool:
    """Make a leaf of each branch that has no child. False if there is no room for them."""
    value_count, by_value = inputs.value_count[links.feature[node]], links.test[node] == VALUE
    for branch in range(count):
        if branches.child[branch] < 0:
            size = 1 if by_value else value_count
            leaf, start = claim(used[NODES:], 1), claim(used[VALUES:], size)
            if leaf >= len(links.test) or start + size > len(links.values):
                used[FULL] = True
                return False
            links.parent[leaf], links.first_child[leaf], links.test[leaf] = node, -1, LEAF
            figures.label[leaf], branches.child[branch] = figures.label[node], leaf
            if by_value:
                links.values[start] = branches.value[branch]
            else:
                size = list_other_values(
                    branches.child[:branch], branches.route[:value_count], links, start
                )
            links.group_start[leaf], links.group_size[leaf] = start, size
        first_value = links.values[links.group_start[branches.child[branch]]]
        branches.order[branch], branches.keys[branch] = branch, first_value if by_value else branch
    sort_by(branches.order[:count], branches.keys)
    later = -1
    for place in range(count - 1, -1, -1):
        child = branches.child[branches.order[place]]
        links.next_sibling[child], later = later, child
    links.first_child[node] = later
    return True


@step
def list_other_values(children: Array, route: Array, links: Links, start: int) -> int:
    """List from `start` every value that leads to none of these children; return their number."""
    for child in children:
        for place in range(links.group_size[child]):
            route[links.values[links.group_start[child] + place]] = 0
    size = 0
    for value in range(len(route)):
        if route[value] < 0:
            links.values[start + size] = value
            size += 1
        route[value] = -1
    return size


@kernel
def list_nodes(first_child: Array, next_sibling: Array, parent: Array, order: Array) -> int:
    """Fill `order` with the nodes that hang from the root, in pre-order; return their number."""
    size = node = 0
    while True:
        order[size], size = node, size + 1
        if first_child[node] >= 0:
            node = first_child[node]
            continue
        while node and next_sibling[node] < 0:
            node = parent[node]
        if not node:
            return size
        node = next_sibling[node]


# The walk from the bottom up that keeps, prunes or grafts each test.

MARGIN = 0.1 + TIE
"""The smaller tree wins unless it is expected to make more than a tenth of an error more."""


@kernel
def prune_subtree(
    root: int,
    stage: int,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    runs: Runs,
    branches: Branches,
    log: StepLog,
    counters: Array,
    used: Array,
) -> None:
    """Prune below `root`, whose run and counts are set. The links take the place of a stack."""
    node, entering = root, stage != JUDGE
    while not (used[FULL] or inputs.stop[0]):
        if entering and links.test[node] != LEAF:
            send_down(node, inputs, links, figures, runs, branches, used)
            if stage == SEND_DOWN:
                return
            node = links.first_child[node]
        else:
            if entering:
                figures.label[node] = heaviest(figures.counts[node], figures.label[node])
                figures.estimate[node] = leaf_estimate(figures.counts[node], inputs)
                figures.shared[node] = False
            elif (
                judge(node, inputs, links, figures, runs, branches, log, counters, used) == GRAFT
                and stage != JUDGE
            ):
                entering = True  # the raised branch is pruned again, with all the node's cases
                continue
            if node == root:
                return
            entering = links.next_sibling[node] >= 0
            node = links.next_sibling[node] if entering else links.parent[node]
        if entering and links.test[node] != LEAF:
            take_run(node, links.parent[node], runs, used)
            counters[VISITS] += 1
            figures.visit[node] = counters[VISITS]


@step
def send_down(
    node: int,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    runs: Runs,
    branches: Branches,
    used: Array,
) -> None:
    """Divide a test's cases among its children, and recount each child's classes."""
    figures.label[node] = heaviest(figures.counts[node], figures.label[node])
    count = divide(node, inputs, links, runs, branches)
    if branches.child[count - 1] < 0 and not add_leaves(
        node, count, inputs, links, figures, branches, used
    ):
        return
    share_out(count, runs, branches)
    clear(branches.unknown)
    count_run(runs.unknown_start[node], runs.end[node], 1.0, inputs.labels, runs, branches.unknown)
    for branch in range(count):
        child = branches.child[branch]
        counts, figures.known[child] = figures.counts[child], branches.known[branch]
        clear(counts)
        count_run(branches.start[branch], branches.end[branch], 1.0, inputs.labels, runs, counts)
        add(branches.unknown, counts, branches.share[branch])


@step
def judge(
    node: int,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    runs: Runs,
    branches: Branches,
    log: StepLog,
    counters: Array,
    used: Array,
) -> int:
    """Compare the three estimates of a test whose children are pruned, and act on the result."""
    keep, shared = 0.0, runs.unknown_start[node] < runs.end[node]
    child = largest = links.first_child[node]
    while child >= 0:
        keep, shared = keep + figures.estimate[child], shared or figures.shared[child]
        if figures.known[child] >= figures.known[largest] - TIE:
            largest = child
        child = links.next_sibling[child]
    leaf = leaf_estimate(figures.counts[node], inputs)
    graft = leaf if inputs.grafting else math.inf
    if inputs.grafting and links.test[largest] != LEAF:
        graft = graft_trial(node, largest, inputs, links, figures, runs, branches, used)

    action = KEEP
    if leaf <= keep + MARGIN and leaf <= graft + MARGIN:
        action, links.test[node], links.first_child[node] = PRUNE, LEAF, -1
    elif graft <= keep + MARGIN:
        action = GRAFT
    figures.estimate[node] = leaf if action == PRUNE else keep
    figures.shared[node], figures.judged[node] = shared and action == KEEP, figures.visit[node]

    row = counters[LOGGED]
    if row == len(log.node):
        used[FULL] = True
        return KEEP
    log.node[row], log.source[row] = node, links.source[node]
    log.visit[row], log.action[row] = figures.visit[node], action
    log.cases[row], log.keep[row], log.leaf[row] = total(figures.counts[node]), keep, leaf
    log.graft[row] = graft if inputs.grafting else math.nan
    counters[LOGGED] += 1
    if action == GRAFT:
        raise_branch(node, largest, links, figures)
    return action
