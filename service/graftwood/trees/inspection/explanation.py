"""Why a tree gave an answer: the tests passed, and the evidence at each deciding node."""

from typing import Any

from graftwood.trees.conditions import show_threshold
from graftwood.trees.kernels.constants import TESTS, THRESHOLD
from graftwood.trees.predictor import Prediction
from graftwood.trees.tree import Tree


def explain(tree: Tree, prediction: Prediction) -> dict[str, Any]:
    """`path` is the way that all the deciding nodes share; each has the rest of its own."""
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
    node = int(tree.parent[child])
    feature, test = tree.features[tree.feature[node]], tree.test[node]
    step: dict[str, Any] = {"node": node, "feature": feature.name, "test": TESTS[test]}
    if test == THRESHOLD:
        step["operator"] = "<=" if child == node + 1 else ">"
        step["threshold"] = show_threshold(feature, tree.threshold[node])
        shown = str(step["threshold"]).removesuffix(".0")
    else:
        values = step["values"] = [feature.values[value] for value in tree.group(child)]
        step["operator"] = "=" if len(values) == 1 else "in"
        shown = values[0] if len(values) == 1 else f"{{{', '.join(values)}}}"
    return step | {"child": child, "text": f"{feature.name} {step['operator']} {shown}"}


def evidence(tree: Tree, node: int) -> dict[str, Any]:
    cases, errors = float(tree.weight[node]), float(tree.errors[node])
    return {
        "class": tree.classes[tree.label[node]],
        "cases": cases,
        "errors": errors,
        "upper_error_rate": tree.estimate.upper_error_rate(cases, errors),
        "grafted": bool(tree.grafted[node]),
    }
