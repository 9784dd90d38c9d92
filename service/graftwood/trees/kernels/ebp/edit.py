"""Changing the linked tree, and reading it out."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import kernel, step
from graftwood.trees.kernels.constants import LEAF, VALUE
from graftwood.trees.kernels.ebp.state import FULL, NODES, VALUES, Branches, Figures, Inputs, Links
from graftwood.trees.kernels.sorting import sort_by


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
    if used[NODES] + count > len(links.test) or used[VALUES] + value_count > len(links.values):
        used[FULL] = True
        return False
    for branch in range(count):
        if branches.child[branch] < 0:
            leaf = branches.child[branch] = used[NODES]
            used[NODES] += 1
            links.parent[leaf], links.first_child[leaf], links.test[leaf] = node, -1, LEAF
            figures.label[leaf], links.group_start[leaf] = figures.label[node], used[VALUES]
            if by_value:
                links.values[used[VALUES]] = branches.value[branch]
                used[VALUES] += 1
            else:
                list_other_values(
                    branches.child[:branch], branches.route[:value_count], links, used
                )
            links.group_size[leaf] = used[VALUES] - links.group_start[leaf]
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
def list_other_values(children: Array, route: Array, links: Links, used: Array) -> None:
    """Append every value that leads to none of these children."""
    for child in children:
        for place in range(links.group_size[child]):
            route[links.values[links.group_start[child] + place]] = 0
    for value in range(len(route)):
        if route[value] < 0:
            links.values[used[VALUES]] = value
            used[VALUES] += 1
        route[value] = -1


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
