"""Sending cases down a stored test, and down its largest branch to try a graft."""

from graftwood.trees.kernels import bounds
from graftwood.trees.kernels.compiler import Array, inline, step
from graftwood.trees.kernels.constants import LEAF, POSITIVE, SUBSET, THRESHOLD
from graftwood.trees.kernels.ebp.state import FULL, Branches, Figures, Inputs, Links, Runs
from graftwood.trees.kernels.vectors import add, clear, copy, heaviest, total

# Sending cases down a stored test.

# These are plain Python, so the kernels can call them only once Numba knows of them.
for plain in (
    bounds.estimate,
    bounds.extra_errors,
    bounds.wilson_limit,
    bounds.binomial_limit,
    bounds.beta_fraction,
):
    step(plain)


@inline
def leaf_estimate(counts: Array, inputs: Inputs) -> float:
    """The errors expected of a leaf with these class weights."""
    weight = total(counts)
    errors = max(weight - counts[heaviest(counts, 0)], 0.0)
    return bounds.estimate(weight, errors, inputs.bound, inputs.confidence, inputs.z)


@inline
def count_run(start: int, end: int, factor: float, labels: Array, runs: Runs, out: Array) -> None:
    """Add the class weights of a run, times `factor`, to `out`."""
    cases, weights = runs.cases[start:end], runs.weights[start:end]
    for index in range(len(cases)):
        out[labels[cases[index] & POSITIVE] & POSITIVE] += factor * weights[index]


@inline
def copy_run(start: int, end: int, factor: float, place: int, runs: Runs) -> int:
    """Copy a run to `place`, with its weights times `factor`, and return where the copy ends."""
    copy(runs.cases[start:end], runs.cases[place:])
    source, destination = runs.weights[start:end], runs.weights[place:]
    for index in range(len(source)):
        destination[index] = factor * source[index]
    return place + len(source)


@step
def divide(node: int, inputs: Inputs, links: Links, runs: Runs, branches: Branches) -> int:
    """Sort the node's run by branch, fill `branches` (but for `share`), and return their number.

    The stored branches come first, in order, and then those that values with no branch need.
    """
    start, end = runs.start[node], runs.end[node]
    if links.test[node] == THRESHOLD:
        divide_at_threshold(node, inputs, links, runs, branches)
        return 2
    count = find_branches(node, runs.cases[start:end], inputs, links, branches)
    branch_of, ends, known = branches.branch_of, branches.end, branches.known
    for branch in range(count + 1):
        ends[branch], known[branch] = 0, 0.0
    copy(runs.cases[start:end], branches.cases)
    copy(runs.weights[start:end], branches.weights)
    for index in range(end - start):
        branch = branch_of[index] = (count if branch_of[index] < 0 else branch_of[index]) & POSITIVE
        ends[branch] += 1
        known[branch] += branches.weights[index]
    place = start
    for branch in range(count + 1):
        branches.start[branch], ends[branch], place = place, place, place + ends[branch]
    for index in range(end - start):
        branch = branch_of[index] & POSITIVE
        place = ends[branch]
        runs.cases[place], runs.weights[place] = branches.cases[index], branches.weights[index]
        ends[branch] = place + 1
    runs.unknown_start[node] = branches.start[count]
    return count


@inline
def divide_at_threshold(
    node: int, inputs: Inputs, links: Links, runs: Runs, branches: Branches
) -> None:
    """Do `divide`'s work at a threshold test: low cases stay, and the others move behind them.

    This is the commonest test, so its loops count with arithmetic and have no jump to mispredict.
    """
    start, end, first = runs.start[node], runs.end[node], links.first_child[node]
    second, threshold = links.next_sibling[first], links.threshold[node]
    column, sides = inputs.cells[links.feature[node]], branches.branch_of
    cases, weights = runs.cases[start:end], runs.weights[start:end]
    if_unknown = 0 if links.common[first] else 1 if links.common[second] else 2
    for index in range(len(cases)):  # apart from the moving, so that cache misses overlap
        cell = column[cases[index] & POSITIVE]
        sides[index] = cell > threshold if cell == cell else if_unknown
    lows = highs = 0
    low_weight = high_weight = 0.0
    for index in range(len(cases)):
        case, weight, side = cases[index], weights[index], sides[index]
        # Highs fill the copy from its start, and unknowns from its end.
        aside = (highs if side < 2 else len(cases) - 1 - (index - lows - highs)) & POSITIVE
        cases[lows & POSITIVE], weights[lows & POSITIVE] = case, weight
        branches.cases[aside], branches.weights[aside] = case, weight
        lows, low_weight = lows + (side == 0), low_weight + weight * (side == 0)
        highs, high_weight = highs + (side == 1), high_weight + weight * (side == 1)
    known = lows + highs
    copy(branches.cases[:highs], cases[lows:])
    copy(branches.weights[:highs], weights[lows:])
    copy(branches.cases[known : len(cases)], cases[known:])
    copy(branches.weights[known : len(cases)], weights[known:])
    branches.child[0], branches.start[0], branches.end[0] = first, start, start + lows
    branches.child[1], branches.start[1], branches.end[1] = second, start + lows, start + known
    branches.known[0], branches.known[1] = low_weight, high_weight
    runs.unknown_start[node] = start + known


@inline
def find_branches(node: int, cases: Array, inputs: Inputs, links: Links, branches: Branches) -> int:
    """Fill `branch_of`, with -1 for a case that is shared out."""
    column, route, branch_of = inputs.cells[links.feature[node]], branches.route, branches.branch_of
    count, common, child = 0, -1, links.first_child[node]
    while child >= 0:
        branches.child[count], common = child, count if links.common[child] else common
        for place in range(links.group_size[child]):
            route[links.values[links.group_start[child] + place]] = count
        count, child = count + 1, links.next_sibling[child]

    stored, one_for_all = count, links.test[node] == SUBSET
    cells = branches.weights
    for index in range(len(cases)):  # a loop of its own, so that the cache misses overlap
        cells[index] = column[cases[index] & POSITIVE]
    for index in range(len(cases)):
        cell = cells[index]
        branch = route[int(cell) & POSITIVE] if cell == cell else common
        if branch < 0 and cell == cell:
            if count == stored or not one_for_all:
                branches.child[count], branches.value[count] = -1, int(cell)
                route[int(cell)] = count
                count += 1
            branch = count - 1
        branch_of[index] = branch
    for branch in range(count):
        child = branches.child[branch]
        if child < 0:
            route[branches.value[branch]] = -1
        else:
            for place in range(links.group_size[child]):
                route[links.values[links.group_start[child] + place]] = -1
    return count


@inline
def share_out(count: int, runs: Runs, branches: Branches) -> None:
    """Give each branch its share of the unknown cases, and tell each child where its part is."""
    known = total(branches.known[:count])
    for branch in range(count):
        branches.share[branch] = branches.known[branch] / known if known > 0.0 else 1.0 / count
        child = branches.child[branch]
        if child >= 0:
            runs.part_start[child] = branches.start[branch]
            runs.part_end[child], runs.share[child] = branches.end[branch], branches.share[branch]


@step
def take_run(child: int, parent: int, runs: Runs, used: Array) -> bool:
    """Set a child's run from its part of its parent's. False if the stack has no room for it."""
    start, end, top = runs.part_start[child], runs.part_end[child], runs.top[parent]
    unknown_start, unknown_end = runs.unknown_start[parent], runs.end[parent]
    if unknown_start < unknown_end:
        if top + end - start + unknown_end - unknown_start > len(runs.cases):
            used[FULL] = True
            return False
        start, end = top, copy_run(start, end, 1.0, top, runs)
        end = top = copy_run(unknown_start, unknown_end, runs.share[child], end, runs)
    runs.start[child], runs.end[child], runs.top[child] = start, end, top
    return True


# The graft trial: the estimate of a test's largest branch if it took all the test's cases.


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
