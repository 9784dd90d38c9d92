"""Passes from the leaves to the root. In pre-order, that is from the last node to the first."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import kernel, step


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
