"""Exporting a tree as one SQL query: a CASE for its tests, and a recursive query for blends.

Parsers allow little nesting, so a test's most nested branch carries on in the same CASE. The
nesting then grows with the logarithm of the leaves, whatever the tree's depth.

A row with a missing value is blended by walking a table of the tree's edges. Such a table meets no
limit on depth or columns, and the row visits only the edges below its missing values.
"""

import re
import textwrap
from collections.abc import Collection, Sequence

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.conditions import Condition, condition_of, show_threshold
from graftwood.trees.exports.common import (
    TargetExport,
    can_blend,
    can_stop,
    check_characters,
    comparison,
    edges_by_test,
    is_routed,
    missing_note,
    too_deep,
)
from graftwood.trees.exports.sql.cells import cell
from graftwood.trees.exports.sql.dialects import (
    DIALECTS,
    EDGE_COLUMNS,
    Blend,
    Dialect,
    Rows,
    case,
    identifier,
    look_up,
)
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.targets.outputs import Output, Outputs, column_names
from graftwood.trees.tree import Tree

# The tests, as a CASE over cells that an earlier step has read.


class Branches:
    """Writes the CASE that sends a row down the tree. A row that needs blending gets NULL."""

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
        """SQL that picks, from `results` by node, the one where a row that reached `node` ends."""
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


# Blending the rows that have missing values.

MOST_LABELS = 500  # each has up to two columns, of which PostgreSQL takes 1,664
MOST_ARGUMENTS = 100  # of one function, in SQLite


def blend(branches: Branches, outputs: Outputs, names: list[str]) -> Blend:
    """Build the SQL that blends a row. `names` are those of the outputs' columns."""
    tree, sql, labels = branches.tree, branches.sql, outputs[0].labels
    if len(labels) > MOST_LABELS:
        raise InputError(
            "tree_too_large",
            f"SQL can blend up to {MOST_LABELS} classes, and this tree has {len(labels):,}. "
            "Export it as python or onnx, or with `missing` as stop or most_common.",
        )
    target, places = TargetExport.of(tree), [at for output in outputs for at in output.places]
    figures = np.hstack([target.merits(), tree.values[:, places]])
    carried = [f"figure{at}" for at in range(figures.shape[1])]
    sums = [f"_sum{at}" for at in range(len(carried))]

    tested = {feature.name: at for at, feature in enumerate(tree.tested_features)}
    rows: Rows = {
        node: [
            [node, tested[tree.features[tree.feature[node]].name], *edge[:3]]
            + ([None, *figures[edge.to].tolist()] if edge.ends else [edge.to] + [0] * len(carried))
            for edge in edges
        ]
        for node, edges in edges_by_test(tree).items()
    }
    cells = {}
    for at, feature in enumerate(tree.tested_features):
        cell = branches.cells[feature.name]
        codes = {sql.text(value): str(code) for code, value in enumerate(feature.values)}
        unseen = f"CASE WHEN {cell} IS NOT NULL THEN -1 END"
        is_text = feature.type == "categorical"
        cells[f"_x{at}"] = look_up(cell, codes, unseen) if is_text else cell

    merits, answers = sums[: len(labels)], sums[len(labels) :]
    if labels:
        answers.insert(0, _label(target, merits, sql))
    return Blend(
        edges=sql.edge_table([*EDGE_COLUMNS, *carried], rows),
        cells=cells,
        sums={total: f"sum(share * {name})" for total, name in zip(sums, carried, strict=True)},
        answers=dict(zip(names, answers, strict=True)),
        carried=carried,
    )


def _label(target: TargetExport, merits: list[str], sql: Dialect) -> str:
    """SQL that chooses a blend's label: the first with the greatest merit."""
    if target.cutoff:
        own, cutoff = target.cutoff
        merits[own] = f"CASE WHEN {merits[own]} >= {sql.number(cutoff - TIE)} THEN 2 ELSE -1 END"
    groups = (merits[at : at + MOST_ARGUMENTS] for at in range(0, len(merits), MOST_ARGUMENTS))
    greatest = ", ".join(f"{sql.greatest}({', '.join(group)}, -2)" for group in groups)
    best = f"{sql.greatest}({greatest}, -2) - {sql.number(TIE)}"
    labels = zip(merits, map(sql.text, target.tree.target.outputs[0].labels), strict=True)
    return case(((f"{merit} >= {best}", name) for merit, name in labels), "NULL")


# The whole query, under a comment that says how it treats missing values.

SQLITE_NESTING = 14  # before 3.46 its parser's stack has 100 places, and a CASE takes five
LONGEST_NAME = 63  # in bytes: PostgreSQL cuts a longer one
_NUL = re.compile("\0")


def write(
    tree: Tree,
    other_columns: Collection[str],
    table: str = "data",
    dialect: str = "sqlite",
    schema: str = "",
    outputs: str = "",
    prefix: str = "",
) -> str:
    check_characters(tree, "sql", _NUL)
    if not table or _NUL.search(table + schema + prefix):
        raise InputError("invalid_option", "`table`, `schema` and `prefix` must be names.")
    sql = DIALECTS[dialect]
    branches = Branches(tree, sql)
    if dialect == "sqlite" and branches.nesting[0] > SQLITE_NESTING:
        raise too_deep(tree, "SQLite", f"{SQLITE_NESTING} levels that all branch both ways")
    source = ".".join(map(identifier, filter(None, (schema, table))))
    cells = {branches.cells[each.name]: cell(each, source, sql) for each in tree.tested_features}
    wanted = tuple(o for at, o in enumerate(tree.target.outputs) if at == 0 or o.name == outputs)
    if outputs and len(wanted) == 1:
        has = " and ".join(each.name for each in tree.target.outputs)
        detail = f"`outputs`: this tree's answers have no {outputs}, only {has}."
        raise InputError("invalid_option", detail)
    taken = [*tree.target.columns, *(each.name for each in tree.features), *other_columns]
    names = ["prediction", *column_names(wanted[1:])]
    names = _own_names([prefix + name for name in names], taken)
    expressions = (each for output in wanted for each in _columns(branches, output))
    answers = dict(zip(names, expressions, strict=True))
    blending = blend(branches, wanted, names) if can_blend(tree) else None
    about = f"A decision tree, for {dialect}. NULL is missing. {missing_note(tree)}"
    header = textwrap.fill(about, 96, initial_indent="-- ", subsequent_indent="-- ")
    return f"{header}\n{sql.select(source, cells, answers, blending)}"


def _columns(branches: Branches, output: Output) -> list[str]:
    """SQL for each of an output's columns, for a row that needs no blending."""
    tree, sql = branches.tree, branches.sql
    if output.labels:
        return [branches.answer(list(map(sql.text, output.of_rows(tree.label, tree.values))))]
    by_node = (list(map(sql.number, column)) for column in output.numbers(tree.values).tolist())
    return [f"CAST({branches.answer(results)} AS DOUBLE PRECISION)" for results in by_node]


def _own_names(names: list[str], taken: Collection[str]) -> list[str]:
    """Make output column names that no database confuses with each other or with those `taken`."""

    def key(name: str) -> str:
        return _cut(name, LONGEST_NAME).lower()

    columns = set(map(key, taken))
    if any(key(name) in columns for name in names):
        names = [f"predicted_{name}" for name in names]  # as in a score file
    own = []
    for name in names:
        stem, number = name, 1
        while key(name) in columns:  # such as for the classes `a` and `A`
            number += 1
            name = f"{_cut(stem, LONGEST_NAME - 5)}_{number}"
        columns.add(key(name))
        own.append(identifier(name))
    return own


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
