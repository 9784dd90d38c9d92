"""The edit `grow`: the learner regrows the branch below a node, keeping manual edits."""

from dataclasses import replace

import numpy as np

from graftwood.trees.counting import cases_at
from graftwood.trees.editing.edits import Edit, refusal
from graftwood.trees.editing.nodes import EditTarget, Node, in_place_of, nodes_of
from graftwood.trees.options.choices import COMPACT_LEAVES, MOST_COMPACT_LEAVES
from graftwood.trees.options.pruning import Pruning, parse_pruning
from graftwood.trees.training import train


def grow(target: EditTarget, edit: Edit) -> list[Node]:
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
    cases, class_weights = cases_at(tree, node, target.table), None
    if tree.class_weights is not None:
        weights = cases.case_weights() / tree.class_weights[cases.labels]
        cases = replace(cases, weights=weights)
        if target.table.weights_are_rows and growth.algorithm == "compact":  # it divides no row
            cases = replace(cases, weights=weights.round(), weights_are_rows=True)
        class_weights = dict(zip(tree.classes, tree.class_weights.tolist(), strict=True))
    if growth.max_depth is not None:
        growth = replace(growth, max_depth=max(growth.max_depth - old.depth, 0))
    if max_leaves == 1 or growth.max_depth == 0 or len(np.unique(cases.labels)) < 2:
        return [old.as_leaf()._replace(edited=False, own_class=False)]
    if alpha := pruning.options.get("alpha"):  # a leaf's price is a share of the whole tree's cases
        scale = 1.0 if tree.class_weights is None else tree.class_weights
        whole, here = (tree.counts[[0, node]] * scale).sum(axis=1).tolist()
        pruning = Pruning(pruning.method, {**pruning.options, "alpha": alpha * whole / here})
    if growth.algorithm == "compact":
        max_leaves = min(max_leaves or COMPACT_LEAVES, MOST_COMPACT_LEAVES)
    recipe = replace(
        target.recipe,
        growth=growth,
        pruning=pruning,
        class_weights=class_weights,
        settled_weights=True,
        max_leaves=max_leaves,
    )
    trained = target.recall(
        f"{node} {max_leaves}", lambda: train(cases, recipe, target.monitor).pruned
    )
    return in_place_of(old, nodes_of(trained))
