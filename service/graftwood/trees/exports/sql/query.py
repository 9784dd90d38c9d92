"""The whole query, under a comment that says how it treats missing values."""

import re
import textwrap

from graftwood.errors import InputError
from graftwood.trees.exports.common import check_characters, too_deep
from graftwood.trees.exports.sql.blending import blend
from graftwood.trees.exports.sql.branches import Branches
from graftwood.trees.exports.sql.cells import cell
from graftwood.trees.exports.sql.dialects import DIALECTS, identifier
from graftwood.trees.tree import Tree

SQLITE_NESTING = 14  # before 3.46 its parser's stack has 100 places, and a CASE takes five
_NUL = re.compile("\0")


def write(
    tree: Tree,
    note: str,
    table: str = "data",
    dialect: str = "sqlite",
    schema: str = "",
    missing: str = "stop",
) -> str:
    check_characters(tree, "sql", _NUL)
    if not table or _NUL.search(table + schema):
        raise InputError("invalid_option", "`table` and `schema` must be names.")
    sql = DIALECTS[dialect]
    branches = Branches(tree, sql, missing)
    if dialect == "sqlite" and branches.nesting[0] > SQLITE_NESTING:
        raise too_deep(tree, "SQLite", f"{SQLITE_NESTING} levels that all branch both ways")
    cells = {branches.cells[each.name]: cell(each, sql) for each in tree.tested_features}
    steps, answer = blend(branches) if cells and missing == "blend" else ([], branches.answer())
    source = ".".join(map(identifier, filter(None, (schema, table))))
    about = f"A decision tree, for {dialect}. NULL is missing. {note}"
    header = textwrap.fill(about, 96, initial_indent="-- ", subsequent_indent="-- ")
    return f"{header}\n{sql.select(source, [cells, *steps] if cells else [], answer)}"
