"""Whether a retrained version may replace the current one, judged on the same test rows."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict

import numpy as np

from graftwood.backend import Backend
from graftwood.datasets.stored import find
from graftwood.declaration import Option
from graftwood.errors import InputError
from graftwood.registry.contents import Assessment
from graftwood.registry.records import Version
from graftwood.trees.evaluation.metrics import GradedCases, Metric, evaluator_for
from graftwood.trees.evaluation.report import Difference
from graftwood.trees.options.request import Holdout
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted
from graftwood.versions import stored_cases
from graftwood.versions.differences import Answer, AnswerChange

MOST_FLIPS = 100
"""How many changed rows, and how many kinds of change, are listed."""

# Written as a call, since `from` is a keyword.
Flip = TypedDict("Flip", {"row": int, "from": Answer, "to": Answer})


class Flips(TypedDict):
    """The test rows that the new version answers otherwise. A number must move far to count."""

    changed: int
    moves: Annotated[list[AnswerChange], Option("Between classes, the commonest first.")]
    items: Annotated[list[Flip], Option("The first of them. The dataset's first row is 1.")]


class PairedDifference(TypedDict):
    """The new version's figure less the old one's, on the same rows."""

    difference: float
    interval: Annotated[list[float] | None, Option("At 95%. Null if the rows are too few.")]
    could_be_chance: bool


class GradedPair(NamedTuple):
    """Two trees' answers to the same cases. `rows` says where those are in their dataset."""

    rows: Ints
    old: GradedCases
    new: GradedCases

    def paired(self, metric: Metric, found: Difference) -> PairedDifference:
        evaluator, interval = evaluator_for(self.new.target.task), found["interval"]
        could_be_chance = interval is None or interval[0] <= 0 <= interval[1]
        if metric == evaluator.loss:  # this test is the stricter one when few answers differ
            by_row = evaluator.paired(evaluator.losses(self.old), evaluator.losses(self.new))
            could_be_chance = could_be_chance or by_row["could_be_chance"]
        return {**found, "could_be_chance": could_be_chance}

    def flips(self) -> Flips:
        before, after = (
            each.target.answers(each.answered, each.values) for each in (self.old, self.new)
        )
        moves = Counter[tuple[Answer, Answer]]()
        if self.new.target.outputs[0].labels:  # by name, as the new tree may have more of them
            changed = np.flatnonzero(before != after)
            moves.update(zip(before[changed].tolist(), after[changed].tolist(), strict=True))
        else:
            changed = np.flatnonzero(
                evaluator_for(self.new.target.task).differs(self.old, self.new)
            )
        commonest = moves.most_common(MOST_FLIPS)
        return {
            "changed": len(changed),
            "moves": [{"from": a, "to": b, "rows": rows} for (a, b), rows in commonest],
            "items": [
                {"row": int(self.rows[at]) + 1, "from": before.item(at), "to": after.item(at)}
                for at in changed[:MOST_FLIPS].tolist()
            ],
        }


def grade_both(
    backend: Backend, version: Version, old: Tree, new: Tree, dataset: str, holdout: Holdout | None
) -> GradedPair:
    """Grade a version's tree and its successor on a dataset, or on its `holdout`."""
    weight, together = version.options["weight"], version.options.get("keep_together")
    before, after = (
        stored_cases.other_cases(backend, "dataset", dataset, weight, tree, together)
        for tree in (old, new)
    )
    assert before is not None
    assert after is not None
    rows = np.intersect1d(before.rows, after.rows)
    if holdout:
        aside = stored_cases.rows_set_aside(
            backend, find(backend, dataset), version.options, holdout
        )
        rows = np.intersect1d(rows, aside)
    evaluator = evaluator_for(new.target.task)
    graded = (
        evaluator.grade(tree, side.table.take(np.flatnonzero(np.isin(side.rows, rows))))
        for tree, side in ((old, before), (new, after))
    )
    return GradedPair(rows, *graded)


def figure_of(report: Assessment, metric: Metric, subject: str) -> float:
    """A report's figure, or a refusal that says why `subject` has none."""
    if (figure := metric.of(report)) is None:
        is_cost = metric.name == "cost"
        need = "a decision with costs" if is_cost else "test rows of two classes or values"
        raise InputError("invalid_option", f"{subject} has no {metric.title}, which needs {need}.")
    return figure


def is_held_out(report: Assessment) -> bool | None:
    """Whether a report's rows are new to its version, or None if that is not known."""
    return None if report.get("overlap") is None else report["held_out"]


@dataclass(frozen=True)
class Verdict:
    """Two versions' figures on the same `rows`.

    carried: what earlier runs tolerated on the way to the old version, and have not won back.
    """

    metric: Metric
    rows: int
    old: float
    new: float
    tolerance: float
    carried: float

    @property
    def loss(self) -> float:
        return self.metric.as_loss(self.new) - self.metric.as_loss(self.old)

    @property
    def tolerated(self) -> float:
        """What the new version has lost in all, which the next run carries."""
        return max(self.carried + self.loss, 0.0)

    @property
    def no_worse(self) -> bool:
        allowed = max(self.tolerance - self.carried, 0.0)
        return self.loss <= allowed or math.isclose(self.loss, allowed, abs_tol=1e-12)

    def summary(self, old: int, new: int, paired: PairedDifference) -> str:
        allowing = f", allowing {self.tolerance:g}" if self.tolerance else ""
        if self.tolerance and self.carried:
            allowing += f" less {self.carried:.3g} that earlier runs used"
        figures = " against ".join(self.metric.in_full(each) for each in (self.new, self.old))
        found = (
            f"Version {new} is {'no worse' if self.no_worse else 'worse'} than version {old}"
            f"{allowing}: {self.metric.title} {figures} on {counted(self.rows, 'test row')}."
        )
        if math.isclose(self.new, self.old):
            return found
        chance = "could be" if paired["could_be_chance"] else "is unlikely to be"
        return f"{found} The difference {chance} chance."


def judge(
    number: int, old: Assessment, new: Assessment, metric: Metric, tolerance: float, carried: float
) -> Verdict:
    """Judge by the reports of version `number` and its successor, unless those prove nothing."""
    subjects = f"Version {number}", "The new version"
    if old["rows"] != new["rows"]:
        raise InputError(
            "rows_differ",
            f"Version {number} reads {counted(old['rows'], 'test row')} and the new version reads "
            f"{new['rows']:,}, so they cannot be compared. Nothing was stored.",
        )
    before, after = figure_of(old, metric, subjects[0]), figure_of(new, metric, subjects[1])
    verdict = Verdict(metric, new["rows"], before, after, tolerance, carried)
    # Rows that a version learned from flatter it, so a loss on them stands but a win does not.
    # The exception is hand-made tests that both versions share, since those flatter both alike.
    is_shared = verdict.no_worse and new.get("held_out_from_regrowth")
    if is_held_out(new if verdict.no_worse else old) is False and not is_shared:
        raise InputError(
            "not_held_out",
            f"{subjects[verdict.no_worse]} learned from these test rows, so its figures on them "
            "prove nothing. Nothing was stored. Test on rows that are new to both versions.",
        )
    return verdict
