"""Letting the learner grow around manual edits: the edit `grow`, and retraining."""

from dataclasses import replace
from functools import partial

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.conditions import condition_of, conditions
from graftwood.trees.counting import cases_at
from graftwood.trees.editing.edits import GrowEdit, refusal
from graftwood.trees.editing.nodes import EditTarget, Node, in_place_of, nodes_of, recount, tree_of
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import (
    COMPACT_LEAVES,
    MOST_COMPACT_LEAVES,
    Pruning,
    Recipe,
    parse_pruning,
)
from graftwood.trees.table import Table
from graftwood.trees.training import train
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed


def grow(target: EditTarget, edit: GrowEdit) -> list[Node]:
    """Regrow the node's branch. Hand-made nodes in it stay, with the tests above them."""
    tree, budget = target.tree, edit.get("max_leaves")
    if target.recipe.growth.algorithm == "compact":
        budget = budget or COMPACT_LEAVES
        if budget > MOST_COMPACT_LEAVES:
            raise refusal(f"max_leaves may be at most {MOST_COMPACT_LEAVES} with compact.")
    edit["max_leaves"] = budget
    span = range(target.node, tree.end[target.node])
    by_hand = [node for node in span if node in tree.edited] if target.children else []
    kept = {above for node in by_hand for above in tree.path(node)}
    by_errors = {"method": "ebp", "confidence": tree.estimate.confidence}
    growth = target.recipe.growth
    pruning = parse_pruning(None if growth.algorithm == "compact" else by_errors, growth)
    return grow_around(target, kept, budget, pruning)


def grow_around(
    target: EditTarget, kept: set[int], budget: int | None, pruning: Pruning
) -> list[Node]:
    """Regrow the target's branch, leaving the `kept` nodes as they are."""
    tree = target.tree
    span = range(target.node, tree.end[target.node])
    reached = [node for node in span if node == target.node or tree.parent[node] in kept]
    free = [node for node in reached if node not in kept and tree.weight[node] > 0]
    fixed = sum(bool(tree.is_leaf[node]) for node in reached if node not in free)
    if budget is not None and budget < fixed + len(free):
        detail = f"The hand-made nodes below node {target.node} need {fixed + len(free)} leaves."
        raise refusal(f"{detail} Raise max_leaves, or `prune` the node first.")
    grown = {}
    spare = None if budget is None else budget - fixed - len(free)
    free.sort(key=lambda node: tree.weight[node])  # heavy nodes get the budget that light ones left
    for place, node in enumerate(free):
        share = tree.weight[node] / tree.weight[free[place:]].sum()
        most = None if spare is None else 1 + round(spare * share)
        grown[node] = _learn(target, node, most, pruning)
        if spare is not None:
            spare -= sum(each.feature < 0 for each in grown[node]) - 1
    return [
        each
        for node in reached
        for each in grown.get(node)
        or ([target.nodes[node]] if node in kept else target.branch(node))
    ]


def _learn(target: EditTarget, node: int, max_leaves: int | None, pruning: Pruning) -> list[Node]:
    """Train a subtree on the rows at a node, with the version's own learner."""
    tree, growth, old = target.tree, target.recipe.growth, target.nodes[node]
    cases = cases_at(tree, node, target.table)
    if tree.target.is_weighted:
        weights = cases.case_weights() / tree.target.case_factors(cases.y)
        cases = replace(cases, weights=weights)
        if target.table.weights_are_rows and growth.algorithm == "compact":  # it divides no row
            cases = replace(cases, weights=weights.round(), weights_are_rows=True)
    if growth.max_depth is not None:
        growth = replace(growth, max_depth=max(growth.max_depth - old.depth, 0))
    if max_leaves == 1 or growth.max_depth == 0 or cases.is_constant:
        return [old.as_leaf()._replace(edited=False, own_answer=False)]
    if alpha := pruning.options.get("alpha"):  # a leaf's price is a share of the whole tree's loss
        whole, here = tree.target.weight(tree.target.weighted_sums(tree.sums[[0, node]])).tolist()
        unit = tree.target.learning.loss_unit
        whole, here = whole * unit(tree), here * unit(tree_of([old.as_leaf()], tree))
        pruning = Pruning(pruning.method, {**pruning.options, "alpha": alpha * whole / here})
    if growth.algorithm == "compact":
        max_leaves = min(max_leaves or COMPACT_LEAVES, MOST_COMPACT_LEAVES)
    recipe = replace(target.recipe, growth=growth, pruning=pruning, max_leaves=max_leaves)
    learn = partial(train, cases, recipe, target.monitor, target=tree.target.deciding_by(None))
    trained = target.recall(f"{node} {max_leaves}", lambda: learn().pruned)
    top, *below = (each._replace(origin=None) for each in nodes_of(trained))
    return in_place_of(old, [top._replace(origin=old.origin), *below])


# Retraining a whole edited tree on new rows.


def hand_made(tree: Tree) -> list[int]:
    """The nodes that a person edited: their test, their answer or their name, or by pruning."""
    return sorted({*tree.edited, *tree.names, *np.flatnonzero(tree.is_set_by_hand).tolist()})


def regrow(tree: Tree, table: Table, recipe: Recipe, monitor: Monitor | None = None) -> Tree:
    """Keep the hand-made nodes and the tests above them, and learn the rest from `table`.

    The table's values and classes begin with the tree's own. An edit that cannot be kept is refused
    by name, as `edit_not_kept`.
    """
    decided = {*tree.edited, *np.flatnonzero(tree.is_set_by_hand).tolist()}
    kept = decided.union(*(tree.path(node)[:-1] for node in hand_made(tree)))
    cases = _Cases(tree, table, recipe)
    nodes, sources = _skeleton(tree, kept, cases)
    target = EditTarget(cases.tree_of(nodes), nodes, 0, table, recipe, monitor or Monitor())
    grow = partial(grow_around, target, {at for at, node in enumerate(sources) if node in kept})
    # Edits may have taken the tree beyond its budget, and that size was approved with them.
    budget = recipe.max_leaves and max(recipe.max_leaves, tree.size()["leaves"])
    while True:
        grown = cases.tree_of(cases.counted(grow(budget, recipe.pruning)))
        if not (breach := breach_of(grown, recipe.growth.monotonic)):
            return grown
        # Each branch obeys `monotonic` by itself, and smaller branches conflict less often.
        if (budget := grown.size()["leaves"] - 1) < target.tree.size()["leaves"]:
            raise _refusal(tree, hand_made(tree), f"On these rows they break a rule. {breach}")


class _Cases:
    """Counts the new rows down a list of nodes."""

    def __init__(self, old: Tree, table: Table, recipe: Recipe) -> None:
        target = table.target.learning.weighted_by(recipe.class_weights, table)
        target = replace(target, name=old.target.name).deciding_by(recipe.decision)
        self._like = replace(old, features=table.features, target=target)
        self._weighted, self._criterion = table.weighted(target), recipe.growth.criterion

    def tree_of(self, nodes: list[Node]) -> Tree:
        like = self._like
        routes = like.missing != "most_common" and any(node.common for node in nodes)
        return tree_of(nodes, replace(like, routes_missing=like.routes_missing or routes))

    def counted(self, nodes: list[Node]) -> list[Node]:
        return recount(nodes, self.tree_of(nodes), self._weighted, self._criterion)


def _skeleton(tree: Tree, kept: set[int], cases: _Cases) -> tuple[list[Node], list[int]]:
    """Strip the tree to the `kept` nodes, recount it, and return its nodes and their old ids.

    The other children of a kept node become leaves.

    A branch that the learner made, and that no row reaches any more, is left out.
    """
    old = nodes_of(tree)
    sources = [node for node in range(len(tree)) if not node or tree.parent[node] in kept]
    bare = (old[node] if node in kept else old[node].as_leaf() for node in sources)
    nodes = cases.counted([node._replace(sums=()) for node in bare])
    reached = {
        source: node for source, node in zip(sources, nodes, strict=True) if not node.is_empty(tree)
    }
    made = hand_made(tree)
    for empty in (node for node in sources if node not in reached):
        test = int(tree.parent[empty])
        lost = [node for node in made if empty <= node < tree.end[empty]]
        if test in tree.edited:
            lost.insert(0, test)
        if not lost and sum(child in reached for child in tree.children(test).tolist()) < 2:
            lost = [node for node in made if test < node < tree.end[test]]
        if lost:
            branch = f"the branch “{condition_of(tree, empty).label()}” of node {test}"
            raise _refusal(tree, lost, f"None of the new rows reaches {branch}.")
    return list(reached.values()), list(reached)


def _refusal(tree: Tree, nodes: list[int], reason: str) -> InputError:
    edits = listed([_describe(tree, node) for node in nodes])
    return InputError("edit_not_kept", f"Retraining cannot keep {edits}. {reason}")


def _describe(tree: Tree, node: int) -> str:
    """What a person did at a node, and where that is."""
    parts = [f"the name “{tree.names[node]}”"] if node in tree.names else []
    if tree.is_set_by_hand[node]:
        parts.append(f"the {tree.target.learning.answer_noun} “{tree.title(node)}” set by hand")
    elif node in tree.edited:
        what = "leaf" if tree.is_leaf[node] else f"test of {tree.features[tree.feature[node]].name}"
        parts.append(f"the hand-made {what}")
    where = "; ".join(each.label() for each in conditions(tree, node))
    return f"{' and '.join(parts)} at node {node}" + (f" ({where})" if where else "")
