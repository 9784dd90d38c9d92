"""What the exports write only for a tree of classes."""

from typing import Any

import numpy as np

from graftwood.trees.decision import Costs, Cutoff
from graftwood.trees.exports.common import TargetExport
from graftwood.trees.exports.pictures import colour
from graftwood.trees.table import Floats
from graftwood.trees.targets.classes.target import classes_of

PYTHON_FUNCTIONS = '''\
def predict(row: dict) -> str:
    """The class. Raises ValueError if a cell cannot be read."""
    ends = _ends(row)
    if len(ends) == 1:
        return CLASSES[NODES[ends[0][0]][0]]
    merits = _blend(ends, OWN_CLASSES)
    if CUTOFF:
        label, cutoff = CUTOFF
        merits[label] = 2.0 if merits[label] >= cutoff - TIE else -1.0
    elif COSTS:
        scale = max(map(max, COSTS)) or 1.0
        merits = [-sum(p * c for p, c in zip(merits, costs)) / scale for costs in zip(*COSTS)]
    best = max(merits)
    return next(name for name, merit in zip(CLASSES, merits) if merit >= best - TIE)


def probabilities(row: dict) -> dict:
    return dict(zip(CLASSES, _blend(_ends(row))))


def _blend(ends, certain=()):
    """The nodes' probabilities, mixed. Those in `certain` count wholly for their own class."""
    blend = [0.0] * len(CLASSES)
    for node, share in ends:
        label, counts = NODES[node][:2]
        if node in certain:
            counts = [float(other == label) for other in range(len(CLASSES))]
        total = sum(counts) or 1.0
        blend = [p + share * (count / total) for p, count in zip(blend, counts)]
    return blend
'''


class ClassExport(TargetExport):
    @property
    def cutoff(self) -> tuple[int, float] | None:
        decision = classes_of(self.tree).decision
        return (decision.label, decision.cutoff) if isinstance(decision, Cutoff) else None

    def merits(self) -> Floats:
        # Expected costs blend as probabilities do, so an export can hold them ready.
        decision, votes = classes_of(self.tree).decision, self.tree.votes
        return decision.merits(votes) if isinstance(decision, Costs) else votes

    def python_functions(self) -> str:
        return PYTHON_FUNCTIONS

    def python_figures(self) -> Floats:
        return self.tree.sums

    def python_constants(self) -> dict[str, Any]:
        target = classes_of(self.tree)
        return {
            "CLASSES": target.classes,
            "CUTOFF": self.cutoff,
            "COSTS": target.decision.matrix.tolist()
            if isinstance(target.decision, Costs)
            else None,
            "OWN_CLASSES": np.flatnonzero(self.tree.has_own_class).tolist(),
        }

    def tally(self, node: int) -> str:
        return (
            f"{_counted(self.tree.weight[node], 'case')}, {_counted(self.tree.loss[node], 'error')}"
        )

    def short_tally(self, node: int) -> str:
        errors = self.tree.loss[node]
        return f"{self.tree.weight[node]:.1f}" + (f"/{errors:.1f}" if errors >= 0.05 else "")

    def distribution(self, node: int) -> Floats:
        counts: Floats = self.tree.sums[node]
        return counts

    def colour(self, node: int) -> str:
        return colour(self.tree.label[node])

    def legend(self) -> list[tuple[str, str]]:
        return [(colour(label), name) for label, name in enumerate(classes_of(self.tree).classes)]

    def bar(self, node: int) -> list[tuple[float, str]]:
        return [
            (share, colour(label)) for label, share in enumerate(self.tree.values[node].tolist())
        ]


def _counted(weight: float, noun: str) -> str:
    count = f"{weight:,.1f}".removesuffix(".0")
    return f"{count} {noun}{'' if count == '1' else 's'}"
