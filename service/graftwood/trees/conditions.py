"""The conditions on a tree's branches: one at a time, or merged along a path into a rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from graftwood.trees.as_written import as_written
from graftwood.trees.dates import format_date
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.reading.times import format_duration, format_time
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree


@dataclass(frozen=True)
class Condition:
    """What a row's value of one feature must be to take a branch, or a path of them.

    A number or date lies `above` one bound and `up_to` another. A category is among `values`,
    which a table's cells give as `codes`.
    """

    feature: Feature
    above: float | None = None
    up_to: float | None = None
    values: tuple[str, ...] | None = None
    codes: tuple[int, ...] = field(default=(), compare=False)

    def bound(self, threshold: float) -> str:
        """A threshold as people write it. Programs get `show_threshold`."""
        return as_written(self.feature, threshold)

    def test(self) -> str:
        """The condition for people, without its feature."""
        if self.values is not None:
            listed = ", ".join(self.values)
            return f"= {listed}" if len(self.values) == 1 else f"in {{{listed}}}"
        bounds = ((">", self.above), ("≤", self.up_to))
        return " and ".join(f"{sign} {self.bound(x)}" for sign, x in bounds if x is not None)

    def __str__(self) -> str:
        return f"{self.feature.name} {self.test()}"


def condition_of(tree: Tree, child: int) -> Condition:
    """What leads to a node from its parent. Read a branch through this, not from the arrays."""
    parent = tree.parent[child]
    feature, threshold = tree.features[tree.feature[parent]], float(tree.threshold[parent])
    if tree.test[parent] != THRESHOLD:
        return _among(feature, tree.group(child).tolist())
    if child == parent + 1:
        return Condition(feature, up_to=threshold)
    return Condition(feature, above=threshold)


def conditions(tree: Tree, node: int) -> list[Condition]:
    """What leads to a node from the root: one for each feature, in the order first tested."""
    merged: dict[str, Condition] = {}
    for child in tree.path(node)[1:]:
        merged = _with(merged, condition_of(tree, child))
    return list(merged.values())


def all_conditions(tree: Tree) -> Iterator[list[Condition]]:
    """`conditions` of each node in turn, without going down from the root for each."""
    by_depth: list[dict[str, Condition]] = [{}]
    yield []
    for node in range(1, len(tree)):
        del by_depth[tree.depth[node] :]
        by_depth.append(_with(by_depth[-1], condition_of(tree, node)))
        yield list(by_depth[-1].values())


def _among(feature: Feature, codes: list[int]) -> Condition:
    values = tuple(feature.values[code] for code in codes)
    return Condition(feature, values=values, codes=tuple(codes))


def _with(merged: dict[str, Condition], step: Condition) -> dict[str, Condition]:
    earlier = merged.get(step.feature.name)
    return merged | {step.feature.name: _both(earlier, step) if earlier else step}


def _both(first: Condition, second: Condition) -> Condition:
    """The condition that holds where two on the same feature both do."""
    if first.values is not None:
        allowed = set(second.codes)
        return _among(first.feature, [code for code in first.codes if code in allowed])
    lows = [x for x in (first.above, second.above) if x is not None]
    highs = [x for x in (first.up_to, second.up_to) if x is not None]
    return replace(first, above=max(lows, default=None), up_to=min(highs, default=None))


def show_threshold(feature: Feature, threshold: float) -> float | str:
    """A threshold as JSON has it: a number, or a date in ISO 8601."""
    spell = {"date": format_date, "time": format_time, "duration": format_duration}
    return spell[feature.type](threshold) if feature.type in spell else float(threshold)
