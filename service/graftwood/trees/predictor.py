"""Predicting with a tree: one row in plain Python, or many in a compiled kernel."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from graftwood.trees.kernels.constants import MISSING_RULES, REASONS, THRESHOLD, TIE
from graftwood.trees.kernels.routes import Routes
from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.resources import thread_count, thread_pool
from graftwood.trees.table import Feature, Flags, Floats, Ints
from graftwood.trees.tree import Tree, starts

__all__ = [
    "MISSING_RULES",
    "REASONS",
    "Fallback",
    "MissingRule",
    "Prediction",
    "Predictions",
    "Predictor",
]

CELLS_A_ROW = 4
"""Predicting a row is about as much work as this many cells are in growing. It sets the threads."""
KEPT_PROBABILITIES = 100_000
"""Leaves' predictions are cached until they hold this many numbers. The rest are made on demand."""

MissingRule = Literal["blend", "stop", "most_common"]
_Step = tuple[int, float, int, dict[float, int] | None]
"""A test's feature, threshold, second child, and for a category its child by value."""


class Fallback(NamedTuple):
    """The test at which a row could go no further, and why: one of `REASONS`."""

    node: int
    feature: int
    reason: str


class Prediction(NamedTuple):
    """The prediction for one row.

    The target's `outputs` make an answer of its `label` and `values`, such as a class and the
    probabilities. `node` is where the row ended, or None for a blend: a row that a missing value
    divided among several nodes. `shares` pairs each of those nodes with its fraction of the row.
    """

    label: int
    values: tuple[float, ...]
    node: int | None
    missing: tuple[int, ...]
    fallback: Fallback | None
    shares: tuple[tuple[int, float], ...]


class Predictions(NamedTuple):
    """The predictions for many rows, as arrays with an entry for each row.

    -1 means a blend in `nodes`, and no fallback in `fallback_nodes`. `reasons` index `REASONS`.
    """

    labels: Ints
    values: Floats
    nodes: Ints
    fallback_nodes: Ints
    reasons: Ints
    missing: Flags


class Predictor:
    """Predicts with one tree. It never changes, so threads may share it."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.routes = lay_routes(tree)
        self._answers: dict[int, Prediction] = {}
        self._most_answers = KEPT_PROBABILITIES // tree.values.shape[1]

    @cached_property
    def _steps(self) -> list[_Step | None]:
        """Each node's test in plain Python, which is quickest for one row. None at a leaf."""
        tree, routes = self.tree, self.routes
        steps: list[_Step | None] = [None] * len(tree)
        start, values, children = routes.start.tolist(), routes.values, routes.children
        pairs = list(zip(values.astype(float).tolist(), children.tolist(), strict=True))
        tests = np.flatnonzero(~tree.is_leaf)
        columns = (tests, tree.feature[tests], tree.threshold[tests], tree.end[tests + 1])
        for node, feature, threshold, second in zip(*(c.tolist() for c in columns), strict=True):
            branches = dict(pairs[start[node] : start[node + 1]]) or None
            steps[node] = (feature, threshold, second, branches)
        return steps

    def predict_row(self, cells: Sequence[float], missing: str | None = None) -> Prediction:
        """Answer one row of `cells`, one a feature. `missing` overrides the tree's rule."""
        node = self.descend(cells, 0)
        if self._steps[node] is None:
            return self._answers.get(node) or self._leaf_answer(node)
        return self._answer_from_test(cells, node, missing or self.tree.missing)

    def last_unsplit_node(self, cells: Sequence[float]) -> int:
        """For a blended row, the first test at which a missing value divided it."""
        return self._answer_from_test(cells, 0, "stop").shares[0][0]

    def descend(self, cells: Sequence[float], node: int) -> int:
        """Go down to a leaf, or to a test where the cell is missing or has no branch."""
        steps = self._steps
        while (step := steps[node]) is not None:
            feature, threshold, second, branches = step
            cell = cells[feature]
            if branches is not None:
                if cell not in branches:
                    break
                node = branches[cell]
            elif cell <= threshold:
                node += 1
            elif cell > threshold:
                node = second
            else:
                break
        return node

    def _leaf_answer(self, node: int) -> Prediction:
        answer = self._answer(node)
        if len(self._answers) < self._most_answers:
            self._answers[node] = answer
        return answer

    def _answer(self, node: int) -> Prediction:
        values = tuple(self.tree.values[node].tolist())
        return Prediction(int(self.tree.label[node]), values, node, (), None, ((node, 1.0),))

    def _answer_from_test(self, cells: Sequence[float], start: int, rule: str) -> Prediction:
        """Answer a row that `descend` left at the test `start`, by the `missing` rule."""
        tree, routes = self.tree, self.routes
        pending, shares, missing = [(start, 1.0)], [], set()
        fallback, fallback_share = None, -1.0
        while pending:
            node, share = pending.pop()
            node = self.descend(cells, node)
            if step := self._steps[node]:
                feature, cell = step[0], cells[step[0]]
                if cell != cell:
                    missing.add(feature)
                    if rule == "most_common" or routes.routed[node]:
                        pending.append((int(routes.common[node]), share))
                        continue
                    if rule == "blend":
                        children = tree.children(node)[::-1]
                        parts = (share * routes.share[children]).tolist()
                        pending += zip(children.tolist(), parts, strict=True)
                        continue
                if share > fallback_share + TIE:
                    known = "no_branch" if cell >= 0 else "unseen_value"
                    reason = "missing_value" if cell != cell else known
                    fallback, fallback_share = Fallback(node, feature, reason), share
            shares.append((node, share))
        lacking = tuple(sorted(missing))
        if len(shares) == 1:
            return self._answer(shares[0][0])._replace(missing=lacking, fallback=fallback)
        nodes, weights = zip(*shares, strict=True)
        blend = _blend(weights, tree.values[list(nodes)])
        votes = blend
        if tree.votes is not tree.values:
            votes = _blend(weights, tree.votes[list(nodes)])
        label = int(tree.target.choose(votes[None])[0])
        return Prediction(label, tuple(blend.tolist()), None, lacking, fallback, tuple(shares))

    def predict(self, cells: Floats, missing: str | None = None) -> Predictions:
        """Answer many rows. `cells` is float64 (features, rows), in any memory order."""
        tree, answers = self.tree, self._run_kernel(self.routes, cells, missing)
        if len(blends := np.flatnonzero(answers.nodes < 0)):
            votes = answers.values[blends]
            if tree.votes is not tree.values:
                voting = self.routes._replace(answers=tree.votes)
                votes = self._run_kernel(voting, cells.take(blends, 1), missing).values
            answers.labels[blends] = tree.target.choose(votes)
        return answers

    def nodes_with(self, thresholds: Floats, cells: Floats) -> Ints:
        """Find the node where each row would end if the tree had these thresholds instead."""
        return self._run_kernel(self.routes._replace(threshold=thresholds), cells, None).nodes

    def _run_kernel(self, routes: Routes, cells: Floats, missing: str | None) -> Predictions:
        from graftwood.trees.kernels.predict import predict_rows  # Numba is slow to import

        tree, answers = self.tree, self._blank(cells)
        rule = MISSING_RULES.index(missing or tree.missing)
        cells, rows = np.asarray(cells, np.float64), cells.shape[1]

        def answer(start: int, end: int) -> None:
            pending = np.empty(len(tree), np.int32), np.empty(len(tree))
            parts = (column[start:end] for column in answers)
            predict_rows(routes, cells[:, start:end], rule, *pending, *parts)

        if (threads := thread_count(rows * CELLS_A_ROW)) == 1:
            answer(0, rows)
        else:
            edges = np.linspace(0, rows, threads + 1, dtype=int).tolist()
            with thread_pool(threads) as pool:
                list(pool.map(answer, edges, edges[1:]))
        return answers

    def predict_each(self, cells: Floats, missing: str | None = None) -> Predictions:
        """The same as `predict`, but slowly and with no kernel to load."""
        answers = self._blank(cells)
        for row, values in enumerate(cells.T):
            one = self.predict_row(values.tolist(), missing)
            answers.labels[row], answers.values[row] = one.label, one.values
            answers.nodes[row] = -1 if one.node is None else one.node
            for feature in one.missing:
                answers.missing[row, feature] = True
            if one.fallback:
                answers.fallback_nodes[row] = one.fallback.node
                answers.reasons[row] = REASONS.index(one.fallback.reason)
        return answers

    def _blank(self, cells: Floats) -> Predictions:
        tree, rows = self.tree, cells.shape[1]
        if len(cells) != len(tree.features):
            raise ValueError(f"The tree has {len(tree.features)} features, not {len(cells)}.")
        return Predictions(
            labels=np.empty(rows, np.int32),
            values=np.empty((rows, tree.values.shape[1])),
            nodes=np.empty(rows, np.int32),
            fallback_nodes=np.full(rows, -1, np.int32),
            reasons=np.zeros(rows, np.int8),
            missing=np.zeros((rows, len(tree.features)), np.bool_),
        )


def _blend(weights: Sequence[float], rows: Floats) -> Floats:
    """Average nodes' values by weight, adding in the kernel's order to get the same bits."""
    total: Floats = (np.array(weights)[:, None] * rows).cumsum(axis=0)[-1]
    return total


def exposure_feature(name: str, features: Sequence[Feature]) -> Feature:
    """How a row's exposure is read: as a plain number, with the training file's missing tokens."""
    own = features[0].reading if features else PLAIN
    return Feature(name, "numeric", reading=Reading(own.missing, own.separator))


def lay_routes(tree: Tree) -> Routes:
    """The arrays by which the kernels and the exports send rows down a tree."""
    size, parent = len(tree), tree.parent[1:]
    children = np.repeat(np.arange(size, dtype=np.int32), np.diff(tree.group_start))
    order = np.lexsort((tree.group_values, tree.parent[children]))
    total = np.bincount(parent, tree.weight[1:], size)
    share = np.ones(size)
    share[1:] = tree.weight[1:] / np.where(total > 0, total, 1.0)[parent]

    # A missing value's child is the one recorded, or else the first of the heaviest.
    heaviest = np.zeros(size)
    np.maximum.at(heaviest, parent, tree.weight[1:])
    common = np.full(size, size, np.int32)
    among_heaviest = np.flatnonzero(tree.weight[1:] >= heaviest[parent] - TIE) + 1
    np.minimum.at(common, tree.parent[among_heaviest], among_heaviest)
    common[tree.parent[tree.common]] = np.flatnonzero(tree.common)

    sides = np.column_stack([np.arange(1, size + 1), np.roll(tree.end, -1)])
    return Routes(
        feature=tree.feature,
        threshold=np.where(tree.test == THRESHOLD, tree.threshold, np.nan),
        end=tree.end.astype(np.int32),
        sides=sides.astype(np.int32).ravel(),
        start=starts(np.bincount(tree.parent[children], minlength=size)),
        values=tree.group_values[order],
        children=children[order],
        share=share,
        common=common,
        label=tree.label,
        answers=tree.values,
        routed=np.bincount(tree.parent[tree.takes_missing], minlength=size) > 0,
    )
