"""Blending in SQL. A row with a gap walks a table of the tree's edges, in a recursive query.

A table has no limit on depth or columns to meet, and a row visits only the edges below its gaps.
"""

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.decision import Costs, Cutoff
from graftwood.trees.exports.common import edges_by_test
from graftwood.trees.exports.sql.branches import Branches
from graftwood.trees.exports.sql.dialects import EDGE_COLUMNS, Blend, Rows, case, look_up
from graftwood.trees.kernels.constants import TIE

MOST_CLASSES = 500  # each has up to two columns, of which PostgreSQL takes 1,664
MOST_ARGUMENTS = 100  # of one function, in SQLite


def blend(branches: Branches, names: list[str]) -> Blend:
    """`names` are those of the class and, if they are wanted, of the probabilities."""
    tree, sql, decision = branches.tree, branches.sql, branches.tree.decision
    if len(tree.classes) > MOST_CLASSES:
        raise InputError(
            "tree_too_large",
            f"SQL can blend up to {MOST_CLASSES} classes, and this tree has {len(tree.classes):,}. "
            "Export it as python or onnx, or with `missing` as stop or most_common.",
        )
    # Expected costs add up as probabilities do, so the edges can hold them ready.
    figures = decision.merits(tree.votes) if isinstance(decision, Costs) else tree.votes
    if names[1:]:
        figures = np.hstack([figures, tree.probabilities])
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

    answers = [_class(branches, sums[: len(tree.classes)]), *sums[len(tree.classes) :]]
    return Blend(
        edges=sql.edge_table([*EDGE_COLUMNS, *carried], rows),
        cells=cells,
        sums={total: f"sum(share * {name})" for total, name in zip(sums, carried, strict=True)},
        answers=dict(zip(names, answers, strict=True)),
        carried=carried,
    )


def _class(branches: Branches, merits: list[str]) -> str:
    """As `decide` has it: the first class with the greatest merit."""
    sql, decision = branches.sql, branches.tree.decision
    if isinstance(decision, Cutoff):
        reached = f"{merits[decision.label]} >= {sql.number(decision.cutoff - TIE)}"
        merits[decision.label] = f"CASE WHEN {reached} THEN 2 ELSE -1 END"
    groups = (merits[at : at + MOST_ARGUMENTS] for at in range(0, len(merits), MOST_ARGUMENTS))
    greatest = ", ".join(f"{sql.greatest}({', '.join(group)}, -2)" for group in groups)
    best = f"{sql.greatest}({greatest}, -2) - {sql.number(TIE)}"
    classes = zip(merits, map(sql.text, branches.tree.classes), strict=True)
    return case(((f"{merit} >= {best}", name) for merit, name in classes), "NULL")
