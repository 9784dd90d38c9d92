"""The loop that grows a subtree from a stack of waiting nodes, a slice of work at a time."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import kernel, step
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing.categorical import categorical_offer, categorical_test
from graftwood.trees.kernels.growing.choose import choose_feature, collect_offers
from graftwood.trees.kernels.growing.divide import mark_branches, may_split, weigh_children
from graftwood.trees.kernels.growing.partition import (
    partition_cases,
    partition_many_ways,
    partition_two_ways,
)
from graftwood.trees.kernels.growing.record import median_branch, record_groups, record_threshold
from graftwood.trees.kernels.growing.state import (
    ARENA_WANTED,
    END,
    FRESH,
    NEXT_BRANCH,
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
    Offers,
    Rules,
    Scan,
    Tally,
)
from graftwood.trees.kernels.vectors import total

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
    offers: Offers,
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
            node, start, end, columns, rules, arena, nodes, used, scan, tally, groups, offers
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
    offers: Offers,
) -> bool:
    """Record the node's test and its children, or return False if it stays a leaf."""
    counts = nodes.counts[node]
    if not may_split(counts, nodes.depth[node], rules):
        return False
    collect_offers(start, end, counts, columns, rules, arena, scan, tally, groups, offers)
    feature = choose_feature(columns.in_mean, rules, offers)
    if feature < 0 or offers.gain[feature] < rules.min_gain - TIE or columns.stop[0]:
        return False
    nodes.feature[node], nodes.gain[node] = feature, max(offers.gain[feature], 0.0)
    value_count, common = columns.value_count[feature], -1
    if value_count < 0:
        low, entries = offers.low[feature], arena.entries[columns.place[feature]]
        record_threshold(node, low, offers.high[feature], nodes, used)
        if rules.most_common:
            common = median_branch(columns.cells[feature], entries[start:end], low, scan.weight_of)
    else:
        # Later features have used the tally since, so the winner's groups are found again.
        cases, weights = arena.cases[start:end], arena.weights[start:end]
        rows = categorical_offer(
            feature, columns, cases, weights, total(counts), rules, tally, groups, offers
        )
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
    partition_cases(start, end, taking, arena, division)
    if len(arena.entries) and is_last and taken <= 2:
        partition_two_ways(start, end, taking, arena.entries, division, buffer)
    elif len(arena.entries):
        partition_many_ways(start, end, taking, arena.entries, division, buffer)


@step
def push(stack: Array, used: Array, node: int, start: int, end: int, next_branch: int) -> None:
    waiting = stack[used[WAITING]]
    waiting[NODE], waiting[NEXT_BRANCH] = node, next_branch
    waiting[START], waiting[END] = start, end
    used[WAITING] += 1
