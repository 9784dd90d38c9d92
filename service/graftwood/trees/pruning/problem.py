"""What every pruner is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graftwood.trees.growing.grown import Grown
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class PruningProblem:
    """A grown tree to prune, and how to prune it.

    `options` are all those of the method. `holdout` has cases from another dataset.
    """

    grown: Grown
    options: Mapping[str, Any]
    monitor: Monitor
    holdout: Table | None = None

    @property
    def tree(self) -> Tree:
        """The tree to prune. Its counts are multiplied by the class weights."""
        return self.grown.weighted_tree
