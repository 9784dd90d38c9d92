"""Error-based pruning, written as the manual says it: every trial sends every case down."""

import copy
import math

from tests.trees.kernels.naive_grow import TIE, Node, branch_of, count, divide, first_best


def prune(table, node, cases, estimate, grafting, decisions, trial=False):
    """Prune `node` in place and return its estimate. A trial only recounts."""
    node.counts = count(table, cases)
    node.label = first_best(node.counts, node.label)
    weight = node.counts.sum()
    leaf = estimate.errors(weight, weight - node.counts[node.label])
    if not node.children:
        return leaf
    add_leaves(table, node, cases)
    parts, known = divide(table, node, cases)
    keep = sum(
        prune(table, child, part, estimate, grafting, decisions, trial)
        for child, part in zip(node.children, parts, strict=True)
    )
    if trial:
        return keep
    largest = node.children[max(b for b, own in enumerate(known) if own >= max(known) - TIE)]
    graft = math.inf
    if grafting:
        graft = prune(table, copy.deepcopy(largest), cases, estimate, grafting, [], trial=True)
    if leaf <= min(keep, graft) + 0.1 + TIE:
        decisions.append(("prune", keep, leaf, graft))
        vars(node).update(vars(Node(node.counts, node.label, grafted=node.grafted)))
        return leaf
    if graft <= keep + 0.1 + TIE:
        decisions.append(("graft", keep, leaf, graft))
        vars(node).update(vars(largest))
        for moved in node.walk():
            moved.grafted = True
        return prune(table, node, cases, estimate, grafting, decisions)
    decisions.append(("keep", keep, leaf, graft))
    return keep


def add_leaves(table, node, cases):
    cells = {table.cells[node.feature][row] for row, _ in cases}
    new = [[c] for c in cells if not math.isnan(c) and branch_of(node, c) is None]
    if new and node.test == "subset":
        values = range(len(table.features[node.feature].values))
        new = [[value for value in values if branch_of(node, value) is None]]
    for group in new:
        place = (
            sum(old < group for old in node.groups) if node.test == "value" else len(node.groups)
        )
        node.groups.insert(place, group)
        node.children.insert(place, Node(node.counts, node.label, grafted=node.grafted))
