"""A tree as a Python module that needs nothing but the standard library."""

from pathlib import Path
from typing import Any

from graftwood.trees.decision import Costs, Cutoff
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.predictor import lay_routes
from graftwood.trees.tree import Tree

MARK = "# The export puts its tree here.\n"


def write(tree: Tree) -> str:
    routes, decision = lay_routes(tree), tree.decision

    def node(index: int) -> tuple[Any, ...]:
        counts = tuple(tree.counts[index].tolist())
        facts = int(tree.label[index]), counts, float(routes.share[index])
        if tree.is_leaf[index]:
            return (*facts, None)
        feature, children = tree.features[tree.feature[index]], tree.children(index).tolist()
        test: object = float(tree.threshold[index])
        if tree.test[index] != THRESHOLD:
            test = {
                feature.values[value]: child for child in children for value in tree.group(child)
            }
        return (*facts, (feature.name, test, children, int(routes.common[index])))

    tested = (tree.features[index] for index in sorted(set(tree.feature.tolist()) - {-1}))
    constants = {
        "CLASSES": tree.classes,
        "FEATURES": {f.name: f.values if f.type == "categorical" else f.type for f in tested},
        "MISSING": tree.missing,
        "CUTOFF": (decision.label, decision.cutoff) if isinstance(decision, Cutoff) else None,
        "COSTS": decision.matrix.tolist() if isinstance(decision, Costs) else None,
    }
    lines = [f"{name} = {value!a}\n" for name, value in constants.items()]
    lines += ["NODES = [\n", *(f"    {node(index)!a},\n" for index in range(len(tree))), "]\n"]
    return Path(__file__).with_name("module.py.txt").read_text().replace(MARK, "".join(lines))
