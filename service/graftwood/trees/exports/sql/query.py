"""Exporting a tree as one SQL query: a CASE for its tests, and a recursive query for blends.

Parsers allow little nesting, so a test's most nested branch carries on in the same CASE. The
nesting then grows with the logarithm of the leaves, whatever the tree's depth.

A row with a missing value is blended by walking a table of the tree's edges. Such a table meets no
limit on depth or columns, and the row visits only the edges below its missing values.

A small tree on typed columns needs neither, nor any parsing, and is written for people to read.
"""

import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import orjson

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
from graftwood.trees.exports.sql.cells import PLAIN_TYPES, cell, column_of, misreading, plain_cell
from graftwood.trees.exports.sql.dialects import (
    DIALECTS,
    EDGE_COLUMNS,
    Blend,
    Dialect,
    Rows,
    Step,
    case,
    identifier,
    look_up,
    plain_select,
)
from graftwood.trees.inspection.reasons import (
    LETTER_REASONS,
    AskedReasons,
    asked_reasons,
    reasons_for,
)
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.predictor import Fallback, Prediction
from graftwood.trees.reading.record import PLAIN
from graftwood.trees.targets.outputs import Output, Outputs, column_names
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown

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

    def answer(
        self, results: Sequence[str], node: int = 0, indent: str = "  ", *, unsplit: bool = False
    ) -> str:
        """SQL that picks, from `results` by node, the one where a row that reached `node` ends.

        With `unsplit`, a blended row gets the result of the first test that divides it.
        """
        tree, inner, lines = self.tree, indent + "  ", []
        while not tree.is_leaf[node]:
            children = tree.children(node).tolist()
            last = max(children, key=lambda child: (self.nesting[child], child))
            if tree.missing == "blend" and not is_routed(tree, node):
                blended = results[node] if unsplit else "NULL"
                lines.append(f"{inner}WHEN {self.cell_at(node)} IS NULL THEN {blended}")
            lines += [
                f"{inner}WHEN {self.leads_to(child)} "
                f"THEN {self.answer(results, child, inner, unsplit=unsplit)}"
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
        test = f"{cell} {sign} {self._threshold(threshold)}"
        if condition.feature.type != "numeric":
            test += f" /* {show_threshold(condition.feature, threshold)} */"
        return test

    def _threshold(self, threshold: float) -> str:
        return self.sql.number(threshold)


class PlainBranches(Branches):
    """Writes the tree as it is drawn, on the table's own columns. It cannot blend."""

    def __init__(self, tree: Tree, sql: Dialect, columns: Mapping[str, str]) -> None:
        super().__init__(tree, sql)
        self.cells = {f.name: plain_cell(f, columns[f.name]) for f in tree.tested_features}

    def answer(
        self, results: Sequence[str], node: int = 0, indent: str = "  ", *, unsplit: bool = False
    ) -> str:
        tree, inner = self.tree, indent + "  "
        if len(set(results[node : tree.end[node]])) == 1:
            return results[node]
        lines = [
            f"{inner}WHEN {self.leads_to(child)} THEN {self.answer(results, child, inner)}"
            for child in tree.children(node).tolist()
        ]
        if can_stop(tree, node):
            lines.append(f"{inner}ELSE {results[node]}")
        return "\n".join(["CASE", *lines, f"{indent}END"])

    def _threshold(self, threshold: float) -> str:
        is_whole = float(threshold).is_integer() and abs(threshold) < 2**31
        return str(int(threshold)) if is_whole else self.sql.number(threshold)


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


# The columns that say how a row got its answer, as a score file has them.

DETAILS = ("node", "segment", "reasons")
REASON_TYPES = {"text": "TEXT", "feature": "TEXT", "contribution": "DOUBLE PRECISION"}


def _details(
    branches: Branches, own: Tree, outputs: Collection[str], asked: AskedReasons | None
) -> Step:
    """SQL by column's name. A blended row has a segment, but no node and no reasons."""
    tree, sql, columns = branches.tree, branches.sql, {}
    if "node" in outputs:
        columns["node"] = branches.answer(list(map(str, range(len(tree)))))
    if "segment" in outputs:
        names = ["NULL"] * len(tree)
        for node, name in sorted(tree.names.items()):  # a nearer name comes later
            names[node : tree.end[node]] = [sql.text(name)] * (tree.end[node] - node)
        columns["segment"] = f"CAST({branches.answer(names, unsplit=True)} AS TEXT)"
    if asked:
        by_node = [_reasons_at(branches, own, node, asked) for node in range(len(tree))]
        types = REASON_TYPES | ({"code": "TEXT"} if asked.coded else {})
        for place, (field, type) in product(range(asked.most), types.items()):
            results = [each[place][field] if place < len(each) else "NULL" for each in by_node]
            name = f"reason_{place + 1}" + ("" if field == "text" else f"_{field}")
            columns[name] = f"CAST({branches.answer(results)} AS {type})"
    return columns


def _reasons_at(branches: Branches, own: Tree, node: int, asked: AskedReasons) -> list[Step]:
    """SQL for each field of each reason of a row that ends at this node.

    The node settles their order. A reason's words also depend on whether its own feature was
    missing or, where the row stopped, unseen.
    """
    tree, sql = branches.tree, branches.sql
    path = [node]
    while path[-1]:
        path.append(int(tree.parent[path[-1]]))
    tested = {int(tree.feature[test]) for test in path if not tree.is_leaf[test]}
    # A feature cannot be missing if the row took a branch that missing values do not.
    known = {int(tree.feature[tree.parent[at]]) for at in path[:-1] if not tree.takes_missing[at]}
    usual = Prediction(
        int(tree.label[node]), tuple(tree.values[node].tolist()), node, (), None, ((node, 1.0),)
    )
    stop = None if tree.is_leaf[node] else tree.features[tree.feature[node]]
    unseen = Fallback(node, int(tree.feature[node]), "unseen_value") if stop else None
    ways = usual, usual._replace(missing=tuple(tested - known)), usual._replace(fallback=unseen)

    def literal(value: object) -> str:
        if isinstance(value, float):
            return sql.number(value)
        return "NULL" if value is None else sql.text(str(value))

    def either(name: str | None, usually: str, if_missing: str, if_unseen: str) -> str:
        whens = ""
        if name and if_missing != usually:
            whens += f" WHEN {branches.cells[name]} IS NULL THEN {if_missing}"
        if name and stop and stop.values and if_unseen != usually:
            whens += (
                f" WHEN {branches.cells[name]} NOT IN {sql.texts(stop.values)} THEN {if_unseen}"
            )
        return f"CASE{whens} ELSE {usually} END" if whens else usually

    alike: Iterable[tuple[Mapping[str, Any], ...]] = zip(
        *(reasons_for(own, way, asked) for way in ways), strict=True
    )
    return [
        {key: either(same[0]["feature"], *(literal(one[key]) for one in same)) for key in same[0]}
        for same in alike
    ]


# The whole query, under a comment that says how it treats missing values.

SQLITE_NESTING = 14  # before 3.46 its parser's stack has 100 places, and a CASE takes five
PLAIN_DEPTH = SQLITE_NESTING - 2  # with room for a reason's own CASE
LONGEST_NAME = 63  # in bytes: PostgreSQL cuts a longer one
_NUL = re.compile("\0")


def write(
    tree: Tree,
    own: Tree,
    other_columns: Collection[str],
    *,
    table: str = "data",
    dialect: str = "sqlite",
    schema: str = "",
    outputs: str = "",
    prefix: str = "",
    columns: str = "",
    cells: str = "",
    reasons: int | None = None,
    reasons_for: str | None = None,
) -> str:
    """`tree` has the rule for missing values that was asked for, and `own` is as it is stored."""
    check_characters(tree, "sql", _NUL)
    if not table or _NUL.search(table + schema + prefix):
        raise InputError("invalid_option", "`table`, `schema` and `prefix` must be names.")
    sql, renamed = DIALECTS[dialect], _renamed(tree, columns)
    source = ".".join(map(identifier, filter(None, (schema, table))))
    given = {f.name: column_of(f, renamed) for f in tree.tested_features}
    is_plain = _is_plain(tree, own, cells)
    branches = PlainBranches(tree, sql, given) if is_plain else Branches(tree, sql)
    if dialect == "sqlite" and branches.nesting[0] > SQLITE_NESTING:
        raise too_deep(tree, "SQLite", f"{SQLITE_NESTING} levels that all branch both ways")

    chosen = _chosen(tree, outputs)
    wanted = tuple(o for at, o in enumerate(tree.target.outputs) if at == 0 or o.name in chosen)
    most = reasons or (LETTER_REASONS if "reasons" in chosen else None)
    details = _details(branches, own, chosen, asked_reasons(most, reasons_for or None, [own]))
    taken = [*tree.target.columns, *(f.name for f in tree.features), *other_columns]
    names = ["prediction", *column_names(wanted[1:]), *details]
    names = _own_names([prefix + name for name in names], [*taken, *renamed.values()])
    expressions = [each for output in wanted for each in _columns(branches, output)]
    answers = dict(zip(names, [*expressions, *details.values()], strict=True))

    about = f"A decision tree, for {dialect}. NULL is missing. {missing_note(tree)}"
    header = textwrap.fill(about, 96, initial_indent="-- ", subsequent_indent="-- ")
    if is_plain:
        refusals = (misreading(f, given[f.name], sql) for f in tree.tested_features)
        return f"{header}\n{plain_select(source, answers, refusals)}"
    read = {branches.cells[f.name]: cell(f, source, sql, renamed) for f in tree.tested_features}
    blending = blend(branches, wanted, names[: len(expressions)]) if can_blend(tree) else None
    return f"{header}\n{sql.select(source, read, answers, blending)}"


def _is_plain(tree: Tree, own: Tree, cells: str) -> bool:
    """Whether to take the columns as they are. A compact tree of plain cells does, unasked."""
    features, obstacle = tree.tested_features, None
    if can_blend(tree):
        obstacle = "this tree blends missing values. Give `missing` as stop or most_common"
    elif other := [f for f in features if f.type not in PLAIN_TYPES]:
        obstacle = f"it takes only numbers and categories, and {other[0].name!r} is neither"
    elif tree.size()["depth"] > PLAIN_DEPTH:
        obstacle = f"this tree has more than {PLAIN_DEPTH} levels"
    if cells == "typed" and obstacle:
        raise InputError("invalid_option", f"`cells` cannot be typed: {obstacle}.")
    if cells or obstacle:
        return cells == "typed"
    # The separator is the file's, and says nothing of a column.
    return own.missing == "stop" and all(
        f.reading._replace(separator=None) == PLAIN for f in features
    )


def _chosen(tree: Tree, outputs: str) -> set[str]:
    chosen = {name.strip() for name in outputs.split(",")} - {""}
    offered = [*(each.name for each in tree.target.outputs[1:]), *DETAILS]
    if unknown := sorted(chosen.difference(offered)):
        detail = f"`outputs`: this tree has no {shown(unknown[0])}. It has {', '.join(offered)}."
        raise InputError("invalid_option", detail)
    return chosen


def _renamed(tree: Tree, columns: str) -> dict[str, str]:
    """The option `columns`, which gives some features a column of another name."""
    try:
        renamed = orjson.loads(columns or "{}")
    except orjson.JSONDecodeError:
        renamed = None
    if not isinstance(renamed, dict) or not all(
        isinstance(name, str) and name and not _NUL.search(name) for name in renamed.values()
    ):
        detail = 'a JSON object from feature to column, such as {"DEBTINC": "debt_to_income"}'
        raise InputError("invalid_option", f"`columns` must be {detail}.")
    if unknown := sorted(renamed.keys() - {each.name for each in tree.features}):
        raise InputError("unknown_column", f"`columns`: there is no feature {shown(unknown[0])}.")
    return renamed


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
