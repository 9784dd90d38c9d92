"""A tree as a Python module that needs nothing but the standard library."""

import ast
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from graftwood.trees.conditions import condition_of
from graftwood.trees.exports.common import TargetExport
from graftwood.trees.predictor import exposure_feature, lay_routes
from graftwood.trees.reading import categories, dates, iso_dates, numbers, record, times
from graftwood.trees.table import Feature, Floats
from graftwood.trees.tree import Tree

TARGET_MARK = "# The export puts its target's functions here.\n"
RULES_MARK = "# The export puts the cell rules here.\n"
TREE_MARK = "# The export puts its tree here.\n"
RULES = {
    "numeric": "NumberRule",
    "date": "DateRule",
    "time": "TimeRule",
    "duration": "DurationRule",
}


def write(tree: Tree) -> str:
    parts = [_code(module) for module in (record, numbers, categories, times)]
    if any(feature.type == "date" for feature in tree.tested_features):
        parts += [_code(iso_dates), _template("iso"), _code(dates)]
    target = TargetExport.of(tree)
    module = _template("module").replace(TARGET_MARK, target.python_functions())
    module = module.replace(RULES_MARK, "\n\n".join(parts))
    return module.replace(
        TREE_MARK, _constants(tree, target) + _nodes(tree, target.python_figures())
    )


def _template(name: str) -> str:
    return Path(__file__).with_name(f"{name}.py.txt").read_text()


def _code(module: ModuleType) -> str:
    """A module's source below its imports, which the template has already."""
    source = inspect.getsource(module)
    body = ast.parse(source).body
    last = max(n.end_lineno or 0 for n in body if isinstance(n, ast.Import | ast.ImportFrom))
    return "".join(source.splitlines(keepends=True)[last:]).lstrip("\n")


def _constants(tree: Tree, target: TargetExport) -> str:
    tested = tree.tested_features
    constants = target.python_constants() | {
        "VALUES": {each.name: each.values for each in tested if each.type == "categorical"},
        "MISSING": tree.missing,
    }
    if tree.reason_codes:
        constants["REASON_CODES"] = dict(tree.reason_codes)
    lines = [f"{name} = {value!a}\n" for name, value in constants.items()]
    read = {each.name: each for each in tested}
    if (exposure := tree.target.exposure) is not None:
        read.setdefault(exposure, exposure_feature(exposure, tree.features))
    lines += ["RULES = {\n", *(f"    {f.name!a}: {_rule(f)},\n" for f in read.values()), "}\n"]
    return "".join(lines)


def _rule(feature: Feature) -> str:
    fields = feature.reading._asdict().items()
    reading = f"Reading({', '.join(f'{name}={value!a}' for name, value in fields if value)})"
    if feature.type == "categorical":
        return f"CategoryRule(VALUES[{feature.name!a}], {reading})"
    return f"{RULES[feature.type]}({reading}{', zero_one=True' if feature.zero_one else ''})"


def _nodes(tree: Tree, figures: Floats) -> str:
    routes = lay_routes(tree)

    def node(index: int) -> tuple[Any, ...]:
        facts = int(tree.label[index]), tuple(figures[index].tolist()), float(routes.share[index])
        if tree.is_leaf[index]:
            return (*facts, None)
        children = tree.children(index).tolist()
        branches = {child: condition_of(tree, child) for child in children}
        by_value = {value: child for child, to in branches.items() for value in to.values or ()}
        first = branches[children[0]]
        gap_child = int(routes.common[index]) if routes.routed[index] else None
        test = None if first.is_any_value else by_value or first.up_to
        return (*facts, (first.feature.name, test, children, gap_child))

    return "".join(["NODES = [\n", *(f"    {node(at)!a},\n" for at in range(len(tree))), "]\n"])
