"""Each feature's best test at a node, which a learner reports to explain a split."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class SplitCandidate:
    """A feature's best test, with the API's field names. None means that a figure does not apply.

    known: the weight of the cases that have a value.
    missing_child: where the compact learner sends missing values, 0 or 1. With no `threshold` or
        `groups`, the test parts them from all known values.
    excluded, detail: the rule that kept the test from winning, as a code and in words.
    """

    feature: str
    known: float
    gain: float | None = None
    split_information: float | None = None
    gain_ratio: float | None = None
    gini: float | None = None
    threshold: float | str | None = None
    cuts: int | None = None
    cut_cost: float | None = None
    groups: list[list[str]] | None = None
    missing_child: int | None = None
    excluded: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class SplitSurvey:
    """The split candidates at one node, in the order of the features, and the best of them.

    unsplittable: `one_class`, `few_cases` or `few_rows` if the learner would look for no test here.
    """

    candidates: Sequence[SplitCandidate] = ()
    best: SplitCandidate | None = None
    mean_gain: float | None = None
    unsplittable: str | None = None
