"""Warning of a class that a tree never predicts."""

import numpy as np

from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

MOST_NAMED = 5


def never_predicted(tree: Tree) -> list[str]:
    """A warning, with the remedy, if a class has training cases and no leaf."""
    answered = np.bincount(tree.label[tree.is_leaf], minlength=len(tree.classes)) > 0
    lost = np.flatnonzero((tree.counts[0] > 0) & ~answered)
    if not len(lost):
        return []
    lost = lost[np.argsort(-tree.counts[0, lost], kind="stable")]
    shares = [
        f"{tree.classes[label]!r} ({100 * tree.probabilities[0, label]:.3g}% of the cases)"
        for label in lost
    ]
    named = listed(shares, MOST_NAMED)
    if len(lost) == 1:
        subject, them = f"class {named} is", "it"
    else:
        subject, them = f"classes {named} are", "them"
    if tree.class_weights is not None:
        remedy = f"give {them} more weight in class_weights, prune less, or change the decision"
    elif len(tree) == 1:
        remedy = 'train with class_weights "balanced", or prune less'
    else:
        remedy = 'train with class_weights "balanced", or set a decision: a lower cutoff, or costs'
    return [f"The {subject} never predicted. To find {them}, {remedy}."]
