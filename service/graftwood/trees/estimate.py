"""The pessimistic estimate of a leaf's errors, which error-based pruning goes by."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from graftwood.trees.kernels import bounds

# C4.5 interpolates in this coarse table, so its deviate at 0.25 is 0.6925 and not 0.6745.
LEVELS = (0, 0.001, 0.005, 0.01, 0.05, 0.10, 0.20, 0.40, 1)
DEVIATES = (4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0)


@dataclass(frozen=True)
class Estimate:
    """How a leaf's errors on new cases are estimated from those on its own."""

    confidence: float = 0.25
    bound: str = "c45"

    @cached_property
    def setting(self) -> tuple[int, float, float]:
        """The bound, the confidence and its normal deviate, as the kernels take them."""
        if self.bound == "c45":
            z = float(np.interp(self.confidence, LEVELS, DEVIATES))
        else:
            z = max(-NormalDist().inv_cdf(self.confidence), 0.0)
        return bounds.BOUNDS.index(self.bound), float(self.confidence), z

    def errors(self, weight: float, errors: float) -> float:
        """The errors expected of a leaf of `weight` that misclassifies `errors`."""
        return bounds.estimate(weight, errors, *self.setting)

    def upper_error_rate(self, weight: float, errors: float) -> float:
        return self.errors(weight, errors) / weight if weight > 0 else 0.0
