"""Captions for a tree's leaves and its decision rule, in the dashboard and in exported pictures."""

from graftwood.trees.decision import Costs, Cutoff
from graftwood.trees.tree import Tree
from graftwood.trees.wording import in_full, whole_percent

MOST_COSTS = 12


def rates(tree: Tree, node: int) -> list[str]:
    """Describe a node's class rates: that of its own class, and that of the class with a cutoff."""
    cases, own = float(tree.weight[node]), int(tree.label[node])
    count = f"{cases:,.1f}".removesuffix(".0")
    counted = f"{count} {'case' if count == '1' else 'cases'}"
    if not tree.is_leaf[node] or not cases:
        return [counted]
    shares = tree.counts[node] / cases
    lines = [f"{shares[own]:.1%} of {counted}"]
    if isinstance(cutoff := tree.decision, Cutoff) and cutoff.label != own:
        lines.append(f"{shares[cutoff.label]:.1%} are {tree.classes[cutoff.label]}")
    return lines


def decision_caption(tree: Tree) -> str:
    """Explain why a leaf may not predict its majority class. Empty if the tree has no decision."""
    decision = tree.decision
    if decision is None:
        return ""
    if isinstance(decision, Cutoff):
        return (
            f"Cutoff: the answer is {tree.classes[decision.label]} when its share is "
            f"{whole_percent(decision.cutoff)} or more."
        )
    costs = _costs(decision, are_typed=tree.class_weights is None)
    if len(costs) > MOST_COSTS:
        costs[MOST_COSTS:] = [f"{len(costs) - MOST_COSTS:,} more costs are set"]
    listed = "; ".join([*costs, "any other mistake costs 1"])
    return f"Costs: the answer is the class with the least expected cost, where {listed}."


def _costs(decision: Costs, are_typed: bool) -> list[str]:
    """Describe the costs in words.

    Costs that class weights imply are long fractions, unlike those that a user typed.
    """
    costs, shown = [], in_full if are_typed else "{:g}".format
    for actual, row in decision.costs.items():
        if isinstance(row, (int, float)):
            costs.append(f"missing {actual} costs {shown(row)}")
        else:
            costs += [f"answering {name} for {actual} costs {shown(c)}" for name, c in row.items()]
    return costs
