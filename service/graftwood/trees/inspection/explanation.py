"""Why a tree gave an answer: the tests passed, and the evidence at each deciding node."""

from typing import Any

from graftwood.trees.conditions import condition_of, show_threshold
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
        return [
            branch(tree, node) | {"missing": tree.feature[tree.parent[node]] in prediction.missing}
            for node in nodes
        ]

    deciders = [
        {"node": node, "share": share, **evidence(tree, node), "path": passed(path[shared:])}
        for (node, share), path in zip(prediction.shares, paths, strict=True)
    ]
    deciders.sort(key=lambda decider: -decider["share"])
    return {"path": passed(paths[0][1:shared]), "nodes": deciders}


def branch(tree: Tree, child: int) -> dict[str, Any]:
    """The test that leads to a node, as data and in words."""
    node, condition = int(tree.parent[child]), condition_of(tree, child)
    feature, test = condition.feature, TESTS[tree.test[node]]
    step: dict[str, Any] = {"node": node, "feature": feature.name, "test": test}
    for operator, threshold in (("<=", condition.up_to), (">", condition.above)):
        if threshold is not None:
            step |= {"operator": operator, "threshold": show_threshold(feature, threshold)}
    if condition.values is not None:
        operator = "=" if len(condition.values) == 1 else "in"
        step |= {"values": list(condition.values), "operator": operator}
    if condition.or_missing:
        step["or_missing"] = True
    text = str(condition)
    if condition.values is None:
        text = f"{feature.name} {condition.test().replace('≤', '<=')}"
    return step | {"child": child, "text": text}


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
