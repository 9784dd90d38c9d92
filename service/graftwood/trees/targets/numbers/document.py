"""What a tree document says of a numeric target."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.table import Floats
from graftwood.trees.targets.numbers.target import LARGEST, Number, Numeric, Rate, times_log_ratio
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

Nodes = list[dict[str, Any]]


class _NumericFormat(ABC):
    """A `TargetFormat`. `limits` has the least that each of a node's numbers may be."""

    answer_key, own_key, lowest_format = "value", "own_value", 3
    packed_key: str | None = None
    signature_keys: tuple[str, ...]
    limits: Mapping[str, float]
    optional: tuple[str, ...]

    @abstractmethod
    def read_target(self, head: Mapping[str, Any]) -> Numeric: ...

    @abstractmethod
    def _write(self, sums: Floats, stats: Floats) -> dict[str, Floats]:
        """Each key of a node, and its numbers by node."""

    @abstractmethod
    def _read(self, target: Any, nodes: Nodes) -> tuple[Numeric, Floats, Floats]:
        """The target as fitted to the root, the sums and the stats."""

    def write_head(self, tree: Tree) -> dict[str, Any]:
        return {key: getattr(tree.target, key) for key in self.signature_keys}

    def write_nodes(self, tree: Tree, lean: bool) -> Nodes:
        assert isinstance(tree.target, Numeric)
        stats = tree.target.stats_of(tree.sums) if tree.stats is None else tree.stats
        columns = {key: each.tolist() for key, each in self._write(tree.sums, stats).items()}
        nodes = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        for node in nodes:
            if node.get("mean") == node["value"]:
                del node["mean"]
        return nodes

    def read_nodes(self, document: Mapping[str, Any], sums: Floats | None) -> dict[str, Any]:
        target, sums, stats = self._read(self.read_target(document), document["nodes"])
        label = np.zeros(len(sums), np.int32)
        return {"target": target, "label": label, "sums": sums, "stats": stats}

    def check(self, document: Mapping[str, Any]) -> None:
        if document["format"] < self.lowest_format:
            _refuse("format", f"{self.lowest_format} for a numeric target")
        for key in ("decision", "class_weights"):
            if document.get(key) is not None:
                _refuse(key, f"left out, since the task is {document['task']}")
        for index, node in enumerate(document["nodes"]):
            for key, least in self.limits.items():
                if (key in node or key not in self.optional) and not _is_from(least, node.get(key)):
                    above = {-LARGEST: "", 0: " of at least 0"}.get(least, " above 0")
                    _refuse(f"nodes[{index}].{key}", f"a number{above}, no larger than {LARGEST:g}")

    def settle(self, tree: Tree) -> Tree:
        """A value that the node's other figures do not give is one that a person has set."""
        given = tree.target.values(tree.sums)[:, 0]
        differs = ~np.isclose(tree.values[:, 0], given, 1e-3, 1e-9 * np.abs(given).max())
        return replace(tree, answer_set=tree.answer_set.union(np.flatnonzero(differs).tolist()))

    def warnings(self, document: Mapping[str, Any], tree: Tree) -> list[str]:
        nodes = document["nodes"]
        if not (
            unmarked := [at for at in sorted(tree.answer_set) if not nodes[at].get("own_value")]
        ):
            return []
        return [
            f"The value of these nodes does not follow from their figures: {listed(unmarked)}. "
            "It is kept, as if it were set by hand."
        ]


class NumberFormat(_NumericFormat):
    signature_keys: tuple[str, ...] = ("task",)
    optional = ("mean", "sd")
    limits = {"value": -LARGEST, "cases": 1 / LARGEST, "mean": -LARGEST, "sd": 0}  # noqa: RUF012

    def read_target(self, head: Mapping[str, Any]) -> Number:
        return Number(head["target"])

    def _write(self, sums: Floats, stats: Floats) -> dict[str, Floats]:
        value, _, _, mean, sd = stats.T
        return {"value": value, "range": stats[:, 1:3], "cases": sums[:, 0], "mean": mean, "sd": sd}

    def _read(self, target: Number, nodes: Nodes) -> tuple[Numeric, Floats, Floats]:
        value, cases = _numbers(nodes, "value"), _numbers(nodes, "cases")
        mean, sd = _numbers(nodes, "mean", "value"), _numbers(nodes, "sd")
        ends = np.array([node.get("range", [node["value"]] * 2) for node in nodes], np.float64)
        target = target.around(float(mean[0]), float(sd[0]))
        off = mean - target.origin
        sums = np.column_stack([cases, cases * off, cases * (off * off + sd * sd)])
        return target, sums, np.column_stack([value, ends, mean, sd])

    def check(self, document: Mapping[str, Any]) -> None:
        super().check(document)
        for index, node in enumerate(document["nodes"]):
            ends = node.get("range", [0, 0])
            is_pair = isinstance(ends, list) and len(ends) == 2
            if not (is_pair and _is_from(-LARGEST, ends[0]) and _is_from(ends[0], ends[1])):
                _refuse(f"nodes[{index}].range", "two numbers, the lower first")


class RateFormat(_NumericFormat):
    signature_keys: tuple[str, ...] = ("task", "exposure")
    optional = ("deviance",)
    limits = dict.fromkeys(("value", "cases", "exposure"), 1 / LARGEST) | {
        "events": 0,
        "deviance": 0,
    }

    def read_target(self, head: Mapping[str, Any]) -> Rate:
        return Rate(head["target"], head.get("exposure"))

    def _write(self, sums: Floats, stats: Floats) -> dict[str, Floats]:
        (cases, events, exposure, _), (value, deviance) = sums.T, stats.T
        counts = {"cases": cases, "events": events, "exposure": exposure}
        return {"value": value, **counts, "deviance": deviance}

    def _read(self, target: Rate, nodes: Nodes) -> tuple[Numeric, Floats, Floats]:
        keys = "value", "cases", "events", "exposure", "deviance"
        value, cases, events, exposure, deviance = (_numbers(nodes, key) for key in keys)
        logs = deviance / 2 + times_log_ratio(events, exposure)
        sums = np.column_stack([cases, events, exposure, logs])
        target = replace(target, base=float(events[0] / exposure[0]))
        return target, sums, np.column_stack([value, deviance])

    def check(self, document: Mapping[str, Any]) -> None:
        super().check(document)
        taken = {"", document["target"], *(each["name"] for each in document["features"])}
        if document.get("exposure") in taken:
            _refuse("exposure", "null, or text that names no feature, nor the target")


def _numbers(nodes: Nodes, key: str, otherwise: str | None = None) -> Floats:
    return np.array(
        [node.get(key, node[otherwise] if otherwise else 0) for node in nodes], np.float64
    )


def _is_from(least: float, given: Any) -> bool:
    return type(given) in (int, float) and bool(least <= given <= LARGEST)


def _refuse(place: str, wanted: str) -> NoReturn:
    raise InputError("invalid_tree", f"{place} must be {wanted}.")
