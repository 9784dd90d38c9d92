"""A tree as if-then rules, with the repeated tests on a feature merged."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from graftwood.trees.dates import format_date
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.table import Feature
from graftwood.trees.tree import Tree


@dataclass(frozen=True)
class Condition:
    """A number or date lies `above` one bound and `up_to` another; a category is among `values`."""

    feature: Feature
    above: float | None = None
    up_to: float | None = None
    values: tuple[str, ...] | None = None

    def bound(self, threshold: float) -> str:
        return str(show_threshold(self.feature, threshold)).removesuffix(".0")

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
    """What leads to a node from its parent."""
    parent = tree.parent[child]
    feature, threshold = tree.features[tree.feature[parent]], float(tree.threshold[parent])
    if tree.test[parent] != THRESHOLD:
        return Condition(feature, values=tuple(feature.values[v] for v in tree.group(child)))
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


def _with(merged: dict[str, Condition], step: Condition) -> dict[str, Condition]:
    earlier = merged.get(step.feature.name)
    return merged | {step.feature.name: _both(earlier, step) if earlier else step}


def _both(first: Condition, second: Condition) -> Condition:
    if first.values is not None:
        allowed = set(second.values or ())
        return replace(first, values=tuple(v for v in first.values if v in allowed))
    lows = [x for x in (first.above, second.above) if x is not None]
    highs = [x for x in (first.up_to, second.up_to) if x is not None]
    return replace(first, above=max(lows, default=None), up_to=min(highs, default=None))


def show_threshold(feature: Feature, threshold: float) -> float | str:
    return format_date(threshold) if feature.type == "date" else float(threshold)
