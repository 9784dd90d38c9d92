"""Retraining an edited tree on new rows while keeping its manual edits."""

from dataclasses import replace
from functools import partial

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.conditions import condition_of, conditions
from graftwood.trees.decision import parse_decision
from graftwood.trees.editing.nodes import EditTarget, Node, nodes_of, own_classes, recount, tree_of
from graftwood.trees.editing.regrowing import grow_around
from graftwood.trees.editing.steering import LEAST_WEIGHT, decided_by
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Table
from graftwood.trees.targets.classes.target import with_target
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import resolve_weights, weigh_cases
from graftwood.trees.wording import listed


def hand_made(tree: Tree) -> list[int]:
    """The nodes that a person edited: their test, their class or their name, or by pruning."""
    return sorted({*tree.edited, *tree.names, *np.flatnonzero(own_classes(tree)).tolist()})


def regrow(tree: Tree, table: Table, recipe: Recipe, monitor: Monitor | None = None) -> Tree:
    """Keep the hand-made nodes and the tests above them, and learn the rest from `table`.

    The table's values and classes begin with the tree's own. An edit that cannot be kept is refused
    by name, as `edit_not_kept`.
    """
    decided = {*tree.edited, *np.flatnonzero(own_classes(tree)).tolist()}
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
        weights = resolve_weights(recipe.class_weights, table)
        like = with_target(
            replace(old, features=table.features), classes=table.classes, weights=weights
        )
        root = tree_of([Node(0)], with_target(like, decision=None))
        self._like = decided_by(root, parse_decision(recipe.decision, table.classes))
        self._weighted, self._criterion = weigh_cases(table, weights), recipe.growth.criterion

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
    nodes = cases.counted([node._replace(counts=()) for node in bare])
    reached = {
        source: node
        for source, node in zip(sources, nodes, strict=True)
        if np.sum(node.counts) > LEAST_WEIGHT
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
    if own_classes(tree)[node]:
        parts.append(f"the class “{tree.classes[tree.label[node]]}” set by hand")
    elif node in tree.edited:
        what = "leaf" if tree.is_leaf[node] else f"test of {tree.features[tree.feature[node]].name}"
        parts.append(f"the hand-made {what}")
    where = "; ".join(each.label() for each in conditions(tree, node))
    return f"{' and '.join(parts)} at node {node}" + (f" ({where})" if where else "")
