"""The edit operations. Each returns the branch that replaces its node, not yet counted."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL, condition_of, show_threshold
from graftwood.trees.document.format import parse_threshold
from graftwood.trees.document.validate import THRESHOLDS, is_threshold
from graftwood.trees.editing.edits import (
    GivenTest,
    GraftEdit,
    MergeEdit,
    NameEdit,
    PruneEdit,
    RetestEdit,
    SetClassEdit,
    SetValueEdit,
    SplitEdit,
    refusal,
)
from graftwood.trees.editing.nodes import EditTarget, Node, in_place_of
from graftwood.trees.editing.regrowing import grow
from graftwood.trees.growing.learners import survey_splits
from graftwood.trees.growing.split_candidates import SplitCandidate
from graftwood.trees.kernels.constants import SUBSET, THRESHOLD, VALUE
from graftwood.trees.options.recipe import Growth, parse_growth
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.table import Feature, Floats
from graftwood.trees.wording import listed

# The edits that write a test: `split` and `retest`.

Groups = list[tuple[int, ...]]
LENIENT = parse_growth({"algorithm": "cart"})
"""Growth options so loose that they find a test wherever one separates the classes at all."""


def split(target: EditTarget, edit: SplitEdit) -> list[Node]:
    """Give the node a new test, with leaves below. What the learner chose is added to `edit`."""
    names = [feature.name for feature in target.tree.features]
    if edit["feature"] not in names:
        raise refusal(f"The tree has no feature {edit['feature']!r:.100}. It has {listed(names)}.")
    position = names.index(edit["feature"])
    if edit.get("threshold") is None and edit.get("groups") is None:
        best = _best_test(target, position)
        for key in ("missing_child", "groups", "threshold"):
            if key in best and edit.get(key) is None:
                edit[key] = best[key]
    return _with_test(target, position, edit, [])


def retest(target: EditTarget, edit: RetestEdit) -> list[Node]:
    """Change the node's test and keep its branches in place. Further groups get leaves."""
    if not target.children:
        raise refusal(f"Node {target.node} is a leaf, so it has no test to change. Use `split`.")
    feature, branches = (
        target.tree.features[target.top.feature],
        list(map(target.branch, target.children)),
    )
    if edit.get("feature") not in (None, feature.name):
        raise refusal(
            f"Node {target.node} tests {feature.name!r}. For another feature, use `split`."
        )
    edit["feature"] = feature.name
    if edit.get("threshold") is None and edit.get("groups") is None:
        if feature.type == "categorical":
            edit["groups"] = [[feature.values[code] for code in each[0].group] for each in branches]
        else:
            edit["threshold"] = show_threshold(feature, target.top.threshold)
    if len(taking := np.flatnonzero(target.tree.takes_missing[target.children])):
        edit.setdefault("missing_child", int(taking[0]))
    return _with_test(target, target.top.feature, edit, branches)


def categorical_test(groups: Groups) -> int:
    return VALUE if all(len(group) == 1 for group in groups) else SUBSET


def _with_test(
    target: EditTarget, position: int, edit: GivenTest, kept: list[list[Node]]
) -> list[Node]:
    feature, cells = target.tree.features[position], target.cases.cells[position]
    if feature.type == "categorical":
        groups, threshold = _groups(feature, edit, cells), math.nan
        test = categorical_test(groups)
    else:
        groups, threshold, test = [(), ()], _threshold(feature, edit), THRESHOLD
    if len(groups) < len(kept):
        detail = f"Node {target.node} has {len(kept)} branches, and each needs a group."
        raise refusal(f"{detail} For fewer, use `merge` or `split`.")
    missing = edit.get("missing_child")
    if missing is not None and missing >= len(groups):
        raise refusal(f"`missing_child` is a place among the branches: 0 to {len(groups) - 1}.")
    if missing is None and target.tree.missing != "blend" and np.isnan(cells).any():
        missing = _heaviest(target, cells, groups, threshold)
        if target.tree.missing == "stop" or target.tree.routes_missing:
            edit["missing_child"] = missing
    top = target.top._replace(test=test, feature=position, threshold=threshold, gain=math.nan)
    nodes = [top._replace(edited=True, grafted=False, own_answer=False)]
    for place, group in enumerate(groups):
        child, *below = kept[place] if place < len(kept) else [Node(top.depth + 1)]
        nodes += [child._replace(group=group, common=place == missing), *below]
    return nodes


def _threshold(feature: Feature, edit: GivenTest) -> float:
    """Parse an edit's threshold, as in a tree document or as printed, such as $1.5K or Jan-2020."""
    given, threshold = edit.get("threshold"), math.nan
    if is_threshold(given, feature.type):
        threshold = parse_threshold(feature.type, given)
    elif isinstance(given, str) and feature.type in ("numeric", "date"):
        rule = NumberRule if feature.type == "numeric" else DateRule
        with suppress(ValueError):
            threshold = rule(feature.reading._replace(missing=()))(given)
    if math.isnan(threshold):
        raise refusal(f"{feature.name!r} needs a `threshold` that is {THRESHOLDS[feature.type]}.")
    edit["threshold"] = show_threshold(feature, threshold)
    return threshold


def _groups(feature: Feature, edit: GivenTest, cells: Floats) -> Groups:
    if (groups := edit.get("groups")) is None:
        raise refusal(f"{feature.name!r} is a category, so it takes `groups`, not a `threshold`.")
    codes, used = {value: code for code, value in enumerate(feature.values)}, set()
    for place, group in enumerate(groups):
        if not group and place != edit.get("missing_child"):
            raise refusal(f"groups[{place}] is empty, which only the `missing_child` may be.")
        for value in group:
            if value not in codes:
                known = listed(feature.values)
                raise refusal(f"{feature.name!r} has no value {value!r:.100}. It has {known}.")
            if value in used:
                raise refusal(f"`groups` has {value!r:.100} twice.")
            used.add(value)
    if left_out := [repr(value) for value in _present(feature, cells) if value not in used]:
        raise refusal(f"`groups` leaves out {listed(left_out)}, which rows at this node have.")
    return [tuple(sorted(codes[value] for value in group)) for group in groups]


def _present(feature: Feature, cells: Floats) -> list[str]:
    return [feature.values[int(code)] for code in np.unique(cells[cells >= 0])]


def _heaviest(target: EditTarget, cells: Floats, groups: Groups, threshold: float) -> int:
    """The branch with the most weight, among the rows that have a value."""
    weights, known = target.cases.case_weights(), ~np.isnan(cells)
    if not math.isnan(threshold):
        return int(weights[cells > threshold].sum() > weights[cells <= threshold].sum())
    size = 1 + max(code for group in groups for code in group)
    by_value = np.bincount(cells[known].astype(np.intp), weights[known], size)
    return int(np.argmax([by_value[list(group)].sum() for group in groups]))


def _best_test(target: EditTarget, position: int) -> GivenTest:
    """Find the learner's test of a feature or, if its options allow none, the best there is."""
    feature, growth = target.tree.features[position], target.recipe.growth
    has_value_tests = growth.algorithm in ("c45", "id3") and not growth.subsets
    lenient = LENIENT if target.top.stats is None else replace(growth, min_rows=1, monotonic=None)
    if feature.type == "categorical" and has_value_tests and not feature.ordered:
        if len(values := _present(feature, target.cases.cells[position])) > 1:
            return {"groups": [[value] for value in values]}
    elif candidate := _candidate(target, position, growth) or _candidate(target, position, lenient):
        test: GivenTest = (
            {} if candidate.missing_child is None else {"missing_child": candidate.missing_child}
        )
        if feature.type == "categorical":
            return test | {"groups": candidate.groups}
        above_all = show_threshold(feature, ABOVE_ALL[feature.type])
        return test | {
            "threshold": above_all if candidate.threshold is None else candidate.threshold
        }
    parted = "classes" if target.top.stats is None else "values"
    raise refusal(f"No test of {feature.name!r} parts the {parted} at node {target.node}.")


def _candidate(target: EditTarget, position: int, growth: Growth) -> SplitCandidate | None:
    feature = target.tree.features[position]
    if rule := growth.monotonic:  # it may name only features of the table that is surveyed
        up, down = ({feature.name} & set(names) for names in (rule.increasing, rule.decreasing))
        rule = replace(rule, increasing=tuple(up), decreasing=tuple(down))
    cases, table = (
        replace(each, features=(feature,), cells=each.cells[[position]])
        for each in (target.cases, target.table)
    )
    survey = survey_splits(cases, table, replace(growth, monotonic=rule))
    for candidate in survey.candidates:
        if (candidate.threshold, candidate.groups, candidate.missing_child) != (None, None, None):
            return candidate
    return None


# The edits that rearrange branches or relabel a node.


def merge(target: EditTarget, edit: MergeEdit) -> list[Node]:
    """Merge branches into one, at the position of the first, keeping the heaviest's subtree."""
    joined = sorted(edit["children"])
    _require_children(target, joined)
    if target.top.test == THRESHOLD or len(joined) == len(target.children):
        raise refusal(f"That would leave node {target.node} one branch. Use `prune` or `graft`.")
    merged = [condition_of(target.tree, child) for child in joined]
    edit["feature"] = merged[0].feature.name
    edit["groups"] = [list(each.values or ()) for each in merged]
    branches = {child: target.branch(child) for child in target.children}
    heaviest, *below = branches[max(joined, key=lambda child: target.tree.weight[child])]
    group = tuple(sorted(code for child in joined for code in target.nodes[child].group))
    common = any(target.nodes[child].common for child in joined)
    branches[joined[0]] = [heaviest._replace(group=group, common=common), *below]
    for child in joined[1:]:
        del branches[child]
    test = categorical_test([branch[0].group for branch in branches.values()])
    top = target.top._replace(test=test, edited=True)
    return [top, *(node for branch in branches.values() for node in branch)]


def prune(target: EditTarget, _: PruneEdit) -> list[Node]:
    if not target.children:
        raise refusal(f"Node {target.node} is a leaf already.")
    return [target.top.as_leaf()._replace(edited=True, grafted=False)]


def graft(target: EditTarget, edit: GraftEdit) -> list[Node]:
    _require_children(target, [edit["child"]])
    raised = condition_of(target.tree, edit["child"])
    edit["feature"] = raised.feature.name
    # Values go in `groups` alone, from which an export can take those that it must not show.
    edit["groups"] = [list(raised.values)] if raised.values else None
    edit["condition"] = None if raised.values else raised.label()
    branch = in_place_of(target.top, target.branch(edit["child"]))
    top, *below = (node._replace(grafted=True) for node in branch)
    return [top._replace(edited=True), *below]


def set_class(target: EditTarget, edit: SetClassEdit) -> list[Node]:
    if target.top.stats is not None:
        raise refusal("This tree answers a number. Use `set_value`.")
    if target.children:
        raise refusal(f"Node {target.node} is a test, and only a leaf's class can be set.")
    if edit["class"] is None:
        return [target.top._replace(own_answer=False, sums=())]
    label = target.tree.target.learning.label_of(edit["class"])
    return [target.top._replace(label=label, own_answer=True, edited=True)]


def set_value(target: EditTarget, edit: SetValueEdit) -> list[Node]:
    value, stats = edit["value"], target.top.stats
    target.tree.target.check_value(1.0 if value is None else value)
    if target.children:
        raise refusal(f"Node {target.node} is a test, and only a leaf's value can be set.")
    if value is None:
        return [target.top._replace(own_answer=False)]
    assert stats is not None
    return [target.top._replace(stats=np.append(value, stats[1:]), own_answer=True, edited=True)]


def name(target: EditTarget, edit: NameEdit) -> list[Node]:
    return [target.top._replace(name=edit["text"] or None), *target.branch(target.node)[1:]]


def _require_children(target: EditTarget, nodes: list[int]) -> None:
    if others := set(nodes).difference(target.children):
        has = f"whose children are {listed(target.children)}" if target.children else "a leaf"
        raise refusal(f"Node {min(others)} is not a child of node {target.node}, {has}.")


OPERATIONS: dict[str, Callable[[EditTarget, Any], list[Node]]] = {
    "split": split,
    "retest": retest,
    "merge": merge,
    "prune": prune,
    "graft": graft,
    "grow": grow,
    "set_class": set_class,
    "set_value": set_value,
    "name": name,
}
