"""Evaluations made after a version was. They are kept beside it, since it never changes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypedDict

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError
from graftwood.registry.contents import Assessment
from graftwood.registry.names import is_name, new_id
from graftwood.registry.paging import PAGE_SIZE, Page, page
from graftwood.registry.records import Evaluation, Job, Version
from graftwood.registry.versions import get_version

Source = Literal["test", "evaluation", "cross_validation"]


class HeldOutSummary(TypedDict):
    source: Source
    dataset: str | None
    optimistic: bool
    rows: int
    accuracy: float
    error_rate: float
    auc: float | None
    log_loss: float


@dataclass(frozen=True)
class HeldOut:
    """A report on rows that a version did not learn from, and the id of their dataset."""

    report: Assessment
    source: Source
    dataset: str | None

    @property
    def optimistic(self) -> bool:
        return self.report["optimistic"]

    def summary(self) -> HeldOutSummary:
        return {
            "source": self.source,
            "dataset": self.dataset,
            "optimistic": self.optimistic,
            "rows": self.report["rows"],
            "accuracy": self.report["accuracy"],
            "error_rate": self.report["error_rate"],
            "auc": self.report["auc"],
            "log_loss": self.report["log_loss"],
        }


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
    query = select(Evaluation).filter_by(version_id=get_version(session, model, number).id)
    return page(session, query, Evaluation.id, cursor, limit)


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
    later = select(Evaluation).where(Evaluation.version_id.in_(found))
    for each in session.scalars(later.order_by(Evaluation.id.desc())):
        found[each.version_id].append(HeldOut(each.metrics, "evaluation", each.dataset))
    for version in versions:
        if test := version.metrics["test"]:
            found[version.id].append(HeldOut(test, "test", test["dataset"]))
        if folds := version.metrics["cross_validation"]:
            found[version.id].append(HeldOut(folds, "cross_validation", version.dataset))
    return {
        version_id: sorted((each for each in reports if each.report["held_out"]), key=_doubt)
        for version_id, reports in found.items()
    }


def _doubt(held_out: HeldOut) -> tuple[bool, bool, int]:
    # Cross-validation measures trees like this one; a dataset measures the tree itself.
    return held_out.optimistic, held_out.source == "cross_validation", -held_out.report["rows"]
