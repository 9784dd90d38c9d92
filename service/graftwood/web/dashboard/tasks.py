"""What the pages show differently for each kind of target.

A task has a module here, and three files of macros in its folder of templates.
`parts.html` words its answers and nodes, `proof.html` fills the Accuracy and Proof tabs, and
`report.html` fills the printed report. Those macros may call anything in the task's module.
"""

from collections.abc import Mapping
from typing import Protocol

from graftwood.trees.evaluation.report import Report
from graftwood.trees.tree import Tree
from graftwood.web.dashboard import classification, numeric


class TaskView(Protocol):
    """What the shared pages ask of a task's module."""

    def proof_of(self, tree: Tree, report: Report, query: Mapping[str, str]) -> object:
        """What the Proof tab draws of a report, as the page's query chooses. None if nothing."""


VIEWS: dict[str, TaskView] = {
    "classification": classification,
    "regression": numeric,
    "poisson": numeric,
}
