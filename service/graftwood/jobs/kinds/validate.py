"""The validate job: one task measures a version beside its yardsticks, and the others refit it."""

from typing import Annotated, TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.errors import ConflictError
from graftwood.jobs import ledger
from graftwood.jobs.kinds.kind import (
    Body,
    Store,
    VersionResult,
    dataset_with,
    read_request,
    version_columns,
)
from graftwood.registry import versions
from graftwood.registry.evaluations import store_validation
from graftwood.registry.records import Dataset, Job
from graftwood.schemas import load
from graftwood.trees.evaluation.bootstrap import summarise
from graftwood.trees.evaluation.report import Comparison, Validation
from graftwood.trees.monitor import Monitor
from graftwood.versions import stored_cases

REFITS, REFITS_A_TASK = 30, 5


class ValidateRequest(TypedDict, total=False):
    dataset: Annotated[
        str | None,
        Option(
            "Rows to measure on. By default, the version's test dataset, or its holdout, or folds "
            "of its training rows. A version whose own rows are not here needs one.",
            example=None,
        ),
    ]


class ValidateJob(ValidateRequest):
    version: int


class ValidateTask(TypedDict):
    """`first_refit` is None for the task that measures the yardsticks."""

    first_refit: int | None


class ValidateResult(VersionResult, Validation):
    pass


def check(session: Session, backend: Backend, model: str, body: Body) -> ValidateJob:
    asked = load(ValidateJob, body)
    version = versions.get_version(session, model, asked["version"])
    if (dataset := asked.get("dataset")) is not None:
        dataset_with(session, "dataset", dataset, version_columns(session, version))
        return asked
    try:
        stored_cases.require_training_data(session, backend, version)
    except ConflictError as error:
        raise ConflictError(error.code, f"{error.detail} Give a `dataset` to use.") from None
    own = version.options.get("test_dataset")
    return {**asked, "dataset": own if own and session.get(Dataset, own) else None}


def work(
    backend: Backend, job: Job, request: ValidateJob, monitor: Monitor
) -> Store | ledger.Tasks:
    """Divide the job into tasks or, once they are done, gather what they found."""
    from graftwood.versions.validating import refit_warnings

    if job.tasks_left is None:
        firsts = None, *range(0, REFITS, REFITS_A_TASK)
        return ledger.Tasks("validate_task", [ValidateTask(first_refit=each) for each in firsts])
    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, request["version"])
        tree = versions.read_tree(session, version.id)
        first, *parts = (task.result for task in ledger.tasks_of(session, job.id))
    comparison: Comparison = first
    validation: Validation = {
        **comparison,
        "bootstrap": summarise(tree, [refit for part in parts for refit in part["refits"]]),
        "warnings": [*comparison["warnings"], *refit_warnings(version, tree, parts)],
        "measured_elsewhere": False,
    }

    def store(session: Session) -> ValidateResult:
        store_validation(session, job.model, version.number, validation)
        return {"model": job.model, "version": version.number, **validation}

    return store


def work_on_task(backend: Backend, job: Job, task: ValidateTask, monitor: Monitor) -> Store:
    from graftwood.versions.validating import Validator

    assert job.parent is not None
    with backend.database.transaction() as session:
        request = read_request(ValidateJob, ledger.get_job(session, job.parent))
        version = versions.get_version(session, job.model, request["version"])
    validator, first = Validator(backend, version, request["dataset"]), task["first_refit"]
    found = (
        validator.compare(monitor)
        if first is None
        else validator.refit(range(first, first + REFITS_A_TASK), monitor)
    )
    return lambda _session: found
