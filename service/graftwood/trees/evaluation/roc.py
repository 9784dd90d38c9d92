"""The ROC curve of one class against the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from graftwood.trees.evaluation.report import RocPoints
from graftwood.trees.table import Flags, Floats

MOST_POINTS = 101


@dataclass(frozen=True, eq=False)
class Roc:
    """A curve. Point i + 1 answers the class where its probability reaches `cutoffs[i]`."""

    false_positive_rate: Floats
    true_positive_rate: Floats
    cutoffs: Floats

    @classmethod
    def of(cls, probabilities: Floats, positive: Flags, weights: Floats) -> Self:
        levels, level = np.unique(-probabilities, return_inverse=True)
        false, true = (
            np.concatenate(([0.0], np.bincount(level, weights * side).cumsum()))
            for side in (~positive, positive)
        )
        return cls(false / false[-1], true / true[-1], -levels)

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the two rates."""
        return float(np.abs(self.true_positive_rate - self.false_positive_rate).max())

    def as_dict(self, most: int = MOST_POINTS) -> RocPoints:
        """At most `most` points, evenly spread along the curve. The first has no cutoff."""
        along = self.false_positive_rate + self.true_positive_rate
        kept = np.arange(len(along))
        if len(kept) > most:
            kept = np.unique(np.searchsorted(along, np.linspace(0, 2, most)))
        return {
            "false_positive_rate": self.false_positive_rate[kept].tolist(),
            "true_positive_rate": self.true_positive_rate[kept].tolist(),
            "cutoff": [None, *self.cutoffs[kept[1:] - 1].tolist()],
        }
