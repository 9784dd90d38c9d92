"""What a comparison finds, as it is stored and sent. Importing this does not load the kernels.

The key `score` holds the value of the metric that candidates are ranked by.
"""

from typing import Any, TypedDict

from graftwood.trees.options.recipe import ClassWeights


class CandidateResult(TypedDict):
    """One candidate on one fold. It has no `score` if the fold cannot give that metric."""

    score: float | None
    error_rate: float
    leaves: int


class FoldResult(TypedDict):
    """Every candidate on one fold, in their order. A fold that was too small has no `results`."""

    fold: int
    cases: float
    results: list[CandidateResult]


class RankedCandidate(TypedDict):
    rank: int
    candidate: int
    score: float | None
    standard_error: float | None
    error_rate: float | None
    leaves: float | None
    near_best: bool
    growth: dict[str, Any]
    pruning: dict[str, Any]
    class_weights: ClassWeights
    max_leaves: int | None


class RankingReport(TypedDict):
    metric: str
    folds: int
    note: str
    warnings: list[str]
    ranking: list[RankedCandidate]
    by_size: list[RankedCandidate]
