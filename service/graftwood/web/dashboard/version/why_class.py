"""Why an answer is not the likeliest class."""

import numpy as np

from graftwood.trees.decision import Cutoff, disagrees
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.table import Floats
from graftwood.trees.tree import Tree
from graftwood.trees.wording.decimals import percent_beside, whole_percent
from graftwood.web.dashboard.wording import figure, percent


def why_class(tree: Tree, label: int, probabilities: Floats) -> str | None:
    """A sentence on what chose the class `label`, or None if it is simply the likeliest."""
    likeliest, decision = int(probabilities.argmax()), tree.decision
    if probabilities[label] >= probabilities[likeliest] - TIE:
        return None
    answer, other = f"“{tree.classes[label]}”", f"“{tree.classes[likeliest]}”"
    opening = f"{other} is likelier, at {percent(probabilities[likeliest])}, but"
    if decision is None or disagrees(probabilities[None], decision, np.array([label]))[0]:
        return f"{opening} the tree is set to answer {answer} here."
    if isinstance(decision, Cutoff):
        cutoff = f"this version's cutoff of {whole_percent(decision.cutoff)}"
        if decision.label == label:
            share = percent_beside(probabilities[label], decision.cutoff, 1)
            return f"{opening} {answer}, at {share}, reaches {cutoff}."
        share = percent_beside(probabilities[likeliest], decision.cutoff, 1)
        return f"{other} is likelier, at {share}, but that falls short of {cutoff}."
    costs = probabilities @ decision.matrix
    return (
        f"{opening} by this version's costs, answering {answer} is expected to cost "
        f"{figure(costs[label])}, against {figure(costs[likeliest])} for {other}."
    )
