"""Judging logged classes by their outcomes: accuracy, AUC, each leaf's rate, and McNemar's test.

Classes are matched by name across versions.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np

from graftwood.errors import InputError
from graftwood.log.live.figures import LiveFigures, LiveLeaf, Move, ReplayChanges, ReplayTest
from graftwood.log.live.grading import (
    LEAST_ERRORS,
    MOST_MOVES,
    MOST_SAMPLES,
    Grader,
    Sample,
    Texts,
    numbered,
)
from graftwood.log.store.logs import Actual
from graftwood.log.store.tallies import Tally
from graftwood.trees.evaluation.metrics import Metric, evaluator_for, wilson_interval
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.table import Feature, Floats, Ints
from graftwood.trees.targets.classes.metrics import paired_counts
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.wording import counted, shown

SHOWN_CLASSES = 10
LEAST_FALL = 0.05  # of accuracy, for an alert
LEAST_FALL_FROM_TRAINING = 0.15  # a tree always does better on the rows that it learned from

_EVALUATOR = evaluator_for(Classes.task)


class ClassGrader(Grader):
    task, keys = Classes.task, ("class",)
    watched = (_EVALUATOR.headline,)
    metrics = (_EVALUATOR.headline, _EVALUATOR.metrics["auc"])

    def read_outcomes(
        self, sent: Sequence[Texts], targets: Iterable[Target], place: Callable[[int], str]
    ) -> list[Actual | None]:
        """Each class as the newest version that has it spells it."""
        texts = [str(text) for (text,) in sent]
        wanted, spellings = set(texts), dict[str, str]()
        known: dict[str, None] = {}
        for classes in map(_names, targets):
            rule = CategoryRule(classes)
            places = {text: rule(text) for text in wanted - spellings.keys()}
            spellings |= {text: classes[int(at)] for text, at in places.items() if at >= 0}
            if len(spellings) == len(wanted):
                return [spellings[text] for text in texts]
            known |= dict.fromkeys(classes)
        at = next(at for at, text in enumerate(texts) if text not in spellings)
        listed = [*map(shown, list(known)[:SHOWN_CLASSES])]
        if len(known) > SHOWN_CLASSES:
            listed.append("...")
        raise InputError(
            "unknown_class",
            f"{place(at)}: {shown(texts[at])} is not a class of any version. "
            f"The classes are {', '.join(listed)}.",
        )

    def cells(self, actual: Actual) -> Sequence[str]:
        return [str(actual)]

    def columns(self, target: Target) -> dict[str, Feature]:
        return {self.field: Feature(target.name, "categorical", _names(target))}

    def actuals(self, target: Target, outcomes: Sequence[Actual]) -> Actuals:
        """A class that the target lacks comes after its last."""
        classes = _names(target)
        places = map(cache(CategoryRule(classes)), map(str, outcomes))
        return np.array([at if at >= 0 else len(classes) for at in places], np.int32)

    def grade(self, tallies: Sequence[Tally]) -> "ClassTallies":
        return ClassTallies(tallies)

    def pooled(self, parts: Sequence[LiveFigures], shares: Floats) -> tuple[float, list[float]]:
        rows = np.array([each["rows_with_outcome"] for each in parts])
        accuracy = min(float(shares @ ([each["correct"] for each in parts] / rows)), 1.0)
        return accuracy, wilson_interval(accuracy, 1 / float((shares**2 / rows).sum()))

    def sample(self, tallies: Sequence[Tally], metric: Metric) -> Sample:
        classes, spelled = _names(tallies[0].target), _speller(tallies[0].target)
        rows = sum(each.rows for each in tallies)
        correct = sum(each.rows for each in tallies if classes[each.label] == spelled(each.outcome))
        return Sample(rows, correct / rows)

    def training_sample(self, training: Mapping[str, Any], metric: Metric) -> Sample:
        cases = training["cases"]
        return Sample(cases, (cases - training["errors"]) / cases)

    def worsening(self, metric: Metric, recent: Sample, before: Sample, is_training: bool) -> float:
        """A fall must be large, and beyond chance by the test of two proportions."""
        rows = recent.rows + before.rows
        pooled = (recent.rows * recent.value + before.rows * before.value) / rows
        error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / recent.rows + 1 / before.rows))
        least = LEAST_FALL_FROM_TRAINING if is_training else LEAST_FALL
        return (before.value - recent.value) / max(least, LEAST_ERRORS * error)

    def comparison(self, target: Target) -> "ClassComparison":
        return ClassComparison(target)


def _names(target: Target) -> tuple[str, ...]:
    assert isinstance(target, Classes)
    return target.classes


def _speller(target: Target) -> Callable[[Any], str]:
    """Gives a class as this target spells it, or unchanged if it has no such class.

    An outcome is stored as one version spells it, and another may write `Yes` for `yes`.
    """
    return cache(partial(_spelled, _names(target)))


def _spelled(classes: tuple[str, ...], name: str) -> str:
    if name in classes:
        return name
    place = CategoryRule(classes)(name)
    return classes[int(place)] if place >= 0 else name


class ClassTallies:
    """Tallies as arrays, so that the figures of all versions or periods come from one pass.

    rows: float64 (tallies,). known: bool (tallies,), the tallies that have an outcome.
    actual, answered: int64 (known,), places in `classes`.
    probabilities: float64 (distinct, classes), and `given`, int64 (known,), each tally's row of it.
    """

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self._tallies = tallies
        self.rows = np.array([tally.rows for tally in tallies], float)
        self.known = np.array([tally.outcome is not None for tally in tallies], bool)

        graded = [tally for tally in tallies if tally.outcome is not None]
        targets = {tally.version: tally.target for tally in graded}
        spelled = {version: _speller(target) for version, target in targets.items()}
        outcomes = [spelled[tally.version](tally.outcome) for tally in graded]
        self.classes = sorted(set(outcomes).union(*map(_names, targets.values())))
        label = {name: place for place, name in enumerate(self.classes)}
        columns = {version: [label[n] for n in _names(own)] for version, own in targets.items()}
        self.actual = np.array([label[name] for name in outcomes], np.int64)
        self.answered = np.array([columns[each.version][each.label] for each in graded], np.int64)

        distinct, self.given = numbered([(tally.version, tally.values) for tally in graded])
        self.probabilities = np.zeros((len(distinct), len(self.classes)))
        for row, (version, shares) in enumerate(distinct):
            self.probabilities[row, columns[version]] = shares

    def figures(self, group: Ints, groups: int) -> list[LiveFigures]:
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
        found: list[LiveFigures] = []
        for at in range(groups):
            known, right = int(with_outcome[at]), int(correct[at])
            found.append(
                {
                    "rows": int(rows[at]),
                    "rows_with_outcome": known,
                    "correct": right,
                    "accuracy": right / known if known else None,
                    "accuracy_interval": wilson_interval(right / known, known) if known else None,
                    "auc": float(total[at] / curves[at]) if curves[at] else None,
                }
            )
        return found

    def leaves(self, group: Ints, groups: int) -> list[LiveLeaf]:
        rows = np.bincount(group, self.rows, groups)
        sample = dict(zip(group.tolist(), self._tallies, strict=True))
        group, weights = group[self.known], self.rows[self.known]
        given = self.probabilities[self.given, self.answered]
        expected = np.bincount(group, weights * given, groups)

        outcomes: list[dict[str, int]] = [{} for _ in range(groups)]
        pairs, pair = np.unique(group * len(self.classes) + self.actual, return_inverse=True)
        for both, count in zip(pairs.tolist(), np.bincount(pair, weights).tolist(), strict=True):
            at, label = divmod(both, len(self.classes))
            outcomes[at][self.classes[label]] = int(count)
        return [
            _leaf(sample[at], int(rows[at]), float(expected[at]), outcomes[at])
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


def _leaf(sample: Tally, rows: int, expected: float, outcomes: dict[str, int]) -> LiveLeaf:
    """`expected` is how many of the rows with an outcome should have had the class answered."""
    name, known = _names(sample.target)[sample.label], sum(outcomes.values())
    promised = rate = interval = None
    if known:
        promised, rate = expected / known, outcomes.get(name, 0) / known
        interval = wilson_interval(rate, known)
    return {
        "node": sample.node,
        "class": name,
        "rows": rows,
        "rows_with_outcome": known,
        "promised": promised if sample.node is None else sample.values[sample.label],
        "rate": rate,
        "interval": interval,
        "outcomes": outcomes,
    }


class ClassComparison:
    """Counts rows by their two answers and their outcome. `Yes` to `yes` is no change."""

    def __init__(self, target: Target) -> None:
        self._classes, self._spelled = _names(target), _speller(target)
        self._counts = Counter[tuple[str, str, str | None]]()
        self._samples = defaultdict[tuple[str, str], list[str]](list)

    def add(
        self,
        before: Sequence[str],
        after: Sequence[str],
        outcomes: Sequence[Actual | None],
        ids: Sequence[str | None] = (),
    ) -> None:
        before = list(map(self._spelled, before))
        actual = [None if each is None else self._spelled(each) for each in outcomes]
        self._counts.update(zip(before, after, actual, strict=True))
        for old, new, row_id in zip(before, after, ids, strict=False):
            if old != new and row_id is not None:
                kept = self._samples[old, new]
                if len(kept) < MOST_SAMPLES and row_id not in kept:
                    kept.append(row_id)

    def changes(self) -> ReplayChanges:
        outcomes = defaultdict[tuple[str, str], Counter[str | None]](Counter)
        for (old, new, outcome), rows in self._counts.items():
            if old != new:
                outcomes[old, new][outcome] += rows
        moves: list[Move] = [
            {
                "from": old,
                "to": new,
                "rows": counts.total(),
                "rows_with_outcome": counts.total() - counts[None],
                "from_right": counts[old],
                "to_right": counts[new],
                "ids": self._samples[old, new],
            }
            for (old, new), counts in sorted(outcomes.items())
        ]
        return {
            "rows": self._counts.total(),
            "changed": sum(move["rows"] for move in moves),
            "moves": sorted(moves, key=lambda move: -move["rows"])[:MOST_MOVES],
        }

    def paired(self) -> ReplayTest | None:
        right = Counter[tuple[bool, bool]]()
        for (old, new, outcome), rows in self._counts.items():
            if outcome is not None:
                right[old == outcome, new == outcome] += rows
        if not (rows := right.total()):
            return None
        both, only_from, only_to = right[True, True], right[True, False], right[False, True]
        sides = {"from_accuracy": (both + only_from) / rows, "to_accuracy": (both + only_to) / rows}
        return cast("ReplayTest", {**paired_counts(rows, both, only_from, only_to), **sides})

    def warnings(self, subject: str) -> list[str]:
        unknown = Counter[str]()
        for (_, _, outcome), rows in self._counts.items():
            if outcome is not None and outcome not in self._classes:
                unknown[outcome] += rows
        return [
            f"{subject} lacks the class of {counted(unknown.total(), 'outcome')}, "
            f"such as {shown(commonest)}, and is counted wrong on those rows."
            for commonest, _ in unknown.most_common(1)
        ]
