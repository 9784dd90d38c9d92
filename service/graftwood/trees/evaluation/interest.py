"""Choosing the class that a page or a summary shows when it has room for only one."""

from graftwood.trees.decision import Cutoff
from graftwood.trees.evaluation.report import Report
from graftwood.trees.tree import Tree


def detailed_classes(report: Report) -> list[int]:
    """The classes for which a report has gains, calibration and cutoffs."""
    return [label for label, each in enumerate(report["per_class"]) if each.get("calibration")]


def class_of_interest(tree: Tree, report: Report) -> int:
    """The class of the tree's cutoff, or else the rarer of two, or the commonest of more."""
    labels = detailed_classes(report) or list(range(len(tree.classes)))
    if isinstance(tree.decision, Cutoff) and tree.decision.label in labels:
        return tree.decision.label
    choose = min if len(tree.classes) == 2 else max
    return choose(labels, key=lambda label: report["per_class"][label]["cases"])
