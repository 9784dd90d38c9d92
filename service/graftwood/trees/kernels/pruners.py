"""The loops of the pruners that only turn tests into leaves."""

from typing import NamedTuple

from graftwood.trees.kernels.compiler import Array, inline, kernel, step
from graftwood.trees.kernels.constants import BLEND, MOST_COMMON, TIE
from graftwood.trees.kernels.predict import branch_for
from graftwood.trees.kernels.routes import Routes
from graftwood.trees.kernels.vectors import sort_by

# Passes from the leaves to the root. In pre-order, that is from the last node to the first.


@kernel
def add_least_costs(parent: Array, is_leaf: Array, as_leaf: Array, kept: Array) -> None:
    """Add to each test's `kept` the cost of its children, each kept or cut as is cheaper."""
    for node in range(len(parent) - 1, 0, -1):
        kept[parent[node]] += as_leaf[node] if is_leaf[node] else min(as_leaf[node], kept[node])


@kernel
def raise_highest(parent: Array, figures: Array) -> None:
    """Replace each node's figure by the highest in its subtree."""
    for node in range(len(parent) - 1, 0, -1):
        figures[parent[node]] = max(figures[parent[node]], figures[node])


@step
def merge_heaps(first: int, second: int, keys: Array, left: Array, right: Array) -> int:
    """Join two skew heaps, the highest key on top, and return the top. -1 is the empty heap."""
    if first < 0 or second < 0:
        return max(first, second)
    if keys[first] < keys[second]:
        first, second = second, first
    top = first
    while second >= 0:
        rest = int(right[first])
        if rest < 0 or keys[rest] < keys[second]:
            rest, second = second, rest
        right[first], left[first] = left[first], rest
        first = rest
    return top


@kernel
def weakest_links(parent: Array, errors: Array, price: Array, sums: Array, links: Array) -> None:
    """Fill `price`: for each test, the least cost of a leaf at which the pruned tree lacks it.

    A subtree's heap holds the tests that it loses as the price rises. A test takes back the
    dearest of them for as long as they would outlast it, which makes the whole O(n log n).

    price: float64 (nodes,), zeros. sums: float64 (2, nodes), zeros. links: int64 (3, nodes), -1.
    """
    saved, added = sums[0], sums[1]  # errors saved and leaves added by keeping a test
    heap, left, right = links[0], links[1], links[2]
    for node in range(len(parent) - 1, -1, -1):
        top = int(heap[node])
        if added[node] > 0:
            saved[node] += errors[node]
            added[node] -= 1
            while top >= 0 and price[top] * added[node] >= saved[node]:
                saved[node] += saved[top]
                added[node] += added[top]
                top = merge_heaps(int(left[top]), int(right[top]), price, left, right)
            price[node] = max(saved[node] / added[node], 0.0)
            top = merge_heaps(top, node, price, left, right)
        if node:
            above = parent[node]
            saved[above] -= errors[node]
            added[above] += 1
            heap[above] = merge_heaps(int(heap[above]), top, price, left, right)
    for node in range(1, len(parent)):
        price[node] = min(price[node], price[parent[node]])


# Sending cases that a tree was not grown on down it, just as predicting does.


class HeldOutCases(NamedTuple):
    cells: Array  # float64 (features, cases)
    labels: Array  # int32
    weights: Array  # float64
    rule: int  # for missing values
    stop: Array


class Trail(NamedTuple):
    """Scratch, (nodes,) each: the nodes that one case reaches, parents first."""

    nodes: Array  # int32
    shares: Array  # float64; how much of the case gets there
    first: Array  # int32; where in the trail it goes next
    fanout: Array  # int32; to how many children. With none, this node answers.
    order: Array  # int32
    keys: Array  # float64


@step
def follow(routes: Routes, cases: HeldOutCases, case: int, trail: Trail) -> int:
    """Fill the trail of a case and return its length."""
    trail.nodes[0], trail.shares[0] = 0, 1.0
    place, size = 0, 1
    while place < size:
        node, child = int(trail.nodes[place]), -1
        trail.first[place] = size
        if routes.feature[node] >= 0:
            cell, threshold = cases.cells[routes.feature[node], case], routes.threshold[node]
            if cell == cell and threshold == threshold:
                child = node + 1 if cell <= threshold else int(routes.end[node + 1])
            elif cell == cell:
                child = branch_for(routes, node, int(cell))
            elif cases.rule == MOST_COMMON or routes.routed[node]:
                child = int(routes.common[node])
            elif cases.rule == BLEND:
                each = node + 1
                while each < routes.end[node]:
                    trail.nodes[size] = each
                    trail.shares[size] = trail.shares[place] * routes.share[each]
                    each, size = int(routes.end[each]), size + 1
        if child >= 0:
            trail.nodes[size], trail.shares[size] = child, trail.shares[place]
            size += 1
        trail.fanout[place] = size - trail.first[place]
        place += 1
    return size


@kernel
def count_errors(routes: Routes, cases: HeldOutCases, trail: Trail, totals: Array) -> None:
    """Count each node's errors on the cases.

    totals: float64 (3, nodes); gets the weight that reaches each node, the part that is not of its
        class, and the part of that which goes no further.
    """
    for case in range(len(cases.labels)):
        if cases.stop[0]:
            return
        for place in range(follow(routes, cases, case, trail)):
            node, weight = trail.nodes[place], cases.weights[case] * trail.shares[place]
            totals[0, node] += weight
            if routes.label[node] != cases.labels[case]:
                totals[1, node] += weight
                if trail.fanout[place] == 0:
                    totals[2, node] += weight


@inline
def mix(routes: Routes, trail: Trail, place: int, sign: float, blend: Array) -> None:
    """Add a node's part of the answer to `blend`, or with a `sign` of -1 take it out."""
    for label in range(len(blend)):
        blend[label] += sign * trail.shares[place] * routes.answers[trail.nodes[place], label]


@inline
def likeliest(blend: Array, scale: Array) -> int:
    """The first class with the highest blended probability, after class weights."""
    best, label = 0.0, 0
    for each in range(len(blend)):
        best = max(best, blend[each] * scale[each])
    while blend[label] * scale[label] < best - TIE:
        label += 1
    return label


@kernel
def count_nested_errors(
    routes: Routes,
    cases: HeldOutCases,
    trail: Trail,
    cut_at: Array,
    scale: Array,
    blend: Array,
    changes: Array,
) -> None:
    """Count the errors of ever smaller trees, in which a test is a leaf from `cut_at[test]` on.

    A case's answer changes only where a test on its trail is cut, so those alone are visited.
    scale: float64 (classes,), the class weights over their highest. blend: scratch like it.
    changes: float64 (2, trees + 1); gets the change, from each tree to the next, in the weight of
        the misclassified cases and in the sum of their squared weights.
    """
    for case in range(len(cases.labels)):
        if cases.stop[0]:
            return
        size = follow(routes, cases, case, trail)
        for label in range(len(blend)):
            blend[label] = 0.0
        tests = deciders = decider = 0  # `decider` sums their ids, so it names a lone one
        for place in range(size - 1, -1, -1):
            if trail.fanout[place]:
                trail.order[tests], trail.keys[place] = place, cut_at[trail.nodes[place]]
                tests += 1
            else:
                mix(routes, trail, place, 1.0, blend)
                deciders, decider = deciders + 1, decider + trail.nodes[place]
        if deciders > 1:  # a single path is in order already
            sort_by(trail.order[:tests], trail.keys)

        tree, done, was_wrong, weight = 0, 0, 0, cases.weights[case]
        while True:
            while done < tests and trail.keys[trail.order[done]] <= tree:
                place = trail.order[done]
                mix(routes, trail, place, 1.0, blend)
                deciders, decider = deciders + 1 - trail.fanout[place], decider + trail.nodes[place]
                for below in range(trail.first[place], trail.first[place] + trail.fanout[place]):
                    mix(routes, trail, below, -1.0, blend)
                    decider -= trail.nodes[below]
                done += 1
            answer = routes.label[decider] if deciders == 1 else likeliest(blend, scale)
            wrong = int(answer != cases.labels[case])
            changes[0, tree] += (wrong - was_wrong) * weight
            changes[1, tree] += (wrong - was_wrong) * weight * weight
            if done == tests:
                break
            tree, was_wrong = int(trail.keys[trail.order[done]]), wrong
