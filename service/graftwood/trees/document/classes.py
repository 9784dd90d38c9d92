"""Settling the classes of a tree that someone may have changed by hand.

A document states each node's class, and may also state a `decision`. Where the two disagree, either
the decision is new, or a leaf was given a class of its own.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from graftwood.trees.decision import Cutoff, decide, disagrees
from graftwood.trees.table import Flags
from graftwood.trees.tree import Tree
from graftwood.trees.wording.lists import listed

MOST_LISTED = 10


def apply_decision(tree: Tree, marked: Flags) -> Tree:
    """Give each node the class that the decision has for it, unless its class is its own.

    That is so if it is `marked`, or if it is a leaf whose class nothing else explains.
    """
    if tree.decision is None:
        return tree
    kept = marked | ~tree.has_own_class
    if not _follows_a_cutoff(tree, ~marked):
        kept |= tree.is_leaf & disagrees(tree.probabilities, None, tree.label)
    return replace(
        tree, label=np.where(kept, tree.label, decide(tree.probabilities, tree.decision))
    )


def class_warnings(document: Mapping[str, Any], tree: Tree) -> list[str]:
    """What became of the classes in a document, now that it has been read as `tree`."""
    stated = np.array([node["class"] for node in document["nodes"]], object)
    changed = stated != np.array(tree.classes, object)[tree.label]
    warnings = []
    if changed.any():
        warnings.append(
            f"The `decision` changed the class of {_nodes(changed)}. To keep a node's class, "
            'mark it with "own_class": true.'
        )
    if tree.has_own_class.any():
        rule = "the `decision`" if tree.decision else "the counts"
        warnings.append(
            f"The class of {_nodes(tree.has_own_class)} does not follow from {rule}. It is kept, "
            "in blends too."
        )
    return warnings


def _follows_a_cutoff(tree: Tree, among: Flags) -> bool:
    """Whether some other value of the decision's cutoff gives these nodes their classes."""
    if not isinstance(tree.decision, Cutoff):
        return False
    shares, answered = tree.probabilities[:, tree.decision.label], tree.label == tree.decision.label
    return bool(shares[among & answered].min(initial=2) > shares[among & ~answered].max(initial=-1))


def _nodes(which: Flags) -> str:
    nodes = np.flatnonzero(which).tolist()
    return f"{'nodes' if len(nodes) > 1 else 'node'} {listed(nodes, MOST_LISTED)}"
