"""Comparing the structure of two trees."""

from typing import Any

from graftwood.trees.conditions import Condition, condition_of, conditions, missing_branch
from graftwood.trees.tree import Tree

MOST_CHANGES = 100


def structural_changes(before: Tree, after: Tree) -> dict[str, Any]:
    """Follow both trees down the branches that they share, and list where they differ.

    The changes that the most training cases meet are listed.
    """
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
    changes = []
    for cases, change, old, new in found[:MOST_CHANGES]:
        path = conditions(after, new or 0) if old is None else conditions(before, old)
        sides = {"from": _describe(before, old), "to": _describe(after, new)}
        steps = [_worded(condition) for condition in path]
        changes.append({"change": change, "path": steps, "cases": cases, **sides})
    tested_before, tested_after = _tested(before), _tested(after)
    return {
        "shared_nodes": shared,
        "changed": len(found),
        "changes": changes,
        "features_added": sorted(tested_after - tested_before),
        "features_dropped": sorted(tested_before - tested_after),
    }


def _change(before: Tree, old: int | None, after: Tree, new: int | None) -> str | None:
    """How two nodes in the same place differ, if they do. None stands for an absent node."""
    if old is None or new is None:
        return "branch_added" if old is None else "branch_removed"
    if before.is_leaf[old] != after.is_leaf[new]:
        return "grown" if before.is_leaf[old] else "pruned"
    if before.is_leaf[old]:
        same = before.classes[before.label[old]] == after.classes[after.label[new]]
        return None if same else "class_changed"
    same = _feature(before, old) == _feature(after, new)
    in_common = _branches(before, old).keys() & _branches(after, new).keys()
    same_gaps = _key(missing_branch(before, old)) == _key(missing_branch(after, new))
    return None if same and in_common and same_gaps else "test_changed"


def _branches(tree: Tree, node: int) -> dict[object, int]:
    """A test's children, keyed by their conditions so that two trees' branches can be matched."""
    return {_key(condition_of(tree, child)): child for child in tree.children(node).tolist()}


def _key(branch: Condition | None) -> object:
    return branch and (branch.above, branch.up_to, frozenset(branch.values or ()))


def _feature(tree: Tree, node: int) -> str:
    return tree.features[int(tree.feature[node])].name


def _tested(tree: Tree) -> set[str]:
    return {tree.features[index].name for index in set(tree.feature[~tree.is_leaf].tolist())}


def _worded(condition: Condition) -> str:
    """Word a condition as a picture does, but list all of a category's values."""
    return condition.label() if condition.values is None else str(condition)


def _test(tree: Tree, node: int) -> str:
    first, gaps = condition_of(tree, node + 1).without_missing(), missing_branch(tree, node)
    test = first.label() if first.values is None else first.feature.name
    if gaps is None:
        return test
    if gaps.is_no_value:
        return f"{first.feature.name} is known or is missing"
    return f"{test}; missing goes with {_worded(gaps.without_missing())}"


def _describe(tree: Tree, node: int | None) -> dict[str, Any] | None:
    if node is None:
        return None
    test = None if tree.is_leaf[node] else _test(tree, node)
    leaves = int(tree.is_leaf[node : tree.end[node]].sum())
    return {"node": node, "class": tree.classes[tree.label[node]], "test": test, "leaves": leaves}
