"""Evaluations and validations. They are kept beside a version, since it never changes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError
from graftwood.registry.contents import Assessment
from graftwood.registry.models import lock_model
from graftwood.registry.names import is_name, new_id
from graftwood.registry.records import Evaluation, Job, Version, VersionPart
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.registry.versions import Part, get_version, pack, read_document
from graftwood.trees.evaluation.metrics import DEFAULT_TASK, Evaluator, evaluator_for
from graftwood.trees.evaluation.report import HeldOutSummary, Source, Validation

VALIDATION: Part = "validation"


def task_of(version: Version) -> str:
    return str(version.options.get("task", DEFAULT_TASK))


def evaluator_of(version: Version) -> Evaluator:
    return evaluator_for(task_of(version))


@dataclass(frozen=True)
class HeldOut:
    """A report on rows that a version did not learn from, and the id of their dataset.

    holdout: how they were set aside, if they are only a part of a dataset.
    measured_elsewhere: the report came in a bundle, and was not checked here.
    drawn_from: equal for reports on the same rows, or None if those are not stored here.
    """

    evaluator: Evaluator
    report: Assessment
    source: Source
    dataset: str | None
    holdout: Mapping[str, Any] | None = None
    measured_elsewhere: bool = False
    drawn_from: tuple[object, ...] | None = None

    @property
    def optimistic(self) -> bool:
        return self.report["optimistic"]

    def summary(self) -> HeldOutSummary:
        own = self.evaluator
        summary = {
            "source": self.source,
            "dataset": self.dataset,
            "holdout": self.holdout,
            "measured_elsewhere": self.measured_elsewhere,
            "optimistic": self.optimistic,
            "rows": self.report["rows"],
            **{each.key: each.of(self.report) for each in (own.headline, own.loss, *own.further)},
        }
        return cast(HeldOutSummary, summary)


def add_evaluation(
    session: Session, job: Job, number: int, dataset: str, metrics: Assessment, warnings: list[str]
) -> Evaluation:
    """Store what an evaluate job found."""
    evaluation = Evaluation(
        id=new_id("eval"),
        version_id=get_version(session, job.model, number).id,
        dataset=dataset,
        job=job.id,
        metrics=metrics,
        warnings=warnings,
        created_by=job.submitted_by,
    )
    session.add(evaluation)
    return evaluation


def get_evaluation(session: Session, model: str, number: int, evaluation_id: str) -> Evaluation:
    version = get_version(session, model, number)
    found = session.get(Evaluation, evaluation_id) if is_name(evaluation_id) else None
    if found is None or found.version_id != version.id:
        raise NotFoundError(
            "evaluation_not_found", f"Version {number} has no evaluation {evaluation_id!r}."
        )
    return found


def list_evaluations(
    session: Session, model: str, number: int, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Evaluation]:
    """A page of a version's evaluations, newest first."""
    version = get_version(session, model, number)
    query = select(Evaluation).filter_by(version_id=version.id)
    return page(session, query, Evaluation.id, cursor, limit)


def store_validation(session: Session, model: str, number: int, validation: Validation) -> None:
    """Keep a validation as the version's latest."""
    lock_model(session, model)  # against deleting the version, and another validation of it
    version_id = get_version(session, model, number).id
    session.merge(VersionPart(version_id=version_id, name=VALIDATION, content=pack(validation)))


def validation_of(session: Session, version: Version) -> Validation | None:
    if session.get(VersionPart, (version.id, VALIDATION)) is None:
        return None
    return cast(Validation, read_document(session, version.id, VALIDATION))


def best_report(session: Session, version: Version) -> HeldOut | None:
    """A version's most trustworthy held-out report, later evaluations included."""
    return best_reports(session, [version])[version.id]


def best_reports(session: Session, versions: Collection[Version]) -> dict[str, HeldOut | None]:
    """The `best_report` of each version, by its id, in one query."""
    found = held_out_reports(session, versions)
    return {version_id: next(iter(reports), None) for version_id, reports in found.items()}


def held_out_reports(session: Session, versions: Collection[Version]) -> dict[str, list[HeldOut]]:
    """Each version's held-out reports, by its id, the most trustworthy first."""
    found: dict[str, list[HeldOut]] = {version.id: [] for version in versions}
    by_id = {version.id: version for version in versions}
    later = select(Evaluation).where(Evaluation.version_id.in_(found))
    for each in session.scalars(later.order_by(Evaluation.id.desc())):
        version, report = by_id[each.version_id], each.metrics
        own, holdout = evaluator_of(version), report.get("holdout")
        rows = _rows_of(version, each.dataset, holdout)
        found[each.version_id].append(
            HeldOut(own, report, "evaluation", each.dataset, holdout, drawn_from=rows)
            if each.dataset  # one that came in a bundle has none
            else HeldOut(own, report, "evaluation", None, holdout, measured_elsewhere=True)
        )
    for version in versions:
        found[version.id] += _own_reports(version)
    return {
        version_id: sorted((each for each in reports if each.report["held_out"]), key=_doubt)
        for version_id, reports in found.items()
    }


def _own_reports(version: Version) -> list[HeldOut]:
    """The reports that were made with a version."""
    own, found = evaluator_of(version), []
    if test := version.metrics["test"]:
        holdout = test.get("holdout")
        rows = _own_rows(version) if holdout else (test["dataset"], None)
        found.append(HeldOut(own, test, "test", test["dataset"], holdout, drawn_from=rows))
    if folds := version.metrics["cross_validation"]:
        rows = _own_rows(version)
        found.append(HeldOut(own, folds, "cross_validation", version.dataset, drawn_from=rows))
    if "origin" in version.metrics:  # its datasets are another server's
        return [HeldOut(own, each.report, each.source, None, each.holdout, True) for each in found]
    return found


def _own_rows(version: Version) -> tuple[object, ...]:
    return _rows_of(version, version.dataset, version.options.get("holdout"))


def _rows_of(
    version: Version, dataset: str | None, holdout: Mapping[str, Any] | None
) -> tuple[object, ...]:
    if holdout and "fraction" in holdout:
        seed = version.options.get("seed", 0)
        together = version.options.get("keep_together") or None
        return dataset, holdout["fraction"], seed, version.options["target"], together
    return dataset, holdout


def _doubt(held_out: HeldOut) -> tuple[bool, bool, bool, int]:
    """Sorts the most trustworthy report first."""
    # Cross-validation measures trees like this one; a dataset measures the tree itself.
    is_indirect = held_out.source == "cross_validation"
    return held_out.measured_elsewhere, held_out.optimistic, is_indirect, -held_out.report["rows"]
