"""Blending in SQL: each node's share of a row, the votes that the shares add up to, and a class."""

from collections.abc import Iterable

from graftwood.errors import InputError
from graftwood.trees.decision import Costs, Cutoff
from graftwood.trees.exports.sql.branches import Branches
from graftwood.trees.exports.sql.dialects import Dialect, Step, case
from graftwood.trees.kernels.constants import THRESHOLD, TIE
from graftwood.trees.tree import Tree

# Cells, shares, votes and merits are all columns, of which PostgreSQL takes 1,664.
MOST_NODES, MOST_LEVELS, MOST_CLASSES = 1000, 50, 50
TERMS = 50  # in one pair of brackets, since a long sum counts as a deep expression


def can_blend(tree: Tree) -> bool:
    is_small = len(tree) <= MOST_NODES and int(tree.depth.max()) <= MOST_LEVELS
    return is_small and len(tree.classes) <= MOST_CLASSES


def blend(branches: Branches) -> tuple[list[Step], str]:
    """The steps that follow the reading of the cells, and the answer."""
    tree, sql = branches.tree, branches.sql
    if not can_blend(tree):
        raise InputError(
            "tree_too_large",
            f"SQL can blend a tree of up to {MOST_NODES:,} nodes, {MOST_LEVELS} levels and "
            f"{MOST_CLASSES} classes. This one has {len(tree):,}, {tree.depth.max():,} and "
            f"{len(tree.classes):,}. Prune it harder, or export it as python.",
        )
    ends = [node for node in range(len(tree)) if tree.test[node] != THRESHOLD]
    shares = {f"_share{node}": _share(branches, node) for node in ends}
    votes = {
        f"_vote{label}": _weighted_sum(sql, zip(shares, column, strict=True))
        for label, column in enumerate(tree.votes[ends].T.tolist())
    }
    merits = {f"_merit{label}": merit for label, merit in enumerate(_merits(tree, sql, [*votes]))}
    best = f"{sql.greatest}({', '.join(merits)}, -2) - {sql.number(TIE)}"
    classes = zip(merits, map(sql.text, tree.classes), strict=True)
    answer = case(((f"{merit} >= {best}", name) for merit, name in classes), "NULL")
    steps = [{"_unblended": branches.answer(indent="    ")}, shares, votes, merits]
    return steps, f"COALESCE(_unblended, {answer})"


def _share(branches: Branches, node: int) -> str:
    """How much of a row ends at a leaf, or at a test that has no branch for its value."""
    tree, sql = branches.tree, branches.sql
    factors = [_part(branches, child) for child in tree.path(node)[1:]]
    if not tree.is_leaf[node]:
        goes_on = ", ".join(
            sql.text(tree.features[tree.feature[node]].values[code])
            for child in tree.children(node).tolist()
            for code in tree.group(child).tolist()
        )
        factors.append(f"CASE WHEN {branches.cell_at(node)} NOT IN ({goes_on}) THEN 1 ELSE 0 END")
    product = "\n      * ".join(factors)
    return f"CASE WHEN _unblended IS NULL THEN CAST({product} AS DOUBLE PRECISION) END"


def _part(branches: Branches, child: int) -> str:
    """How much of what reaches a test goes on to this child."""
    parent, whole = branches.tree.parent[child], f"CASE WHEN {branches.leads_to(child)} THEN 1"
    if branches.routes.routed[parent]:
        return f"{whole} ELSE 0 END"
    share = branches.sql.number(branches.routes.share[child])
    return f"{whole} WHEN {branches.cell_at(parent)} IS NULL THEN {share} ELSE 0 END"


def _merits(tree: Tree, sql: Dialect, votes: list[str]) -> list[str]:
    """As the decision's `merits`: the first class with the greatest is the answer."""
    decision, merits = tree.decision, list(votes)
    if isinstance(decision, Cutoff):
        reached = f"{votes[decision.label]} >= {sql.number(decision.cutoff - TIE)}"
        merits[decision.label] = f"CASE WHEN {reached} THEN 2 ELSE -1 END"
    elif isinstance(decision, Costs):
        gains = -decision.matrix.T / (decision.matrix.max() or 1.0)
        merits = [_weighted_sum(sql, zip(votes, row, strict=True)) for row in gains.tolist()]
    return merits


def _weighted_sum(sql: Dialect, weights: Iterable[tuple[str, float]]) -> str:
    terms = [f"{name} * {sql.number(weight)}" for name, weight in weights if weight]
    groups = (" + ".join(terms[start : start + TERMS]) for start in range(0, len(terms), TERMS))
    return "\n      + ".join(f"({group})" for group in groups) or "0"
