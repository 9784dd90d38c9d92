"""The loop that grows a subtree from a stack of waiting nodes, a slice of work at a time."""

import math

from graftwood.trees.kernels.compiler import Array, kernel, step
from graftwood.trees.kernels.constants import EPSILON, LEAF, THRESHOLD, TIE
from graftwood.trees.kernels.growing.categorical import (
    categorical_candidates,
    categorical_test,
    fill_histogram,
)
from graftwood.trees.kernels.growing.divide import (
    mark_branches,
    may_split,
    partition_cases,
    partition_many_ways,
    partition_two_ways,
    weigh_children,
)
from graftwood.trees.kernels.growing.entries import slot_of
from graftwood.trees.kernels.growing.numeric import known_size, lower_median, numeric_candidate
from graftwood.trees.kernels.growing.state import (
    ARENA_WANTED,
    BELOW_MEAN,
    CANDIDATE,
    CASE_BITS,
    CASE_MASK,
    END,
    FRESH,
    GAIN_RATIO,
    GINI,
    NEXT_BRANCH,
    NO_SPLIT,
    NODE,
    NODES,
    START,
    VALUES,
    WAITING,
    Arena,
    Division,
    EncodedTable,
    Groups,
    Nodes,
    Rules,
    Scan,
    SplitCandidates,
    Tally,
)
from graftwood.trees.kernels.impurity import impurity
from graftwood.trees.kernels.vectors import clear, copy, heaviest, total

# Writing down a node's chosen test and its children.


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
def value_in_slot(slot: int, column: Array, cases: Array) -> float:
    index = 0
    while cases[index] >> CASE_BITS != slot:
        index += 1
    return float(column[cases[index] & CASE_MASK])


@step
def median_branch(column: Array, cases: Array, entries: Array, low: float, weight_of: Array) -> int:
    """The branch of a threshold test that the node's lower median takes."""
    middle = lower_median(entries[: known_size(entries)], weight_of)
    return int(value_in_slot(slot_of(entries[middle]), column, cases) > low)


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


# The loop that grows a subtree from a stack of waiting nodes, a slice of work at a time.

BATCH_FACTOR = 3
"""Every child gets the unknown cases. So that a wide test cannot fill the memory with copies,
children get their runs in batches of at most this many times their parent's cases."""


@kernel
def grow_slice(
    budget: int,
    columns: EncodedTable,
    rules: Rules,
    arena: Arena,
    nodes: Nodes,
    stack: Array,
    used: Array,
    scan: Scan,
    tally: Tally,
    groups: Groups,
    division: Division,
    candidates: SplitCandidates,
) -> None:
    """Work until no node waits, about `budget` cases have been handled, or a buffer is short.

    stack: int64 (capacity, 4), a stack whose runs lie in the arena in the same order.
    """
    widest = len(tally.values)
    while used[WAITING] and budget > 0 and not columns.stop[0]:
        if (
            used[NODES] + widest > len(nodes.test)
            or used[VALUES] + widest > len(nodes.values)
            or used[WAITING] + widest > len(stack)
            or used[ARENA_WANTED] > len(arena.cases)
        ):
            return
        used[WAITING] -= 1
        waiting = stack[used[WAITING]]
        node, start, end, branch = waiting[NODE], waiting[START], waiting[END], waiting[NEXT_BRANCH]
        cases, weights = arena.cases[start:end], arena.weights[start:end]
        budget -= len(cases) + 16  # a node has a cost of its own, however few its cases
        if branch == FRESH and not find_test(
            node, start, end, columns, rules, arena, nodes, used, scan, tally, groups, candidates
        ):
            continue
        unknowns = mark_branches(node, columns, cases, weights, nodes, division)
        if branch == FRESH:
            children = nodes.counts[nodes.first_child[node] : used[NODES]]
            weigh_children(children, columns.labels, cases, weights, division, tally.unknown)
        hand_down(
            node, start, end, max(branch, 0), unknowns, rules, arena, nodes, stack, used, division,
            scan.buffer,
        )  # fmt: skip


@step
def find_test(
    node: int,
    start: int,
    end: int,
    columns: EncodedTable,
    rules: Rules,
    arena: Arena,
    nodes: Nodes,
    used: Array,
    scan: Scan,
    tally: Tally,
    groups: Groups,
    candidates: SplitCandidates,
) -> bool:
    """Record the node's test and its children, or return False if it stays a leaf."""
    counts = nodes.counts[node]
    if not may_split(counts, nodes.depth[node], rules):
        return False
    find_candidates(start, end, counts, columns, rules, arena, scan, tally, groups, candidates)
    feature = choose_feature(columns.in_mean, rules, candidates)
    if feature < 0 or candidates.gain[feature] < rules.min_gain - TIE or columns.stop[0]:
        return False
    nodes.feature[node], nodes.gain[node] = feature, max(candidates.gain[feature], 0.0)
    value_count, common = columns.value_count[feature], -1
    cases, weights = arena.cases[start:end], arena.weights[start:end]
    if value_count < 0:
        column, entries = columns.cells[feature], arena.entries[columns.place[feature]]
        low = value_in_slot(candidates.low[feature], column, cases)
        high = value_in_slot(candidates.high[feature], column, cases)
        record_threshold(node, low, high, nodes, used)
        if rules.most_common:
            common = median_branch(column, cases, entries[start:end], low, scan.weight_of)
    else:
        # Later features have used the tally since, so the winner's groups are found again.
        rows = categorical_candidates(
            feature, feature + 1, columns, cases, weights, total(counts), rules, tally, groups,
            candidates,
        )  # fmt: skip
        test = categorical_test(value_count, rules)
        common = record_groups(node, test, rows, value_count, tally, nodes, used)
    nodes.common[node] = common if rules.most_common else -1
    return True


@step
def hand_down(
    node: int,
    start: int,
    end: int,
    first_branch: int,
    unknowns: int,
    rules: Rules,
    arena: Arena,
    nodes: Nodes,
    stack: Array,
    used: Array,
    division: Division,
    buffer: Array,
) -> None:
    """Give a run and a place on the stack to the next batch of children that may split."""
    first, count = nodes.first_child[node], nodes.child_count[node]
    branch, size, taken = first_branch, 0, 0
    while branch < count:
        if may_split(nodes.counts[first + branch], nodes.depth[node] + 1, rules):
            if size + division.sizes[branch] + unknowns > BATCH_FACTOR * (end - start):
                break
            size += division.sizes[branch] + unknowns
            division.taking[taken] = branch
            taken += 1
        branch += 1
    if taken == 0:
        return

    is_last = branch == count
    place = start if is_last else end  # the last batch takes its parent's room
    if place + size > len(arena.cases):
        used[ARENA_WANTED] = place + size
        push(stack, used, node, start, end, first_branch)
        return
    if not is_last:
        push(stack, used, node, start, end, branch)
    taking = division.taking[:taken]
    for branch in range(count):
        division.starts[branch] = -1
    for branch in taking:
        division.starts[branch], place = place, place + division.sizes[branch] + unknowns
        push(stack, used, first + branch, division.starts[branch], place, FRESH)
    copy(arena.cases[start:end], division.cases)
    if len(arena.entries) and is_last and taken <= 2:
        partition_two_ways(start, end, taking, arena.entries, division, buffer)
    elif len(arena.entries):
        partition_many_ways(start, end, taking, unknowns, arena.entries, division, buffer)
    partition_cases(start, end, taking, arena, division)


@step
def push(stack: Array, used: Array, node: int, start: int, end: int, next_branch: int) -> None:
    waiting = stack[used[WAITING]]
    waiting[NODE], waiting[NEXT_BRANCH] = node, next_branch
    waiting[START], waiting[END] = start, end
    used[WAITING] += 1


# Putting grown nodes in pre-order, without the subtrees that C4.5 collapses.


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


# Finding each feature's best test at a node, and choosing among those candidates.


@step
def find_candidates(
    start: int,
    end: int,
    counts: Array,
    columns: EncodedTable,
    rules: Rules,
    arena: Arena,
    scan: Scan,
    tally: Tally,
    groups: Groups,
    candidates: SplitCandidates,
) -> None:
    """Fill `candidates` with each feature's best test of the cases from `start` to `end`.

    counts: float64 (classes,), the class weights of the cases in the arena's run.
    """
    cases, weights, weight = arena.cases[start:end], arena.weights[start:end], total(counts)
    mixture, unweighted = impurity(counts, rules.criterion == GINI), True
    for index in range(len(cases)):
        unweighted &= weights[index] == 1.0
    if len(arena.entries) and (rules.most_common or not unweighted):
        for index in range(len(cases)):
            scan.weight_of[cases[index] >> CASE_BITS & CASE_MASK] = weights[index]
    if columns.codes.shape[1]:
        fill_histogram(columns, cases, weights, tally)
    features = len(columns.cells)
    categorical_candidates(
        0, features, columns, cases, weights, weight, rules, tally, groups, candidates
    )
    for feature in range(features):
        if columns.value_count[feature] < 0:
            entries = arena.entries[columns.place[feature]][start:end]
            candidates.status[feature] = numeric_candidate(
                feature, entries, counts, weight, mixture, unweighted, rules, scan, candidates
            )


@step
def choose_feature(in_mean: Array, rules: Rules, candidates: SplitCandidates) -> int:
    """The winner, or -1. Candidates that a rule excludes get that rule as their status."""
    by_ratio = rules.criterion == GAIN_RATIO
    least_gain = mean_gain(in_mean, candidates) - EPSILON if by_ratio else -math.inf
    winner, best = -1, -math.inf
    for feature in range(len(in_mean)):
        if candidates.status[feature] != CANDIDATE:
            continue
        gain, split = candidates.gain[feature], candidates.split[feature]
        if gain < least_gain - TIE:
            candidates.status[feature] = BELOW_MEAN
        elif split <= (EPSILON if by_ratio else 0.0) + TIE:
            candidates.status[feature] = NO_SPLIT
        elif (worth := gain / split if by_ratio else gain) > best + TIE:
            winner, best = feature, worth
    return winner


@step
def mean_gain(in_mean: Array, candidates: SplitCandidates) -> float:
    """The candidates' mean gain. With none it is infinite, so that no feature reaches it."""
    gains, count = 0.0, 0
    for feature in range(len(in_mean)):
        if candidates.status[feature] == CANDIDATE and in_mean[feature]:
            gains, count = gains + candidates.gain[feature], count + 1
    return gains / count if count else math.inf
