"""The Rules tab: the largest leaves, each as a rule."""

from typing import Any

import numpy as np

from graftwood.trees.conditions import conditions
from graftwood.trees.inspection.explanation import evidence
from graftwood.web.dashboard.version.subject import MOST_LISTED, VersionPage


def context(subject: VersionPage) -> dict[str, Any]:
    tree = subject.tree
    leaves = np.flatnonzero(tree.is_leaf)
    heaviest = leaves[np.argsort(-tree.weight[leaves], kind="stable")[:MOST_LISTED]].tolist()
    return {
        "rules": [(leaf, conditions(tree, leaf), evidence(tree, leaf)) for leaf in heaviest],
        "hand_made": {leaf for leaf in heaviest if tree.edited.intersection(tree.path(leaf))},
    }
