"""A tree as one SELECT.

Parsers allow little nesting, so a test's most nested branch carries on in the same CASE. The
nesting then grows with the logarithm of the leaves, whatever the tree's depth.
"""

import re
import textwrap
from collections.abc import Iterable

from graftwood.errors import InputError
from graftwood.trees.conditions import condition_of, show_threshold
from graftwood.trees.exports.common import (
    STOP_NOTE,
    check_characters,
    comparison,
    missing_numbers,
    missing_values,
    too_deep,
)
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree

DIALECTS = ("sqlite", "postgresql")
SQLITE_NESTING = 14  # before 3.46 its parser's stack has 100 places, and a CASE takes five
_NUL = re.compile("\0")


def write(tree: Tree, table: str = "data", dialect: str = "sqlite", schema: str = "") -> str:
    check_characters(tree, "sql", _NUL)
    if not table or _NUL.search(table + schema):
        raise InputError("invalid_option", "`table` and `schema` must be names.")
    writer = _Writer(tree, dialect == "sqlite")
    if writer.is_sqlite and writer.nesting[0] > SQLITE_NESTING:
        raise too_deep(tree, "SQLite", f"{SQLITE_NESTING} levels that all branch both ways")
    note = f"A decision tree, for {dialect}. NULL is missing. {STOP_NOTE}"
    return "\n".join(
        [
            *textwrap.wrap(note, 96, initial_indent="-- ", subsequent_indent="-- "),
            f"SELECT t.*,\n  {writer.answer(0, '  ')} AS prediction",
            f"FROM {'.'.join(map(_name, filter(None, (schema, table))))} AS t;\n",
        ]
    )


class _Writer:
    def __init__(self, tree: Tree, is_sqlite: bool) -> None:
        self.tree, self.is_sqlite = tree, is_sqlite
        self.nesting = nesting = [0] * len(tree)
        for node in reversed(range(len(tree))):
            if below := sorted(nesting[child] for child in tree.children(node).tolist()):
                nesting[node] = max(below[-1], below[-2] + 1 if len(below) > 1 else 1)

    def answer(self, node: int, indent: str) -> str:
        tree, inner, lines = self.tree, indent + "  ", []
        while not tree.is_leaf[node]:
            children = tree.children(node).tolist()
            last = max(children, key=lambda child: (self.nesting[child], child))
            lines += [
                f"{inner}WHEN {self._leads_to(child)} THEN {self.answer(child, inner)}"
                for child in children
                if child != last
            ]
            lines.append(
                f"{inner}WHEN ({self._leads_to(last)}) IS NOT TRUE THEN {self._class(node)}"
            )
            node = last
        if not lines:
            return self._class(node)
        return "\n".join(["CASE", *lines, f"{inner}ELSE {self._class(node)}", f"{indent}END"])

    def _class(self, node: int) -> str:
        return self._text(self.tree.classes[self.tree.label[node]])

    def _leads_to(self, child: int) -> str:
        condition = condition_of(self.tree, child)
        feature = condition.feature
        # Without the alias, SQLite would take the name of an absent column for text.
        column = f"t.{_name(feature.name)}"
        if condition.values is not None:
            cell = _null_if(f"CAST({column} AS TEXT)", map(self._text, missing_values(feature)))
            return f"{cell} IN ({', '.join(map(self._text, condition.values))})"
        sign, threshold = comparison(condition)
        cell, bound = self._ordered(feature, column, show_threshold(feature, threshold))
        return f"{_null_if(cell, map(repr, missing_numbers(feature)))} {sign} {bound}"

    def _ordered(self, feature: Feature, column: str, bound: float | str) -> tuple[str, str]:
        if feature.type == "date" and self.is_sqlite:
            return f"julianday({column})", f"julianday('{bound}')"
        if feature.type == "date":
            return f"EXTRACT(EPOCH FROM {column})", f"EXTRACT(EPOCH FROM TIMESTAMP '{bound}')"
        if self.is_sqlite:  # its CSV import leaves numbers as text, and gaps as ''
            return f"CAST(NULLIF({column}, '') AS REAL)", repr(bound)
        # By way of text a `real` 0.1 stays 0.1; widened, it would pass a threshold of 0.1.
        return f"NULLIF({column}::text::float8, 'NaN')", repr(bound)

    def _text(self, text: str) -> str:
        text = text.replace("'", "''")
        if "\\" in text and not self.is_sqlite:  # the same under any standard_conforming_strings
            return "E'" + text.replace("\\", "\\\\") + "'"
        return f"'{text}'"


def _null_if(cell: str, tokens: Iterable[str]) -> str:
    for token in tokens:
        cell = f"NULLIF({cell}, {token})"
    return cell


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
