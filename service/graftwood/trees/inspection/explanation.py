"""Why a tree gave an answer: the tests passed, and the evidence at each deciding node."""

from typing import Any

from graftwood.trees.conditions import Condition, condition_of, show_threshold
from graftwood.trees.kernels.constants import TESTS
from graftwood.trees.predictor import Prediction
from graftwood.trees.tree import Tree


def explain(tree: Tree, prediction: Prediction) -> dict[str, Any]:
    """Say how the tree came to one prediction.

    `path` is the way that all the deciding nodes share; each has the rest of its own.
    """
    paths = [tree.path(node) for node, _ in prediction.shares]
    # In pre-order, what the first and the last have in common, all have.
    shared = sum(a == b for a, b in zip(paths[0], paths[-1], strict=False))

    def passed(nodes: list[int]) -> list[dict[str, Any]]:
        return [_step(tree, node, prediction) for node in nodes]

    deciders = [
        {"node": node, "share": share, **evidence(tree, node), "path": passed(path[shared:])}
        for (node, share), path in zip(prediction.shares, paths, strict=True)
    ]
    deciders.sort(key=lambda decider: -decider["share"])
    return {"path": passed(paths[0][1:shared]), "nodes": deciders}


def _step(tree: Tree, child: int, prediction: Prediction) -> dict[str, Any]:
    """A branch as one row took it."""
    is_missing = tree.feature[tree.parent[child]] in prediction.missing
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
    cases, errors = float(tree.weight[node]), float(tree.errors[node])
    return {
        "class": tree.classes[tree.label[node]],
        "cases": cases,
        "errors": errors,
        "upper_error_rate": tree.estimate.upper_error_rate(cases, errors),
        "grafted": bool(tree.grafted[node]),
    }
