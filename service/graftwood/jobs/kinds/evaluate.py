"""The evaluate job: measure a version on a dataset, and keep the report beside it."""

from typing import Annotated, Required, TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import columns_of
from graftwood.declaration import Option
from graftwood.ingest.groups import parse_groups
from graftwood.ingest.holdout import parse_holdout
from graftwood.ingest.names import match_names
from graftwood.jobs.kinds.kind import Body, Store, VersionResult, dataset_with, version_columns
from graftwood.registry import versions
from graftwood.registry.evaluations import add_evaluation
from graftwood.registry.records import Job
from graftwood.schemas import load
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.request import Groups, Holdout
from graftwood.versions import stored_cases
from graftwood.versions.held_out import evaluate_on


class EvaluateRequest(TypedDict, total=False):
    dataset: Required[Annotated[str, Option("A dataset with the features and the target.")]]
    groups: Groups
    holdout: Annotated[
        Holdout | None,
        Option(
            "Measure only the rows that training on the dataset with this `holdout`, and with the "
            "version's target, weight and seed, would set aside."
        ),
    ]


class EvaluateJob(EvaluateRequest):
    version: int


class EvaluateResult(VersionResult):
    evaluation: str


def check(session: Session, backend: Backend, model: str, body: Body) -> EvaluateJob:
    asked = load(EvaluateJob, body)
    version = versions.get_version(session, model, asked["version"])
    dataset = dataset_with(session, "dataset", asked["dataset"], version_columns(session, version))
    columns = columns_of(dataset)
    protected = match_names((each.name for each in columns), version.options.get("protected") or ())
    groups = parse_groups([*(asked.get("groups") or ()), *protected.values()], columns) or None
    if holdout := asked.get("holdout"):
        holdout = parse_holdout(holdout, columns, version.options["target"])
        stored_cases.rows_set_aside(
            backend, dataset, version.options, holdout
        )  # refuses all rows or none
    return {**asked, "groups": groups, "holdout": holdout}


def work(backend: Backend, job: Job, request: EvaluateJob, monitor: Monitor) -> Store:
    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, request["version"])
        tree = versions.read_tree(session, version.id)
    monitor.report(0.1)
    asked = request["dataset"], request.get("holdout"), request.get("groups")
    measured = evaluate_on(backend, version, tree, *asked)

    def store(session: Session) -> EvaluateResult:
        evaluation = add_evaluation(session, job, version.number, *measured)
        return {"model": job.model, "version": version.number, "evaluation": evaluation.id}

    return store
