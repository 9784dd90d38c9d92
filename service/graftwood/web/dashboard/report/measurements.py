"""Each time that a version was measured, and on what."""

import math
from typing import NamedTuple

from sqlalchemy.orm import Session

from graftwood.registry.contents import Assessment
from graftwood.registry.evaluations import best_report
from graftwood.registry.records import Version
from graftwood.versions.provenance import NamedDataset, Provenance, evaluated_on, evaluations_of
from graftwood.web.dashboard.wording import count

# In widths of a digit at 8 points: the page, less the matrix's row heads, and a cell's padding.
MATRIX_DIGITS, PADDING_DIGITS = 82, 1.5


class NamedMeasurement(NamedTuple):
    """A report, with the words for how it was measured and the name of its dataset."""

    report: Assessment
    way: str
    dataset: NamedDataset | None


def measurements_of(
    session: Session, version: Version, provenance: Provenance
) -> list[NamedMeasurement]:
    """A version's reports. The most trustworthy comes first."""
    datasets, found = provenance["datasets"], []
    if test := version.metrics["test"]:
        is_holdout = bool(version.options.get("holdout"))
        way, dataset = (
            ("Holdout", datasets["training"]) if is_holdout else ("Test", datasets["test"])
        )
        found.append(NamedMeasurement(test, way, dataset))
    for each in evaluations_of(session, version):
        found.append(NamedMeasurement(each.metrics, "Evaluation", evaluated_on(session, each)))
    if folds := version.metrics["cross_validation"]:
        way = f"{folds['folds']}-fold cross-validation"
        found.append(NamedMeasurement(folds, way, datasets["training"]))
    best = best_report(session, version)
    return sorted(found, key=lambda each: best is None or each.report != best.report)


def by_groups(measurements: list[NamedMeasurement]) -> list[NamedMeasurement]:
    """The measurements that are the first to break outcomes down by some column."""
    found, seen = [], set[str]()
    for each in measurements:
        columns = {breakdown["column"] for breakdown in each.report.get("groups", [])}
        if columns - seen:
            found.append(each)
            seen |= columns
    return found


def matrix_parts(report: Assessment) -> list[range]:
    """The columns of a confusion matrix, in runs that each fit across a page."""
    classes = len(report["classes"])
    digits = max(len(str(classes)), *(len(count(x)) for row in report["confusion"] for x in row))
    parts = math.ceil(classes / max(MATRIX_DIGITS // (digits + PADDING_DIGITS), 1))
    width = math.ceil(classes / parts)
    return [range(start, min(start + width, classes)) for start in range(0, classes, width)]
