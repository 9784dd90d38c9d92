"""Measuring a tree on a test table: overall, at each leaf, and for each group of rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from graftwood.trees.evaluation.groups import SMALL, proxies
from graftwood.trees.evaluation.metrics import GradedCases, evaluator_for
from graftwood.trees.evaluation.report import Breakdown, GroupPerformance, LeafPerformance, Report
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree


class Grouping(NamedTuple):
    """A column's groups. `codes` has an index into `names` for each case."""

    names: tuple[str, ...]
    codes: Ints


def evaluate(tree: Tree, test: Table, groups: Mapping[str, Grouping] | None = None) -> Report:
    """Measure a tree on a table that was read by the tree's own features and target."""
    evaluator, predictor = evaluator_for(tree.target.task), Predictor(tree)
    predictions = predictor.predict(test.cells)
    graded = evaluator.grade(tree, test, predictions)
    population = Population.of(predictor, test.cells, graded, predictions.nodes)
    return {
        "method": "test_dataset",
        "rows": len(test),
        "cases": float(graded.weights.sum()),
        **evaluator.figures(graded, tree, test.cells),
        "leaves": population.leaves(),
        "blended_rows": int((predictions.nodes < 0).sum()),
        "stability": population.stability(),
        "groups": break_down(graded, groups or {}, (tree, test)),
    }


# How test rows are spread over the leaves, compared with the training rows.

ALL_SUMS, FEWEST_LEAVES, MOST_LEAVES = 4_000, 20, 300
"""A report lists as many leaves as fit in `ALL_SUMS` sums, within these bounds."""
NOISE = 1e-6
"""Stored counts are rounded: a test that keeps less than this share of its cases keeps none."""


@dataclass(frozen=True, eq=False)
class Population:
    """How a table's rows are spread over the nodes where they end: leaves, or fallback tests.

    A blended row is divided among its leaves as its answer is, so every row counts once in all.
    rows, weight: float64 (nodes,). sums: float64 (nodes, sums), the evaluator's `leaf_sums`.
    effective: float64 (nodes,), how many rows of equal weight would tell as much (Kish's size).
    """

    tree: Tree
    rows: Floats
    weight: Floats
    sums: Floats
    effective: Floats

    @classmethod
    def of(cls, predictor: Predictor, cells: Floats, graded: GradedCases, nodes: Ints) -> Self:
        """Count graded cases by node. `nodes` are the `nodes` of the predictions for them."""
        whole, size, weights = np.flatnonzero(nodes >= 0), len(predictor.tree), graded.weights
        sums_of = partial(evaluator_for(graded.target.task).leaf_sums, graded)
        scaled = weights / weights.max()
        rows, cases, squares = (
            np.bincount(nodes[whole], each[whole], size).astype(float)
            for each in (np.ones(len(nodes)), scaled, scaled**2)
        )
        sums = sums_of(whole, weights[whole], nodes[whole], size)
        for node, at, shares in divide_blends(predictor, cells, np.flatnonzero(nodes < 0)):
            rows[node] += shares.sum()
            cases[node] += (shares * scaled[at]).sum()
            squares[node] += (shares * scaled[at] ** 2).sum()
            sums[node] += sums_of(at, shares * weights[at], np.zeros_like(at), 1)[0]
        effective = np.divide(cases**2, squares, out=rows.copy(), where=squares > 0)
        return cls(predictor.tree, rows, cases * weights.max(), sums, effective)

    def stability(self) -> float | None:
        """The population stability index over every leaf, or None if the tree has no counts."""
        training, now = ending_weight(self.tree), self.weight
        if not training.any():
            return None
        used = (training > 0) | (now > 0)
        before, after = training[used] / training.sum(), now[used] / now.sum()
        # An empty leaf would make it infinite, so it counts as half a row, if that is fewer.
        half = 0.5 / self.rows.sum()
        before = np.where(before > 0, before, np.minimum(half, after))
        after = np.where(after > 0, after, np.minimum(half, before))
        return float(((after - before) * np.log(after / before)).sum())

    def leaves(self) -> list[LeafPerformance]:
        """The leaves in order; if they are many, the largest, then one entry for all the rest."""
        tree, now = self.tree, self.weight
        nodes = np.flatnonzero(tree.is_leaf | (self.rows > 0))
        size = now / now.sum() + ending_weight(tree) / (tree.weight[0] or 1.0)
        nodes = nodes[np.argsort(-size[nodes], kind="stable")]
        most = min(max(ALL_SUMS // self.sums.shape[1], FEWEST_LEAVES), MOST_LEAVES)
        listed = [self._describe(node, [node]) for node in sorted(nodes[:most].tolist())]
        return [*listed, self._describe(None, nodes[most:])] if len(nodes) > most else listed

    def _describe(self, node: int | None, nodes: Ints | list[int]) -> LeafPerformance:
        rows, effective = float(self.rows[nodes].sum()), float(self.effective[nodes].sum())
        evaluator = evaluator_for(self.tree.target.task)
        return {
            "node": node,
            "rows": int(rows) if rows.is_integer() else rows,
            "effective_rows": effective,
            **evaluator.leaf_figures(self.tree, node, self.sums[nodes].sum(axis=0), effective),
        }


def ending_weight(tree: Tree) -> Floats:
    """float64 (nodes,): the training cases that went no further than each node."""
    kept = tree.weight - np.bincount(tree.parent[1:], tree.weight[1:], len(tree))
    return np.where(kept > NOISE * tree.weight, kept, 0.0)


def divide_blends(
    predictor: Predictor, cells: Floats, rows: Ints
) -> Iterator[tuple[int, Ints, Floats]]:
    """Divide blended rows among the nodes where they end. Yields a node, its rows and shares."""
    tree, routes = predictor.tree, predictor.routes
    pending = [(0, rows, np.ones(len(rows)))] if len(rows) else []
    while pending:
        node, rows, shares = pending.pop()
        if tree.is_leaf[node]:
            yield node, rows, shares
            continue
        values = cells[tree.feature[node], rows]
        missing, branch = np.isnan(values), _branches(predictor, node, values)
        if routes.routed[node]:
            branch[missing], missing = routes.common[node], np.zeros_like(missing)
        if (stopped := (branch < 0) & ~missing).any():
            yield node, rows[stopped], shares[stopped]
        for child in tree.children(node).tolist():
            if (going := missing | (branch == child)).any():
                parts = np.where(missing, shares * routes.share[child], shares)
                pending.append((child, rows[going], parts[going]))


def _branches(predictor: Predictor, node: int, values: Floats) -> Ints:
    """The child that each value leads to from a test, or -1."""
    tree, routes = predictor.tree, predictor.routes
    if tree.test[node] == THRESHOLD:
        sides = np.where(values <= tree.threshold[node], node + 1, tree.end[node + 1])
        return np.where(np.isnan(values), -1, sides)
    own = slice(routes.start[node], routes.start[node + 1])
    known, children = routes.values[own], routes.children[own]
    at = np.minimum(np.searchsorted(known, values), len(known) - 1)
    return np.where(known[at] == values, children[at], -1)


# Outcomes broken down by a column, which the tree need not use.

ALL_FIGURES, MOST_GROUPS = 400, 60
"""A column lists `ALL_FIGURES` sets of figures, in at most `MOST_GROUPS` groups."""


class GroupSums:
    """Sums over the groups of one column. An array has one for each group, listed or not."""

    def __init__(self, grouping: Grouping, weights: Floats, most: int) -> None:
        self._codes, self._weights = grouping.codes, weights
        self.rows = np.bincount(grouping.codes, minlength=len(grouping.names))
        self.cases = self.of(np.ones(len(weights)))
        self.is_large = self.rows >= SMALL
        largest = np.argsort(-self.rows, kind="stable")[: np.count_nonzero(self.rows)]
        self._listed, self._others = np.sort(largest[:most]), largest[most:]
        self.names = [*(grouping.names[code] for code in self._listed.tolist()), None]

    def of(self, each: Floats | Flags) -> Floats:
        """Each group's sum of a figure that every case has, by weight."""
        return np.bincount(self._codes, self._weights * each, len(self.rows)).astype(float)

    def shown(self, sums: Floats | Ints) -> list[float]:
        """The sums of the listed groups, then one for all the others if there are any."""
        others = [float(sums[self._others].sum())] if len(self._others) else []
        return [*sums[self._listed].tolist(), *others]

    def members(self) -> list[Ints]:
        """The numbers of the cases in each group that is shown."""
        found = [np.flatnonzero(self._codes == code) for code in self._listed.tolist()]
        others = np.flatnonzero(np.isin(self._codes, self._others))
        return [*found, others] if len(others) else found

    def highest(self, each: Flags) -> Ints:
        """The cases of the large group with the highest share of `each`, if any group is large."""
        if not len(large := np.flatnonzero(self.is_large)):
            return large
        return np.flatnonzero(
            self._codes == large[(self.of(each)[large] / self.cases[large]).argmax()]
        )


def break_down(
    graded: GradedCases, groups: Mapping[str, Grouping], tested: tuple[Tree, Table] | None = None
) -> list[Breakdown]:
    """Each column's groups. With `tested`, a tree and the graded cases, its proxies too."""
    found: list[Breakdown] = []
    for name, grouping in groups.items():
        found.append({"column": name, "groups": _groups(graded, grouping)})
        if tested:
            found[-1]["proxies"] = proxies(*tested, *grouping)
    return found


def _groups(graded: GradedCases, grouping: Grouping) -> list[GroupPerformance]:
    evaluator = evaluator_for(graded.target.task)
    most = min(ALL_FIGURES // evaluator.figures_a_group(graded), MOST_GROUPS)
    sums = GroupSums(grouping, graded.weights, most)
    columns = sums.shown(sums.rows), sums.shown(sums.cases), evaluator.group_figures(graded, sums)
    return [
        {"group": sums.names[at], "rows": int(rows), "cases": cases, "small": rows < SMALL, **own}
        for at, (rows, cases, own) in enumerate(zip(*columns, strict=True))
    ]
