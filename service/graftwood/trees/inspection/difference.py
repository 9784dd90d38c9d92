"""Comparing the structure of two trees."""

from typing import Annotated, Literal, NotRequired, TypedDict, cast

from graftwood.declaration import Option
from graftwood.trees.conditions import Condition, condition_of, conditions, missing_branch
from graftwood.trees.tree import Tree

MOST_CHANGES = 100

# Written as calls, since `class` and `from` are keywords.
ComparedNode = TypedDict(
    "ComparedNode",
    {
        "node": int,
        "class": NotRequired[str],
        "value": NotRequired[float],
        "test": str | None,
        "leaves": int,
    },
)
Kind = Literal[
    "branch_added",
    "branch_removed",
    "grown",
    "pruned",
    "test_changed",
    "class_changed",
    "value_changed",
]
StructuralChange = TypedDict(
    "StructuralChange",
    {
        "change": Kind,
        "path": Annotated[list[str], Option("The conditions that lead there.")],
        "cases": float,
        "from": ComparedNode | None,
        "to": ComparedNode | None,
    },
)


class StructuralChanges(TypedDict):
    """Where two trees part ways."""

    shared_nodes: int
    changed: int
    changes: Annotated[list[StructuralChange], Option("Those that the most training cases meet.")]
    features_added: list[str]
    features_dropped: list[str]


def structural_changes(before: Tree, after: Tree) -> StructuralChanges:
    """Follow both trees down the branches that they share, and list where they differ."""
    shared, found = 0, []
    pending: list[tuple[int | None, int | None]] = [(0, 0)]
    while pending:
        old, new = pending.pop()
        if change := _change(before, old, after, new):
            cases = after.weight[new] if old is None else before.weight[old]
            found.append((float(cases), change, old, new))
            continue
        assert old is not None
        assert new is not None
        shared += 1
        olds, news = _branches(before, old), _branches(after, new)
        pending += [(olds.get(branch), news.get(branch)) for branch in olds | news]
    found.sort(key=lambda each: -each[0])
    changes: list[StructuralChange] = []
    for cases, change, old, new in found[:MOST_CHANGES]:
        path = conditions(after, new or 0) if old is None else conditions(before, old)
        steps = [condition_in_full(condition) for condition in path]
        sides = _describe(before, old), _describe(after, new)
        changes.append(
            {"change": change, "path": steps, "cases": cases, "from": sides[0], "to": sides[1]}
        )
    tested_before, tested_after = _tested(before), _tested(after)
    return {
        "shared_nodes": shared,
        "changed": len(found),
        "changes": changes,
        "features_added": sorted(tested_after - tested_before),
        "features_dropped": sorted(tested_before - tested_after),
    }


def _change(before: Tree, old: int | None, after: Tree, new: int | None) -> Kind | None:
    """How two nodes in the same place differ, if they do. None stands for an absent node."""
    if old is None or new is None:
        return "branch_added" if old is None else "branch_removed"
    if before.is_leaf[old] != after.is_leaf[new]:
        return "grown" if before.is_leaf[old] else "pruned"
    if before.is_leaf[old]:
        same = _answer(before, old) == _answer(after, new)
        return None if same else cast(Kind, f"{after.target.outputs[0].name}_changed")
    same = _feature(before, old) == _feature(after, new)
    in_common = _branches(before, old).keys() & _branches(after, new).keys()
    same_gaps = _key(missing_branch(before, old)) == _key(missing_branch(after, new))
    return None if same and in_common and same_gaps else "test_changed"


def _branches(tree: Tree, node: int) -> dict[object, int]:
    """A test's children, keyed by their conditions so that two trees' branches can be matched."""
    return {_key(condition_of(tree, child)): child for child in tree.children(node).tolist()}


def _key(branch: Condition | None) -> object:
    return branch and (branch.above, branch.up_to, frozenset(branch.values or ()))


def _answer(tree: Tree, node: int) -> object:
    return tree.target.outputs[0].of_row(int(tree.label[node]), tree.values[node].tolist())


def _feature(tree: Tree, node: int) -> str:
    return tree.features[int(tree.feature[node])].name


def _tested(tree: Tree) -> set[str]:
    return {feature.name for feature in tree.tested_features}


def condition_in_full(condition: Condition) -> str:
    """Word a condition as a picture does, but list all of a category's values."""
    return condition.label() if condition.values is None else str(condition)


def _test(tree: Tree, node: int) -> str:
    first, gaps = condition_of(tree, node + 1).without_missing(), missing_branch(tree, node)
    test = first.label() if first.values is None else first.feature.name
    if gaps is None:
        return test
    if gaps.is_no_value:
        return f"{first.feature.name} is known or is missing"
    return f"{test}; missing goes with {condition_in_full(gaps.without_missing())}"


def _describe(tree: Tree, node: int | None) -> ComparedNode | None:
    if node is None:
        return None
    test = None if tree.is_leaf[node] else _test(tree, node)
    leaves = int(tree.is_leaf[node : tree.end[node]].sum())
    answer = {tree.target.outputs[0].name: _answer(tree, node)}
    return cast(ComparedNode, {"node": node, **answer, "test": test, "leaves": leaves})
