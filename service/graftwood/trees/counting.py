"""Send rows down a tree as training does, and work out from the sums what each test achieves.

Prediction divides a row with a missing value among the branches by the tree's stored weights. Here
it is divided in proportion to the given rows, so the stored sums play no part.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graftwood.trees.conditions import Condition, condition_of
from graftwood.trees.evaluation.report import Importance
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.resources import blocks
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree


class WeightedRows(NamedTuple):
    """Some of a table's rows, in rising order, and the weight that each has at a node."""

    rows: Ints
    weights: Floats

    def take(self, places: Ints) -> "WeightedRows":
        return WeightedRows(self.rows[places], self.weights[places])


class Branch(NamedTuple):
    """The rows that a test sends to one child: those that match it, and a share of the missing."""

    child: int
    known: WeightedRows
    unknown: WeightedRows
    share: float

    def all_rows(self) -> WeightedRows:
        """Join the known and the missing rows.

        They are stored apart until needed, so that siblings can share one `unknown`.
        """
        if not len(self.unknown.rows) or not self.share:
            return self.known
        rows = np.concatenate([self.known.rows, self.unknown.rows])
        weights = np.concatenate([self.known.weights, self.unknown.weights * self.share])
        order = np.argsort(rows, kind="stable")
        return WeightedRows(rows, weights).take(order[weights[order] > 0])


def count_rows(tree: Tree, table: Table) -> Tree:
    """The tree with the true sums and stats of this table's rows.

    Its tests and labels stay as they are, and so does a value that was set by hand.

    - A row counts by its weight. The tree's class weights sway the shares of missing values, as
      they did in growing, but are not in the sums.
    - A row with a missing value is shared among the branches by their known weight, or equally if
      they have none. Under `most_common` it goes whole to the recorded branch, else the heaviest.
      A test's `missing_child` takes it whole. Under `stop` it stays at a test with none.
    - A row whose value has no branch stops at that test, as in predicting. It counts there and
      above, so the children then hold less than their parent.
    - A branch that no row reaches stays, with sums of zero. A tree document may not hold such a
      node, so remove or refuse it before storing the tree.
    """
    _check_fit(tree, table)
    sums = np.zeros((len(tree), tree.target.sum_count))
    everything, stats = _all_rows(tree, table), None
    if (of_none := tree.target.stats(table.y[:0], everything.weights[:0])) is not None:
        stats = np.tile(of_none, (len(tree), 1))
    waiting = [Branch(0, everything, everything, share=0.0)]
    while waiting:
        branch = waiting.pop()
        node, here = branch.child, branch.all_rows()
        sums[node] = tree.target.sums(table.y[here.rows], here.weights)
        if stats is not None:
            stats[node] = tree.target.stats(table.y[here.rows], here.weights)
        if len(here.rows) and not tree.is_leaf[node]:
            waiting += _divide(tree, node, table, here)
    if stats is not None and (own := sorted(tree.answer_set)):
        stats[own, 0] = tree.values[own, 0]
    return replace(tree, sums=tree.target.true_sums(sums), stats=stats)


def cases_at(tree: Tree, node: int, table: Table) -> Table:
    """The rows that `count_rows` sends to a node, as a learner sees them.

    Each has the weight with which it arrives, multiplied by any class weight of the tree.
    """
    here = _all_rows(tree, table)
    for child in tree.path(node)[1:]:
        branches = _divide(tree, int(tree.parent[child]), table, here)
        here = next(branch for branch in branches if branch.child == child).all_rows()
    return replace(table.take(here.rows), weights=here.weights)


def _check_fit(tree: Tree, table: Table) -> None:
    """Refuse a table whose codes differ from the tree's, since its indexes would be misread."""
    ours, theirs = ([(f.name, f.values) for f in each.features] for each in (tree, table))
    if ours != theirs or tree.target != replace(table.target, name=tree.target.name):
        raise ValueError("The table must have the tree's features, values and target, in order.")


def _all_rows(tree: Tree, table: Table) -> WeightedRows:
    return WeightedRows(np.arange(len(table)), table.weighted(tree.target).case_weights())


def _divide(tree: Tree, node: int, table: Table, here: WeightedRows) -> list[Branch]:
    """Divide the rows at a test among its children."""
    children = tree.children(node).tolist()
    cells = table.cells[tree.feature[node]][here.rows]
    conditions = [condition_of(tree, child) for child in children]
    places = _places_meeting(conditions, cells)
    unknown = here.take(np.isnan(cells).nonzero()[0])
    shares = _shares(tree, children, here, places) if len(unknown.rows) else [0.0] * len(children)
    return [
        Branch(child, here.take(own), unknown, share)
        for child, own, share in zip(children, places, shares, strict=True)
    ]


def _places_meeting(conditions: list[Condition], cells: Floats) -> list[Ints]:
    """For each of one test's conditions, the indexes of the cells that meet it."""
    if (threshold := conditions[0].up_to) is not None:
        return [(cells <= threshold).nonzero()[0], (cells > threshold).nonzero()[0]]
    # One sort, where a pass for each branch would be slow at a test with thousands of them.
    no_branch = len(conditions)
    branch_of = np.full(len(conditions[0].feature.values) + 1, no_branch)
    for branch, condition in enumerate(conditions):
        branch_of[list(condition.codes)] = branch
    # Missing and unseen cells both look up -1, the extra place at the end.
    branches = branch_of[np.fmax(cells, -1).astype(np.intp)]
    ends = np.bincount(branches, minlength=no_branch).cumsum()[:no_branch]
    return np.split(np.argsort(branches, kind="stable"), ends)[:no_branch]


def _shares(tree: Tree, children: list[int], here: WeightedRows, places: list[Ints]) -> list[float]:
    """The fraction of a missing-value row that each child gets. `places` are its known rows."""
    if tree.common[children].any():
        return [float(tree.common[child]) for child in children]
    weights = [float(here.weights[own].sum()) for own in places]
    if tree.missing == "stop":
        return [0.0] * len(children)
    if tree.missing == "most_common":
        heaviest = np.argmax(np.array(weights) >= max(weights) - TIE)
        return [float(branch == heaviest) for branch in range(len(children))]
    total = float(here.weights[np.sort(np.concatenate(places))].sum())
    return [weight / total if total else 1 / len(children) for weight in weights]


# What the tests achieve.

NOISE = 1e-12


def gains(weighted: Tree, criterion: str) -> Floats:
    """The impurity that each test removes, for each unit of its weight. NaN at a leaf."""
    weight = np.where(weighted.weight > 0, weighted.weight, 1.0)
    return np.where(weighted.is_leaf, np.nan, _removed_impurity(weighted, criterion)[1] / weight)


def feature_importance(tree: Tree) -> list[Importance]:
    """The tested features, the most important first.

    `importance` is a feature's share of the impurity that the tests remove, which for classes is
    Gini's. It comes from the sums, not from the recorded gains, which a graft leaves out of date.
    `usage` is the share of the training cases that meet a test of the feature.
    """
    weight, removed = _removed_impurity(tree, "gini")
    removed[removed < NOISE * weight * tree.target.learning.loss_unit(tree)] = 0.0
    total = removed.sum() or 1.0
    rows: list[Importance] = []
    for feature in np.unique(tree.feature[~tree.is_leaf]).tolist():
        tests = tree.feature == feature
        first = tests & (tree.tests_above(tests) == 0)
        rows.append(
            {
                "feature": tree.features[feature].name,
                "importance": float(removed[tests].sum() / total),
                "usage": min(float(tree.weight[first].sum() / tree.weight[0]), 1.0),
                "tests": int(tests.sum()),
            }
        )
    return sorted(rows, key=lambda row: -row["importance"])


def _removed_impurity(tree: Tree, criterion: str) -> tuple[Floats, Floats]:
    """Each node's weight, and the impurity that its test removes times that, class-weighted."""
    target = tree.target
    weight, own, before = np.empty((3, len(tree)))
    for nodes in blocks(*tree.sums.shape):
        sums = target.weighted_sums(tree.sums[nodes])
        weight[nodes], own[nodes] = target.weight(sums), target.impurity(sums, criterion)
        # Cases that stop at a test reach no child, and the test does nothing for them.
        first, end = tree.child_start[[nodes.start, nodes.start + len(sums)]]
        children, passed_on = tree.child_list[first:end], np.zeros(sums.shape)
        for part in blocks(len(children), target.sum_count):
            np.add.at(
                passed_on, tree.parent[children[part]] - nodes.start, tree.sums[children[part]]
            )
        before[nodes] = target.impurity(target.weighted_sums(passed_on), criterion)
    return weight, np.maximum(before - np.bincount(tree.parent[1:], own[1:], len(tree)), 0.0)
