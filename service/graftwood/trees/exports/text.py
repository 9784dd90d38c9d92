"""The text exports: a listing in the style of C4.5, a list of rules, and the tree document."""

from collections.abc import Iterator

import orjson

from graftwood.trees.conditions import Condition, all_conditions, show_threshold
from graftwood.trees.document.format import to_document
from graftwood.trees.exports.common import (
    TargetExport,
    answer_at,
    can_stop,
    is_routed,
    missing_note,
    plain,
    quoted,
    too_deep,
)
from graftwood.trees.inspection.explanation import branch
from graftwood.trees.tree import Tree

MOST_STEPS = 30_000_000
"""Each line repeats or indents its path, so the size of a listing is the sum of the depths."""


def document(tree: Tree) -> bytes:
    return orjson.dumps(to_document(tree), option=orjson.OPT_APPEND_NEWLINE)


def listing(tree: Tree) -> str:
    _check_size(tree, "text")
    target = TargetExport.of(tree)

    def leaf(node: int) -> str:
        return f"{plain(tree.title(node))} ({target.short_tally(node)})"

    def name(node: int) -> str:
        return f"  # {quoted(tree.names[node])}" if node in tree.names else ""

    lines = [leaf(0) + name(0)] if len(tree) == 1 else []
    if len(tree) > 1 and 0 in tree.names:
        lines.append(name(0).lstrip())
    for node in range(1, len(tree)):
        end = f" {leaf(node)}" if tree.is_leaf[node] else ""
        end += name(node)
        lines.append("|   " * (tree.depth[node] - 1) + f"{plain(branch(tree, node)['text'])}:{end}")
    return "\n".join(lines) + "\n"


def rules(tree: Tree) -> str:
    _check_size(tree, "rules")
    target, main = TargetExport.of(tree), tree.target.outputs[0].name
    leaves, fallbacks = list[str](), list[str]()
    for node, path in enumerate(all_conditions(tree)):
        start = f"IF {' AND '.join(map(rule_test, path))} THEN" if path else "OTHERWISE"
        answer, segments = _exact(answer_at(tree, node)), _segments(tree, node)
        rule = f"{start} {answer}  # node {node}: {target.tally(node)}{segments}"
        if tree.is_leaf[node]:
            leaves.append(rule)
            continue
        if can_stop(tree, node):
            fallbacks.append(rule)
        if tree.missing == "blend" and not is_routed(tree, node):
            fallbacks += _blended(tree, node, path, target.tally(node))
    blended = f"is blended: the service mixes several leaves, so no rule gives the {main}"
    lines = [
        f"# Rules for {quoted(tree.target.name)}. The first that holds gives the {main}.",
        f"# {missing_note(tree, blended)}",
        *value_notes(tree),
        *_reason_codes(tree),
        *leaves,
        *(["", "# Fallbacks", *reversed(fallbacks)] if fallbacks else []),
    ]
    return "\n".join(lines) + "\n"


def value_notes(tree: Tree) -> list[str]:
    """Comments on how the rules read a cell."""
    tokens = tree.features[0].reading.missing if tree.features else ()
    return [
        "# A category matches whatever its letter case, its outer spaces, or how a number or a "
        "boolean is written.",
        *([f"# These mean missing: {', '.join(map(quoted, tokens))}."] if tokens else []),
    ]


def _reason_codes(tree: Tree) -> Iterator[str]:
    for name, own in tree.reason_codes.items():
        yield f"# Reason {quoted(own['code'])}, for {quoted(name)}: {quoted(own['text'])}"
        if gap := own.get("missing"):
            yield f"# Reason {quoted(gap['code'])}, if it is missing: {quoted(gap['text'])}"


def _blended(tree: Tree, node: int, path: list[Condition], tally: str) -> list[str]:
    """The rule for rows that lack this test's value, unless the path lets none of them reach it."""
    feature = tree.features[tree.feature[node]]
    if any(each.feature == feature and not each.or_missing for each in path):
        return []
    tests = [rule_test(each) for each in path if each.feature != feature]
    tests.append(f"{quoted(feature.name)} IS MISSING")
    return [f"IF {' AND '.join(tests)} THEN blended  # node {node}: {tally}"]


def _segments(tree: Tree, node: int) -> str:
    """The names on the way to a node. A named test may have no rule of its own to show its name."""
    names = [tree.names[at] for at in tree.path(node) if at in tree.names] if tree.names else []
    return f"; segment {' > '.join(map(quoted, names))}" if names else ""


def rule_test(condition: Condition) -> str:
    name = quoted(condition.feature.name)
    if condition.is_no_value:
        return f"{name} IS MISSING" if condition.or_missing else f"{name} IN []"
    test = _value_test(condition)
    if not condition.or_missing:
        return test
    return f"({test} OR {name} IS MISSING)"


def _value_test(condition: Condition) -> str:
    name, values = quoted(condition.feature.name), condition.values
    if values is not None:
        listed = ", ".join(map(quoted, values))
        return f"{name} = {listed}" if len(values) == 1 else f"{name} IN [{listed}]"
    bounds = (f"{name} {sign} {_bound(condition, x)}" for sign, x in condition.bounds())
    return " AND ".join(bounds) or f"{name} IS KNOWN"


def _bound(condition: Condition, threshold: float) -> str:
    return _exact(show_threshold(condition.feature, threshold))


def _exact(value: str | float) -> str:
    return quoted(value) if isinstance(value, str) else str(value).removesuffix(".0")


def _check_size(tree: Tree, format: str) -> None:
    if tree.depth.sum() > MOST_STEPS:
        raise too_deep(tree, format, f"{MOST_STEPS:,} as the sum of its nodes' depths")
