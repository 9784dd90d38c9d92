"""Why a tree gave an answer: the tests passed, and the evidence at each deciding node."""

import heapq
import math
from collections.abc import Callable
from typing import Any

import orjson

from graftwood.trees.conditions import Condition, condition_of, show_threshold
from graftwood.trees.kernels.constants import TESTS
from graftwood.trees.predictor import Prediction
from graftwood.trees.tree import Tree


class Explainer:
    """Explains the rows of one request. Explanations share step objects, so do not modify them.

    limit: the most deciding nodes to give for a row, heaviest first.
    spend: told the bytes of JSON in each part as it is made. It may raise to stop the work.
    """

    def __init__(
        self, tree: Tree, limit: int | None = None, spend: Callable[[int], None] = lambda _: None
    ) -> None:
        self._tree, self._limit, self._spend = tree, limit, spend
        self._steps: dict[tuple[int, bool], tuple[dict[str, Any], int]] = {}

    def explain(self, prediction: Prediction) -> dict[str, Any]:
        """Explain one prediction. `path` is the part that all its deciding nodes have in common."""
        tree, shares, missing = self._tree, prediction.shares, set(prediction.missing)
        # In pre-order, what the first and the last have in common, all have.
        shared = [node for node in tree.path(shares[0][0]) if shares[-1][0] < tree.end[node]]
        kept = heapq.nlargest(self._limit or len(shares), shares, key=lambda pair: pair[1])
        explanation: dict[str, Any] = {"path": [], "nodes": []}
        if self._limit:
            nodes = {node for node, _ in kept}
            rest = [share for node, share in shares if node not in nodes]
            explanation["left_out"] = {"nodes": len(rest), "share": math.fsum(rest)}
        self._spend(len(orjson.dumps(explanation)))
        explanation["path"] = self._passed(shared[1:], missing)
        for node, share in kept:
            decider = {"node": node, "share": share, **evidence(tree, node), "path": []}
            self._spend(len(orjson.dumps(decider)) + 1)
            decider["path"] = self._passed(tree.path(node)[len(shared) :], missing)
            explanation["nodes"].append(decider)
        return explanation

    def _passed(self, children: list[int], missing: set[int]) -> list[dict[str, Any]]:
        tree, steps, total = self._tree, [], 0
        for child in children:
            key = child, tree.feature.item(tree.parent.item(child)) in missing
            if key not in self._steps:
                step = _step(tree, *key)
                self._steps[key] = step, len(orjson.dumps(step)) + 1
            step, size = self._steps[key]
            steps.append(step)
            total += size
        self._spend(total)
        return steps


def _step(tree: Tree, child: int, is_missing: bool) -> dict[str, Any]:
    """Describe a branch as one row took it."""
    step = branch(tree, child) | {"missing": is_missing}
    if is_missing and tree.takes_missing[child]:
        known = condition_of(tree, child).without_missing()
        if not known.is_no_value:
            step["text"] = f"{known.feature.name} is missing, which goes with {_text(known)}"
    return step


def branch(tree: Tree, child: int) -> dict[str, Any]:
    """The test that leads to a node, as data and in words."""
    node, condition = int(tree.parent[child]), condition_of(tree, child)
    step = {"node": node, "feature": condition.feature.name, "test": TESTS[tree.test[node]]}
    step |= _operands(condition)
    if condition.or_missing:
        step["or_missing"] = True
    return step | {"child": child, "text": _text(condition)}


def _operands(condition: Condition) -> dict[str, Any]:
    if condition.is_no_value:
        return {"operator": "is_missing"}
    if condition.is_any_value:
        return {"operator": "is_known"}
    if (values := condition.values) is not None:
        return {"values": list(values), "operator": "=" if len(values) == 1 else "in"}
    [(sign, threshold)] = condition.bounds()
    return {"operator": sign, "threshold": show_threshold(condition.feature, threshold)}


def _text(condition: Condition) -> str:
    if condition.values is not None:
        return str(condition)
    return f"{condition.feature.name} {condition.test().replace('≤', '<=')}"


def evidence(tree: Tree, node: int) -> dict[str, Any]:
    """What the training cases say about a node's answer."""
    target, cases = tree.target, float(tree.weight[node])
    main = target.outputs[0]
    return {
        main.name: main.of_row(tree.label[node], tree.values[node].tolist()),
        "cases": cases,
        **target.figures(tree.sums[node]),
        **target.evidence(cases, float(tree.loss[node]), tree.estimate),
        "grafted": bool(tree.grafted[node]),
    }
