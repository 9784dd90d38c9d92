"""Which short rules the Rules tab and the report show. `short_rules.html` words them."""

import numpy as np

from graftwood.registry.records import Version
from graftwood.trees.exports.short_rules import ShortRules
from graftwood.trees.tree import Tree
from graftwood.web.context import service
from graftwood.web.dashboard.classification import focus_class

MOST_LEAVES = 1000
"""A larger tree's rules are worked out only when a class is asked for."""


def short_rules(version: Version, tree: Tree, asked: str | None = None) -> ShortRules | None:
    """The rules of the class that is asked for, or else of the one that matters most.

    That is the class with a cutoff or the rarer of two, or else the rarest that a leaf answers.
    """
    from graftwood.versions.short_rules import short_rules_of

    names = tree.target.outputs[0].labels
    if asked is None or asked not in names:
        if not names or tree.is_leaf.sum() > MOST_LEAVES:
            return None
        answered = np.unique(tree.label[tree.is_leaf])
        rarest, focus = answered[tree.sums[0, answered].argmin()], focus_class(tree)
        asked = names[rarest if focus is None else focus]
    return short_rules_of(service().backend, version, asked)
