"""The walk from the bottom up that keeps, prunes or grafts each test."""

import math

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import kernel, step
from graftwood.trees.kernels.constants import GRAFT, KEEP, LEAF, PRUNE, TIE
from graftwood.trees.kernels.ebp.divide import (
    count_run,
    divide,
    leaf_estimate,
    share_out,
    take_run,
)
from graftwood.trees.kernels.ebp.edit import add_leaves, raise_branch
from graftwood.trees.kernels.ebp.state import (
    FULL,
    LOGGED,
    VISITS,
    Branches,
    Figures,
    Inputs,
    Links,
    Runs,
    StepLog,
)
from graftwood.trees.kernels.ebp.trial import graft_trial
from graftwood.trees.kernels.vectors import add, clear, heaviest, total

MARGIN = 0.1 + TIE
"""The smaller tree wins unless it is expected to make more than a tenth of an error more."""


@kernel
def prune_subtree(
    root: int,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    runs: Runs,
    branches: Branches,
    log: StepLog,
    used: Array,
) -> None:
    """Prune below `root`, whose run and counts are set. The links take the place of a stack."""
    node, entering = root, True
    while not (used[FULL] or inputs.stop[0]):
        if entering and links.test[node] != LEAF:
            send_down(node, inputs, links, figures, runs, branches, used)
            node = links.first_child[node]
        else:
            if entering:
                figures.label[node] = heaviest(figures.counts[node], figures.label[node])
                figures.estimate[node] = leaf_estimate(figures.counts[node], inputs)
                figures.shared[node] = False
            elif judge(node, inputs, links, figures, runs, branches, log, used) == GRAFT:
                entering = True  # the raised branch is pruned again, with all the node's cases
                continue
            if node == root:
                return
            entering = links.next_sibling[node] >= 0
            node = links.next_sibling[node] if entering else links.parent[node]
        if entering and links.test[node] != LEAF:
            take_run(node, links.parent[node], runs, used)
            used[VISITS] += 1
            figures.visit[node] = used[VISITS]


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

    row = used[LOGGED]
    if row == len(log.node):
        used[FULL] = True
        return KEEP
    log.node[row], log.source[row] = node, links.source[node]
    log.visit[row], log.action[row] = figures.visit[node], action
    log.cases[row], log.keep[row], log.leaf[row] = total(figures.counts[node]), keep, leaf
    log.graft[row] = graft if inputs.grafting else math.nan
    used[LOGGED] += 1
    if action == GRAFT:
        raise_branch(node, largest, links, figures)
    return action
