"""The Accuracy tab: each report on a version, with its mistakes and its curves."""

import heapq
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

from graftwood.registry import datasets, evaluations
from graftwood.registry.records import Dataset, Version
from graftwood.trees.evaluation.report import Report
from graftwood.web.context import transaction
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.version.subject import VersionPage

MOST_EVALUATIONS, MOST_CURVES, MOST_CONFUSIONS = 3, 7, 5


class Confusion(NamedTuple):
    """One kind of mistake. `share` is of the actual class's cases."""

    actual: int
    answered: int
    cases: float
    share: float


class Measurement(NamedTuple):
    """A report on a version, and its dataset if that is here.

    key: `test` or `cross_validation` for the version's own reports, or an evaluation's id.
    """

    key: str
    report: Report
    dataset: Dataset | None


def context(subject: VersionPage) -> dict[str, Any]:
    with transaction() as session:
        measured = measurements(session, subject.version, MOST_EVALUATIONS)
        return {
            "datasets": datasets.list_datasets(session).items,
            "reports": [(each, confusions(each.report), *_roc(each.report)) for each in measured],
        }


def measurements(session: Session, version: Version, most_evaluations: int) -> list[Measurement]:
    """A version's reports. The one whose figure heads the page comes first."""
    best = evaluations.best_report(session, version)
    later = evaluations.list_evaluations(
        session, version.model, version.number, limit=most_evaluations
    )
    found: list[tuple[str, Report, str | None]] = [
        (each.id, each.metrics, each.dataset or None) for each in later.items
    ]
    if test := version.metrics["test"]:
        found.append(("test", test, test["dataset"]))
    if folds := version.metrics["cross_validation"]:
        found.append(("cross_validation", folds, version.dataset))
    if best:
        first = best.report, best.dataset
        key = next((each[0] for each in found if each[1:] == first), best.source)
        found = [(key, *first), *(each for each in found if each[1:] != first)]
    return [
        Measurement(key, report, session.get(Dataset, on) if on else None)
        for key, report, on in found
    ]


def confusions(report: Report) -> list[Confusion]:
    """The commonest mistakes, the commonest first."""
    mistakes = (
        Confusion(actual, answered, cases, cases / sum(row))
        for actual, row in enumerate(report["confusion"])
        for answered, cases in enumerate(row)
        if cases and answered != actual
    )
    return heapq.nlargest(MOST_CONFUSIONS, mistakes, key=lambda each: (each.cases, each.share))


def _roc(report: Report) -> tuple[Plot, list[int]]:
    """A plot of ROC curves, and the classes in it: the commonest, if there are many."""
    curved = [label for label, each in enumerate(report["per_class"]) if each["roc"]]
    labels = sorted(heapq.nlargest(MOST_CURVES, curved, lambda c: report["per_class"][c]["cases"]))
    lines = [Line([Point(0, 0), Point(1, 1)], "faint")]
    for label in labels:
        roc = report["per_class"][label]["roc"]
        assert roc is not None
        points = map(Point, roc["false_positive_rate"], roc["true_positive_rate"])
        lines.append(Line(list(points), class_style(label)))
    ticks = (0, 0.25, 0.5, 0.75, 1)
    axes = Axis("False positive rate", ticks, True), Axis("True positive rate", ticks, True)
    return Plot(*axes, lines=lines), labels
