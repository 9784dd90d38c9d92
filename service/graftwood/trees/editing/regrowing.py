"""The edit `grow`: the learner finishes below a node, around what was made by hand."""

from dataclasses import replace

import numpy as np

from graftwood.trees.counting import cases_at
from graftwood.trees.editing.edits import Edit, refusal
from graftwood.trees.editing.nodes import EditTarget, Node, in_place_of, nodes_of
from graftwood.trees.options.choices import COMPACT_LEAVES, MOST_COMPACT_LEAVES
from graftwood.trees.options.pruning import Pruning, parse_pruning
from graftwood.trees.training import train


def grow(site: EditTarget, edit: Edit) -> list[Node]:
    """The node's branch grown anew. Hand-made nodes below it stay, with the tests above them."""
    tree, budget = site.tree, edit.get("max_leaves")
    if site.recipe.growth.algorithm == "compact":
        budget = budget or COMPACT_LEAVES
        if budget > MOST_COMPACT_LEAVES:
            raise refusal(f"max_leaves may be at most {MOST_COMPACT_LEAVES} with compact.")
    edit["max_leaves"] = budget
    span = range(site.node, tree.end[site.node])
    by_hand = [node for node in span if node in tree.edited] if site.children else []
    kept = {above for node in by_hand for above in tree.path(node)}
    by_errors = {"method": "ebp", "confidence": tree.estimate.confidence}
    growth = site.recipe.growth
    pruning = parse_pruning(None if growth.algorithm == "compact" else by_errors, growth)
    return grow_around(site, kept, budget, pruning)


def grow_around(
    site: EditTarget, kept: set[int], budget: int | None, pruning: Pruning
) -> list[Node]:
    """The site's branch with the `kept` nodes as they are, and their other children grown anew."""
    tree = site.tree
    span = range(site.node, tree.end[site.node])
    reached = [node for node in span if node == site.node or tree.parent[node] in kept]
    free = [node for node in reached if node not in kept and tree.weight[node] > 0]
    fixed = sum(bool(tree.is_leaf[node]) for node in reached if node not in free)
    if budget is not None and budget < fixed + len(free):
        detail = f"The hand-made nodes below node {site.node} need {fixed + len(free)} leaves."
        raise refusal(f"{detail} Raise max_leaves, or `prune` the node first.")
    grown = {}
    spare = None if budget is None else budget - fixed - len(free)
    free.sort(key=lambda node: tree.weight[node])  # what the light ones leave goes to the heavy
    for place, node in enumerate(free):
        share = tree.weight[node] / tree.weight[free[place:]].sum()
        most = None if spare is None else 1 + round(spare * share)
        grown[node] = _learn(site, node, most, pruning)
        if spare is not None:
            spare -= sum(each.feature < 0 for each in grown[node]) - 1
    return [
        each
        for node in reached
        for each in grown.get(node) or ([site.nodes[node]] if node in kept else site.branch(node))
    ]


def _learn(site: EditTarget, node: int, max_leaves: int | None, pruning: Pruning) -> list[Node]:
    """What the version's learner makes of the rows at a node."""
    tree, growth, old = site.tree, site.recipe.growth, site.nodes[node]
    cases, class_weights = cases_at(tree, node, site.table), None
    if tree.class_weights is not None:
        weights = cases.case_weights() / tree.class_weights[cases.labels]
        cases = replace(cases, weights=weights)
        if site.table.weights_are_rows and growth.algorithm == "compact":  # it divides no row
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
        site.recipe,
        growth=growth,
        pruning=pruning,
        class_weights=class_weights,
        settled_weights=True,
        max_leaves=max_leaves,
    )
    learned = site.recall(f"{node} {max_leaves}", lambda: train(cases, recipe, site.monitor).pruned)
    return in_place_of(old, nodes_of(learned))
