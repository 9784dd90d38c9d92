"""A tree's tests in SQL, over cells that an earlier step has read.

Parsers allow little nesting, so a test's most nested branch carries on in the same CASE. The
nesting then grows with the logarithm of the leaves, whatever the tree's depth.
"""

import re
from collections.abc import Sequence

from graftwood.trees.conditions import Condition, condition_of, show_threshold
from graftwood.trees.exports.common import can_stop, comparison, is_routed
from graftwood.trees.exports.sql.dialects import Dialect
from graftwood.trees.tree import Tree


class Branches:
    """Writes the way down a tree. A row to be blended gets NULL."""

    def __init__(self, tree: Tree, sql: Dialect) -> None:
        self.tree, self.sql = tree, sql
        # Numbered, so that no name is a keyword or, to the database, the same as another.
        self.cells = {
            feature.name: f"_cell{number}_{re.sub('[^0-9A-Za-z]+', '_', feature.name)[:40]}"
            for number, feature in enumerate(tree.tested_features, 1)
        }
        self.nesting = nesting = [0] * len(tree)
        for node in reversed(range(len(tree))):
            if below := sorted(nesting[child] for child in tree.children(node).tolist()):
                nesting[node] = max(below[-1], below[-2] + 1 if len(below) > 1 else 1)

    def answer(self, results: Sequence[str], node: int = 0, indent: str = "  ") -> str:
        """Of the `results` by node, the one where a row ends once it has reached this node."""
        tree, inner, lines = self.tree, indent + "  ", []
        while not tree.is_leaf[node]:
            children = tree.children(node).tolist()
            last = max(children, key=lambda child: (self.nesting[child], child))
            if tree.missing == "blend" and not is_routed(tree, node):
                lines.append(f"{inner}WHEN {self.cell_at(node)} IS NULL THEN NULL")
            lines += [
                f"{inner}WHEN {self.leads_to(child)} THEN {self.answer(results, child, inner)}"
                for child in children
                if child != last
            ]
            if can_stop(tree, node):
                lines.append(
                    f"{inner}WHEN ({self.leads_to(last)}) IS NOT TRUE THEN {results[node]}"
                )
            node = last
        if not lines:
            return results[node]
        return "\n".join(["CASE", *lines, f"{inner}ELSE {results[node]}", f"{indent}END"])

    def cell_at(self, node: int) -> str:
        return self.cells[self.tree.features[self.tree.feature[node]].name]

    def leads_to(self, child: int) -> str:
        condition, parent = condition_of(self.tree, child), self.tree.parent[child]
        cell = self.cell_at(parent)
        tests = [] if condition.is_no_value else [self._value_test(condition, cell)]
        if condition.or_missing:
            tests.append(f"{cell} IS NULL")
        return " OR ".join(tests) or "FALSE"

    def _value_test(self, condition: Condition, cell: str) -> str:
        if condition.values is not None:
            return f"{cell} IN {self.sql.texts(condition.values)}"
        if condition.is_any_value:
            return f"{cell} IS NOT NULL"
        sign, threshold = comparison(condition)
        test = f"{cell} {sign} {self.sql.number(threshold)}"
        if condition.feature.type != "numeric":
            test += f" /* {show_threshold(condition.feature, threshold)} */"
        return test
