"""Outcomes broken down by a column, which the tree need not use."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graftwood.trees.evaluation.graded import GradedCases
from graftwood.trees.evaluation.performance import ratio_of
from graftwood.trees.evaluation.report import Breakdown, GroupClass, GroupPerformance
from graftwood.trees.table import Flags, Floats, Ints

SMALL = 30
"""A group of fewer rows is marked, and no other is compared with it."""
ALL_CELLS, MOST_GROUPS = 400, 60
"""A column lists `ALL_CELLS` pairs of a group and a class, in at most `MOST_GROUPS` groups."""


class Grouping(NamedTuple):
    """A column's groups. `codes` has an index into `names` for each case."""

    names: tuple[str, ...]
    codes: Ints


def break_down(
    graded: GradedCases, classes: Sequence[str], groups: Mapping[str, Grouping]
) -> list[Breakdown]:
    return [
        {"column": column, "groups": _Groups(graded, grouping).describe(classes)}
        for column, grouping in groups.items()
    ]


class _Groups:
    """The groups of one column. Every array of sums has one for each group, listed or not."""

    def __init__(self, graded: GradedCases, grouping: Grouping) -> None:
        self._graded, self._grouping = graded, grouping
        self._labels = graded.commonest_classes()
        self._rows = np.bincount(grouping.codes, minlength=len(grouping.names))
        self._cases = self._sums(np.ones(len(grouping.codes), np.bool_))
        most = min(ALL_CELLS // len(self._labels), MOST_GROUPS)
        largest = np.argsort(-self._rows, kind="stable")[: np.count_nonzero(self._rows)]
        self._listed, self._others = np.sort(largest[:most]), largest[most:]

    def describe(self, classes: Sequence[str]) -> list[GroupPerformance]:
        names = [*(self._grouping.names[code] for code in self._listed.tolist()), None]
        errors = self._sums(self._graded.actual != self._graded.answered)
        sums = (self._shown(each) for each in (self._rows, self._cases, errors))
        by_class = [self._of_class(label, classes[label]) for label in self._labels]
        return [
            {
                "group": names[at],
                "rows": int(rows),
                "cases": cases,
                "small": rows < SMALL,
                "error_rate": wrong / cases,
                "per_class": [each[at] for each in by_class],
            }
            for at, (rows, cases, wrong) in enumerate(zip(*sums, strict=True))
        ]

    def _of_class(self, label: int, name: str) -> list[GroupClass]:
        chosen, positive = self._graded.answered == label, self._graded.actual == label
        answered, large = self._sums(chosen), self._rows >= SMALL
        highest = float((answered[large] / self._cases[large]).max(initial=0.0))
        kinds = chosen & ~positive, ~positive, ~chosen & positive, positive
        sums = map(self._shown, (self._cases, answered, *map(self._sums, kinds)))
        return [
            {
                "class": name,
                "share": taken / cases,
                "ratio": ratio_of(taken / cases, highest),
                "false_positive_rate": ratio_of(false, negatives),
                "false_negative_rate": ratio_of(missed, positives),
            }
            for cases, taken, false, negatives, missed, positives in zip(*sums, strict=True)
        ]

    def _sums(self, among: Flags) -> Floats:
        weights = self._graded.weights * among
        return np.bincount(self._grouping.codes, weights, len(self._rows)).astype(float)

    def _shown(self, sums: Floats | Ints) -> list[float]:
        """The sums of the listed groups, then one for all the others if there are any."""
        others = [float(sums[self._others].sum())] if len(self._others) else []
        return [*sums[self._listed].tolist(), *others]
