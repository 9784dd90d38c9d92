"""The place in a tree where one edit is made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from graftwood.trees.counting import cases_at
from graftwood.trees.editing.nodes import Node
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree

Recall = Callable[[str, Callable[[], Tree]], Tree]
"""Gives what a learner makes at the place that the text names, perhaps from an earlier call."""


def anew(_place: str, learn: Callable[[], Tree]) -> Tree:
    """The `Recall` that remembers nothing."""
    return learn()


@dataclass(frozen=True, eq=False)
class Site:
    """A node of a tree, with the training rows and the recipe. `nodes` is `tree` as records."""

    tree: Tree
    nodes: list[Node]
    node: int
    table: Table
    recipe: Recipe
    monitor: Monitor
    recall: Recall = anew

    @property
    def top(self) -> Node:
        return self.nodes[self.node]

    @cached_property
    def children(self) -> list[int]:
        return [int(child) for child in self.tree.children(self.node)]

    @cached_property
    def cases(self) -> Table:
        """The rows that reach the node, with any class weights multiplied in."""
        return cases_at(self.tree, self.node, self.table)

    def branch(self, node: int) -> list[Node]:
        """A node and all below it."""
        return self.nodes[node : self.tree.end[node]]
