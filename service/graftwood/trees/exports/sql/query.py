"""The whole query, under a comment that says how it treats missing values."""

import re
import textwrap
from collections.abc import Collection

from graftwood.errors import InputError
from graftwood.trees.exports.common import can_blend, check_characters, missing_note, too_deep
from graftwood.trees.exports.sql.blending import blend
from graftwood.trees.exports.sql.branches import Branches
from graftwood.trees.exports.sql.cells import cell
from graftwood.trees.exports.sql.dialects import DIALECTS, identifier
from graftwood.trees.tree import Tree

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
    results = [[sql.text(tree.classes[label]) for label in tree.label.tolist()]]
    names = ["prediction"]
    if outputs:
        results += [list(map(sql.number, column)) for column in tree.probabilities.T.tolist()]
        names += [f"probability_{name}" for name in tree.classes]
    taken = [tree.target, *(each.name for each in tree.features), *other_columns]
    names = _own_names([prefix + name for name in names], taken)
    answers = dict(zip(names, map(branches.answer, results), strict=True))
    for name in names[1:]:
        answers[name] = f"CAST({answers[name]} AS DOUBLE PRECISION)"
    blending = blend(branches, names) if can_blend(tree) else None
    about = f"A decision tree, for {dialect}. NULL is missing. {missing_note(tree)}"
    header = textwrap.fill(about, 96, initial_indent="-- ", subsequent_indent="-- ")
    return f"{header}\n{sql.select(source, cells, answers, blending)}"


def _own_names(names: list[str], taken: Collection[str]) -> list[str]:
    """Identifiers that no database takes for one another, or for a column that is `taken`."""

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
