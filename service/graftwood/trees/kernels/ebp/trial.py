"""The graft trial: the estimate of a test's largest branch if it took all the test's cases."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import step
from graftwood.trees.kernels.constants import LEAF
from graftwood.trees.kernels.ebp.divide import (
    copy_run,
    count_run,
    divide,
    leaf_estimate,
    share_out,
    take_run,
)
from graftwood.trees.kernels.ebp.state import FULL, Branches, Figures, Inputs, Links, Runs
from graftwood.trees.kernels.vectors import add, clear


@step
def graft_trial(
    node: int,
    largest: int,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    runs: Runs,
    branches: Branches,
    used: Array,
) -> float:
    """The errors expected of the branch `largest` if it took all of `node`'s cases.

    `largest` is a test, and has just been pruned. If it shared out no unknown values, its own
    cases would end where they did before. Then only the other cases are sent down, and are added
    to the counts that its leaves already hold.
    """
    start, end, top = runs.start[node], runs.end[node], runs.top[node]
    adding = not figures.shared[largest]
    if adding:
        part_start, part_end = runs.part_start[largest], runs.part_end[largest]
        if top + (end - start) - (part_end - part_start) > len(runs.cases):
            used[FULL] = True
            return 0.0
        place = copy_run(start, part_start, 1.0, top, runs)
        place = copy_run(part_end, runs.unknown_start[node], 1.0, place, runs)
        end = copy_run(runs.unknown_start[node], end, 1.0 - runs.share[largest], place, runs)
        start, top = top, end
    runs.start[largest], runs.end[largest], runs.top[largest] = start, end, top

    estimate, here = 0.0, largest
    while True:
        estimate += try_test(here, adding, inputs, links, figures, runs, branches)
        parent, here = here, links.first_child[here]
        while here < 0 or not must_descend(here, parent, adding, links, runs):
            if here >= 0:
                here = links.next_sibling[here]
            elif parent == largest:
                return estimate
            else:
                parent, here = links.parent[parent], links.next_sibling[parent]
        if inputs.stop[0] or not take_run(here, parent, runs, used):
            return 0.0


@step
def must_descend(child: int, parent: int, adding: bool, links: Links, runs: Runs) -> bool:
    """Whether a child is a test that the trial's cases must go through."""
    reached = runs.part_start[child] < runs.part_end[child]
    reached |= runs.unknown_start[parent] < runs.end[parent]
    return bool(links.test[child] != LEAF and (reached or not adding))


@step
def try_test(
    node: int,
    adding: bool,
    inputs: Inputs,
    links: Links,
    figures: Figures,
    runs: Runs,
    branches: Branches,
) -> float:
    """Divide a test's run, and sum the estimates of the children that need no more dividing."""
    count, counts = divide(node, inputs, links, runs, branches), branches.counts
    for branch in range(count):
        if adding and branches.child[branch] >= 0:
            branches.known[branch] += figures.known[branches.child[branch]]
    share_out(count, runs, branches)
    has_unknown = runs.unknown_start[node] < runs.end[node]
    clear(branches.unknown)
    count_run(runs.unknown_start[node], runs.end[node], 1.0, inputs.labels, runs, branches.unknown)

    estimate = 0.0
    for branch in range(count):
        child, start, end = branches.child[branch], branches.start[branch], branches.end[branch]
        if adding and start == end and not has_unknown:
            estimate += figures.estimate[child]
        elif child < 0 or links.test[child] == LEAF:
            clear(counts)
            if adding and child >= 0:
                add(figures.counts[child], counts, 1.0)
            add(branches.unknown, counts, branches.share[branch])
            count_run(start, end, 1.0, inputs.labels, runs, counts)
            estimate += leaf_estimate(counts, inputs)
    return estimate
