"""What the exports write only for a tree of amounts or of rates."""

from functools import cached_property
from typing import Any

import numpy as np

from graftwood.trees.exports.common import TargetExport
from graftwood.trees.table import Floats

LOW, MIDDLE, HIGH = (0x00, 0x72, 0xB2), (0x88, 0x95, 0x90), (0xD5, 0x5E, 0x00)
PREDICT = '''\
def predict(row: dict) -> float:
    """The value. Raises ValueError if a cell cannot be read."""
    return _blend(row, 0)


def _blend(row, place):
    return sum(share * NODES[node][1][place] for node, share in _ends(row))
'''
RANGE = '''

def value_range(row: dict) -> list:
    """From the 10th to the 90th percentile of the training rows that end where this row does."""
    return [_blend(row, 1), _blend(row, 2)]
'''
EXPECTED = '''

def expected(row: dict) -> float | None:
    """The rate times the row's exposure, or None if it has none."""
    exposure = _cell(EXPOSURE, _find(row, EXPOSURE))
    if exposure is not None and exposure < 0:
        raise ValueError(f"{EXPOSURE!r}: {exposure!r} is negative.")
    return None if exposure is None else predict(row) * exposure
'''


class NumberExport(TargetExport):
    def python_functions(self) -> str:
        target = self.tree.target
        has_range = any(output.name == "range" for output in target.outputs)
        return PREDICT + RANGE * has_range + EXPECTED * (target.exposure is not None)

    def python_constants(self) -> dict[str, Any]:
        exposure = self.tree.target.exposure
        return {} if exposure is None else {"EXPOSURE": exposure}

    def python_figures(self) -> Floats:
        return self.tree.values

    def tally(self, node: int) -> str:
        return "; ".join(self.tree.caption(node))

    def short_tally(self, node: int) -> str:
        return self.tally(node)

    def colour(self, node: int) -> str:
        """Blue below the value of all rows and orange above it, the stronger the further."""
        value, root = self.tree.values[[node, 0], 0]
        end, colour = (self._ends[1], HIGH) if value > root else (self._ends[0], LOW)
        way = min(abs(value - root) / (abs(self.tree.values[end, 0] - root) or 1.0), 1.0)
        mixed = (round(a + way * (b - a)) for a, b in zip(MIDDLE, colour, strict=True))
        return "#" + bytes(mixed).hex()

    def legend(self) -> list[tuple[str, str]]:
        low, high = self._ends
        named = {low: "the lowest leaf", 0: "all rows", high: "the highest leaf"} | {0: "all rows"}
        return [(self.colour(n), f"{self.tree.title(n)}: {name}") for n, name in named.items()]

    def bar(self, node: int) -> list[tuple[float, str]]:
        """A bar from zero, or from the lowest leaf if that is negative, to the node's value."""
        low, high = self.tree.values[list(self._ends), 0]
        start = min(low, 0.0)
        share = (self.tree.values[node, 0] - start) / ((high - start) or 1.0)
        return [(float(np.clip(share, 0, 1)), self.colour(node))]

    @cached_property
    def _ends(self) -> tuple[int, int]:
        """The leaves with the lowest and the highest value."""
        leaves = np.flatnonzero(self.tree.is_leaf)
        values = self.tree.values[leaves, 0]
        return int(leaves[values.argmin()]), int(leaves[values.argmax()])
