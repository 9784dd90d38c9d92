"""A log's tallies as arrays, so that the figures of all versions or periods come from one pass."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self, TypeVar

import numpy as np

from graftwood.registry.log.outcomes import as_spelled_in
from graftwood.registry.log.tallies import Tally
from graftwood.trees.evaluation.performance import wilson_interval
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.versions.live.figures import Figures

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class GradedTallies:
    """Answers beside their outcomes. Classes are matched by name across versions.

    rows: float64 (tallies,). known: bool (tallies,), the tallies that have an outcome.
    actual, answered: int64 (known,), places in `classes`.
    probabilities: float64 (distinct, classes), and `given`, int64 (known,), each tally's row of it.
    """

    classes: list[str]
    rows: Floats
    known: Flags
    actual: Ints
    answered: Ints
    probabilities: Floats
    given: Ints

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> Self:
        graded = [tally for tally in tallies if tally.outcome is not None]
        # Hashing a version's classes for every tally would be slow where they are many.
        classes_of = {tally.version: tally.classes for tally in graded}
        spelled = cache(lambda version, outcome: as_spelled_in(classes_of[version], outcome))
        outcomes = [spelled(tally.version, tally.outcome) for tally in graded]
        classes = sorted(set(outcomes).union(*classes_of.values()))
        label = {name: place for place, name in enumerate(classes)}
        columns = {version: [label[name] for name in own] for version, own in classes_of.items()}

        distinct, given = numbered([(tally.version, tally.probabilities) for tally in graded])
        probabilities = np.zeros((len(distinct), len(classes)))
        for row, (version, shares) in enumerate(distinct):
            probabilities[row, columns[version]] = shares
        return cls(
            classes=classes,
            rows=np.array([tally.rows for tally in tallies], float),
            known=np.array([tally.outcome is not None for tally in tallies], bool),
            actual=np.array([label[name] for name in outcomes], np.int64),
            answered=np.array([label[tally.class_name] for tally in graded], np.int64),
            probabilities=probabilities,
            given=given,
        )

    def figures(self, group: Ints, groups: int) -> list[Figures]:
        """Each group's figures. `group` is int64 (tallies,), from 0 to below `groups`."""
        rows = np.bincount(group, self.rows, groups)
        group, weights = group[self.known], self.rows[self.known]
        with_outcome = np.bincount(group, weights, groups)
        correct = np.bincount(group, weights * (self.actual == self.answered), groups)

        # As in a report, AUC is the plain mean over the classes that have a curve.
        total, curves = np.zeros(groups), np.zeros(groups)
        for label in np.unique(self.actual).tolist():
            areas = self._areas(label, group, groups, weights)
            total += np.nan_to_num(areas)
            curves += ~np.isnan(areas)
        return [
            figures_of(
                int(rows[at]),
                int(with_outcome[at]),
                int(correct[at]),
                float(total[at] / curves[at]) if curves[at] else None,
            )
            for at in range(groups)
        ]

    def _areas(self, label: int, group: Ints, groups: int, weights: Floats) -> Floats:
        """Each group's AUC for one class, or NaN if it has no row of the class or none of another.

        That is the chance that a row of the class outranks one of the rest; a tie counts half.
        """
        levels, level = np.unique(self.probabilities[:, label], return_inverse=True)
        # A step is a group's rows with one probability. They come in order of group, then level.
        steps, step = np.unique(group * len(levels) + level[self.given], return_inverse=True)
        owner = steps // len(levels)
        positive = np.bincount(step, weights * (self.actual == label))
        negative = np.bincount(step, weights * (self.actual != label))
        negatives = np.bincount(owner, negative, groups)
        of_earlier_groups = (negatives.cumsum() - negatives)[owner]
        outranked = negative.cumsum() - of_earlier_groups - negative / 2
        wins = np.bincount(owner, positive * outranked, groups)
        pairs = np.bincount(owner, positive, groups) * negatives
        areas: Floats = np.divide(wins, pairs, out=np.full(groups, np.nan), where=pairs > 0)
        return areas


def figures_of(rows: int, with_outcome: int, correct: int, auc: float | None) -> Figures:
    if not with_outcome:
        return Figures(rows, 0, 0, None, None, None)
    accuracy = correct / with_outcome
    interval = wilson_interval(accuracy, with_outcome)
    return Figures(rows, with_outcome, correct, accuracy, interval, auc)


def numbered(keys: Sequence[Key]) -> tuple[list[Key], Ints]:
    """The distinct keys in the order that they first come, and each key's place among them."""
    places: dict[Key, int] = {}
    found = [places.setdefault(key, len(places)) for key in keys]
    return list(places), np.array(found, np.int64)
