"""Applying a list of edits to a tree, and checking that the result is valid."""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.conditions import condition_of
from graftwood.trees.counting import cases_at
from graftwood.trees.editing.edits import MOST_EDITS, Edit, refusal
from graftwood.trees.editing.nodes import (
    LEAST_WEIGHT,
    EditTarget,
    Node,
    Recall,
    anew,
    nodes_of,
    recount,
    tree_of,
)
from graftwood.trees.editing.operations import OPERATIONS
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

MOST_NAMED = 3


class EditedTree(NamedTuple):
    """An edited tree. `edits` have their defaults filled in, so replaying them gives it again.

    new_ids: where each node of the original tree is now, unless an edit removed it.
    """

    tree: Tree
    edits: list[Edit]
    new_ids: dict[int, int]


def steer(
    tree: Tree,
    edits: list[Edit],
    table: Table,
    recipe: Recipe,
    monitor: Monitor | None = None,
    *,
    refit: bool = False,
    recall: Recall = anew,
) -> EditedTree:
    """Apply parsed edits. The tree's sums must be those of `table`, unless `refit` recounts it.

    A `recall` that is used again must be for the same tree, table and recipe.
    """
    monitor, rule = monitor or Monitor(), recipe.growth.monotonic
    tree = replace(tree, features=table.features)  # other rows may bring further values
    state = _State(tree, nodes_of(tree), table, recipe, monitor)
    if refit:
        state = state.refitted()
    edits = [edit.copy() for edit in edits]
    # Only the result must obey `monotonic`, so that one edit can mend what another broke.
    breach, blamed = breach_of(state.tree, rule), "`dataset`" if refit else "`decision`"
    for index, edit in enumerate(edits):
        monitor.report(index / len(edits))
        part = monitor.part(index / len(edits), (index + 1) / len(edits))
        try:
            state = state.after(edit, part, _recall_after(edits[:index], recall))
        except InputError as error:
            code = "empty_branch" if error.code == "empty_branch" else "invalid_edit"
            raise InputError(code, f"edits[{index}]: {error.detail}") from None
        blamed = blamed if breach else f"edits[{index}]"
        breach = breach_of(state.tree, rule)
    _refuse_unreached(state)
    if breach:
        raise InputError("not_monotonic", f"{blamed}: {breach}")
    new_ids = {node.origin: at for at, node in enumerate(state.nodes) if node.origin is not None}
    return EditedTree(state.tree, edits, new_ids)


def _recall_after(earlier: list[Edit], recall: Recall) -> Recall:
    """Add the earlier edits to the cache's keys, since they decide which rows reach a node."""
    return lambda place, learn: recall(f"{json.dumps(earlier, sort_keys=True)} {place}", learn)


def default_recipe(tree: Tree) -> Recipe:
    """Choose options for a tree that has none: a learner that treats missing values as it does."""
    growth = {"stop": {"algorithm": "compact"}, "most_common": {"missing": "most_common"}}
    own = growth.get(tree.missing) if tree.stats is None else None  # numbers have one learner
    return parse_recipe(
        {"task": tree.target.task, "growth": own, "decision": tree.target.decision_option}
    )


def stopping_warnings(tree: Tree, table: Table) -> list[str]:
    """Warn of tests that have no branch for some of the training rows that reach them."""
    passed_on = np.bincount(tree.parent[1:], tree.weight[1:], len(tree))
    nodes = np.flatnonzero(~tree.is_leaf & (passed_on < tree.weight * (1 - 1e-7))).tolist()
    warnings = [_stopping_warning(tree, node, table) for node in nodes[:MOST_NAMED]]
    if others := nodes[MOST_NAMED:]:
        warnings.append(f"Rows stop in the same way at the nodes {listed(others)}.")
    return warnings


def _stopping_warning(tree: Tree, node: int, table: Table) -> str:
    feature, children = tree.features[tree.feature[node]], tree.children(node)
    cells, lacking = cases_at(tree, node, table).cells[tree.feature[node]], []
    if feature.type == "categorical":
        routed = np.concatenate([tree.group(child) for child in children])
        codes = np.setdiff1d(cells[cells >= 0], routed)
        lacking = [repr(feature.values[int(code)]) for code in codes]
    noun = tree.target.learning.answer_noun
    what, key = (listed(lacking), "groups") if lacking else ("a missing value", "missing_child")
    return (
        f"The test of {feature.name!r} at node {node} has no branch for {what}, so such rows stop "
        f"there and get its {noun}. To give them a branch, `retest` it with `{key}`."
    )


@dataclass(frozen=True, eq=False)
class _State:
    """The tree between two edits, both as arrays and as records."""

    tree: Tree
    nodes: list[Node]
    table: Table
    recipe: Recipe
    monitor: Monitor

    def refitted(self) -> Self:
        target = self.tree.target.fitted_to(self.table.y, self.table.weights)
        like, cases = replace(self.tree, target=target), self.table.weighted(target)
        nodes = recount(self.nodes, like, cases, self.recipe.growth.criterion)
        return replace(self, tree=tree_of(nodes, like), nodes=nodes)

    def after(self, edit: Edit, monitor: Monitor, recall: Recall = anew) -> Self:
        tree, node = self.tree, edit["node"]
        if node >= len(tree):
            raise refusal(f"The tree has no node {node}; its nodes are 0 to {len(tree) - 1}.")
        target = EditTarget(tree, self.nodes, node, self.table, self.recipe, monitor, recall)
        branch = counted = OPERATIONS[edit["op"]](target, edit)
        if tree.missing != "most_common" or edit.get("missing_child") is not None:
            routes = tree.routes_missing or any(each.common for each in branch)
            tree = replace(tree, routes_missing=routes)
        if edit["op"] != "name":
            counted = recount(branch, tree, target.cases, self.recipe.growth.criterion)
        nodes = [*self.nodes[:node], *counted, *self.nodes[self.tree.end[node] :]]
        tree = tree_of(nodes, tree)
        for place, was in enumerate(branch):
            # One that other rows had left empty may yet be mended by a later edit.
            if place and tree.weight[node + place] <= LEAST_WEIGHT and not was.is_empty(tree):
                detail = f"No training row would reach {_branch(tree, node + place)}."
                raise InputError("empty_branch", f"{detail} {_remedy(tree, node, node + place)}")
        return replace(self, tree=tree, nodes=nodes)


def _branch(tree: Tree, node: int) -> str:
    return f"the branch “{condition_of(tree, node).label()}” of node {tree.parent[node]}"


def _remedy(tree: Tree, edited: int, empty: int) -> str:
    if tree.parent[empty] == edited:
        return "Choose a test that sends rows to each branch."
    return "First `prune`, `graft` or `merge` at that test."


def _refuse_unreached(state: _State) -> None:
    """Refuse branches that none of a refit's rows reach, and list the edits that remove them."""
    if not (empty := _unreached(state.tree)):
        return
    more = f", nor {len(empty) - 1:,} more" if len(empty) > 1 else ""
    detail = f"`dataset`: no row reaches {_branch(state.tree, empty[0])}{more}."
    mends: list[Edit] = []
    while empty and len(mends) < MOST_EDITS:
        mends.append(_mend(state.tree, int(state.tree.parent[empty[0]])))
        state = state.after(mends[-1], state.monitor)
        empty = _unreached(state.tree)
    advice = "Prune the version first." if empty else f"Add these edits: {json.dumps(mends)}"
    raise InputError("empty_branch", f"{detail} {advice}")


def _unreached(tree: Tree) -> list[int]:
    is_empty = tree.weight <= LEAST_WEIGHT
    return [int(node) for node in np.flatnonzero(is_empty & ~is_empty[tree.parent.clip(0)])]


def _mend(tree: Tree, node: int) -> Edit:
    """Suggest the smallest edit that removes a test's empty branches."""
    children = tree.children(node)
    is_empty = tree.weight[children] <= LEAST_WEIGHT
    heaviest = int(children[tree.weight[children].argmax()])
    if is_empty.all():
        return {"op": "prune", "node": node}
    if (~is_empty).sum() == 1:
        return {"op": "graft", "node": node, "child": heaviest}
    return {"op": "merge", "node": node, "children": [heaviest, *children[is_empty].tolist()]}
