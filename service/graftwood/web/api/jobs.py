"""Starting, watching and cancelling the work that workers do."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, TypedDict, Union, get_type_hints

from flask import Response, request, url_for

from graftwood.declaration import Option
from graftwood.errors import ConflictError
from graftwood.jobs import ledger
from graftwood.jobs.kinds.compare import CompareRequest
from graftwood.jobs.kinds.evaluate import EvaluateRequest
from graftwood.jobs.kinds.kind import Body, Kind, read_request, without_warnings
from graftwood.jobs.kinds.prune import PruneRequest
from graftwood.jobs.kinds.retrain import RetrainRequest
from graftwood.jobs.kinds.score import ScoreRequest
from graftwood.jobs.kinds.table import KINDS, alias_to_move
from graftwood.jobs.kinds.train import TrainRequest
from graftwood.jobs.kinds.validate import ValidateRequest
from graftwood.jobs.submit import submit
from graftwood.registry.files.in_use import file_of
from graftwood.registry.records import Job
from graftwood.registry.sql.queries import Page
from graftwood.resources import KeyId, PageQuery, page_of
from graftwood.schemas import dump
from graftwood.serving.results import Failure
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Body as RouteBody
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup, View
from graftwood.web.api.datasets import as_dataset, json_or_file
from graftwood.web.context import service, transaction
from graftwood.web.responses import MEDIA_TYPES, attachment, json_response


def _as_shown(kind: Kind[Any]) -> Any:
    """The record of a job's `request`, such as `TrainJob`. An older job may lack any key."""
    hints = get_type_hints(kind.request, include_extras=True)
    hints.pop("warnings", None)
    name = f"{kind.name.title().replace('_', '')}Job"
    return TypedDict(name, hints, total=False)  # type: ignore[operator]


_SUBMITTED = [kind for kind in KINDS.values() if kind.check]
_REQUESTS = Union[*map(_as_shown, _SUBMITTED)]  # type: ignore[valid-type]
_RESULTS = Union[*(kind.result for kind in _SUBMITTED)]  # type: ignore[valid-type]


class JobJson(TypedDict):
    id: str
    kind: str
    model: str
    state: ledger.State
    progress: Annotated[float, Option("From 0 to 1.")]
    result: Annotated[
        dict[str, Any] | None,
        Option("What it made.", shape=_RESULTS, example={"model": "golf", "version": 1}),
    ]
    error: Failure | None
    request: Annotated[
        dict[str, Any],
        Option(
            "What was asked, with every default filled in.",
            shape=_REQUESTS,
            source=without_warnings,
        ),
    ]
    warnings: Annotated[
        list[str],
        Option(
            "Why it may be slow, and what to ask for in its place.",
            example=[],
            source=lambda job: job.request.get("warnings") or [],
        ),
    ]
    attempt: Annotated[int, Option("How many times a worker has taken it.")]
    cancel_requested: bool
    created_by: Annotated[KeyId, Option(source="submitted_by")]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    retried_as: Annotated[str | None, Option("The id of the job that last tried it again.")]


class RetryRequest(TypedDict, total=False):
    dataset: Annotated[str, Option("In place of the job's own, such as one that was read again.")]


@dataclass(frozen=True, kw_only=True)
class JobQuery(PageQuery):
    state: ledger.State | None = None
    model: str | None = None


@dataclass(frozen=True)
class SubmissionHeaders:
    idempotency_key: Annotated[
        str | None,
        Option(
            "Send the same text with a retry to get the same job, not a second one.",
            key="Idempotency-Key",
        ),
    ] = None


routes = RouteGroup("Jobs", "Workers do the long work. Poll the job until it ends.")


def job_route(
    group: RouteGroup, rule: str, body: RouteBody | None = None
) -> Callable[[View], View]:
    """Declare a route that submits a job. Its view returns `accept_job(...)`."""
    return group.add(
        "POST",
        rule,
        role="edit",
        headers=SubmissionHeaders,
        body=body,
        returns=JobJson,
        status=202,
        refuses=[409],
    )


@job_route(routes, "/models/<name>/train", json_body(TrainRequest))
def train(name: str, body: Body) -> Response:
    """Grow and prune a new version

    Makes the model if it is new. Promoting to `production` needs the role `admin` or `may_promote`.
    """
    return accept_job("train", name, body)


@job_route(routes, "/models/<name>/retrain", json_body(RetrainRequest))
def retrain(name: str, body: Body) -> Response:
    """Train an alias's version again, and promote it if it is no worse

    Both versions are measured on the same rows, and the job's `result` holds the verdict. Unless
    `promote` is false, retraining `production` needs the role `admin` or `may_promote`.
    """
    return accept_job("retrain", name, body)


@job_route(routes, "/models/<name>/versions/<int:number>/prune", json_body(PruneRequest))
def prune(name: str, number: int, body: Body) -> Response:
    """Prune a version's grown tree again, as a new version"""
    return accept_job("prune", name, {"version": number, **body})


@job_route(routes, "/models/<name>/versions/<int:number>/evaluate", json_body(EvaluateRequest))
def evaluate(name: str, number: int, body: Body) -> Response:
    """Evaluate a version on a dataset

    The figures are stored beside the version, under `evaluations`.
    """
    return accept_job("evaluate", name, {"version": number, **body})


@job_route(
    routes,
    "/models/<name>/versions/<int:number>/validate",
    json_body(ValidateRequest, optional=True),
)
def validate(name: str, number: int, body: Body) -> Response:
    """Measure what a tree gives up, and how much it depends on its sample

    Sets it beside an additive model and a booster on the same held-out rows, and refits it on
    30 bootstrap samples. The result is also kept with the version, as its `validation`.
    """
    return accept_job("validate", name, {"version": number, **body})


@job_route(routes, "/models/<name>/compare", json_body(CompareRequest))
def compare(name: str, body: Body) -> Response:
    """Find the best tree

    Cross-validates candidates on the same folds, ranks them, and trains the winner on all rows
    as a new version. The job's `result` holds the ranking.
    """
    return accept_job("compare", name, body)


@job_route(routes, "/models/<name>/score", json_or_file(ScoreRequest, raw=True))
def score(name: str, body: dict[str, Any]) -> Response:
    """Score a stored dataset, or a file that is sent, into a file"""
    with as_dataset(body) as given:
        return accept_job("score", name, given)


@routes.add("GET", "/jobs/<job_id>/download", role="edit", refuses=[409])
def download_scores(job_id: str) -> Response:
    """Download a scoring job's file"""
    with transaction() as session:
        job = ledger.get_job(session, job_id)
    kind, file = KINDS[job.kind], file_of(job)
    if kind.file_name is None or file is None:
        detail = f"Only a succeeded score job has a file. This {job.kind} job is {job.state}."
        raise ConflictError("no_file", detail)
    folder = file.folder(service().backend.storage)
    if not folder.has(file.digest):
        raise ConflictError("dataset_gone", "The scores were deleted with their dataset.")
    name = kind.file_name(job, read_request(kind.request, job))
    suffix = name.rpartition(".")[2]
    return attachment(folder.open(file.digest), name, MEDIA_TYPES[suffix])


@routes.add("GET", "/jobs", role="edit", query=JobQuery, returns=page_of(JobJson))
def list_jobs(query: JobQuery) -> Page[Job]:
    """List jobs, newest first"""
    with transaction() as session:
        return ledger.list_jobs(
            session, query.cursor, query.limit, state=query.state, model=query.model
        )


@routes.add("GET", "/jobs/<job_id>", role="edit", returns=JobJson)
def get_job(job_id: str) -> Job:
    """Read a job"""
    with transaction() as session:
        job = ledger.get_job(session, job_id)
    if job.state == "succeeded":
        # Whoever sees this will predict next, and expects the aliases that the job moved.
        service().catalog.catch_up()
    return job


@routes.add("POST", "/jobs/<job_id>/cancel", role="edit", returns=JobJson, refuses=[409])
def cancel_job(job_id: str) -> Job:
    """Cancel a job

    A queued job ends at once. A running one ends when its worker stops, and stores nothing.
    """
    with transaction() as session:
        return ledger.cancel_job(session, job_id)


@job_route(routes, "/jobs/<job_id>/retry", json_body(RetryRequest, optional=True))
def retry_job(job_id: str, body: Body) -> Response:
    """Submit a failed or cancelled job again, as a new job"""
    with transaction() as session:
        job = ledger.get_job(session, job_id)
    if job.state not in ("failed", "cancelled"):
        detail = f"Only a failed or cancelled job can be retried. This one is {job.state}."
        raise ConflictError("job_not_retryable", detail)
    asked = {**KINDS[job.kind].asked_again(without_warnings(job)), **body}
    return accept_job(job.kind, job.model, asked, retry_of=job.id)


def accept_job(kind: str, model: str, options: Body, retry_of: str | None = None) -> Response:
    check_may_move(alias_to_move(kind, options))
    job = submit(
        service().backend,
        kind,
        model,
        options,
        submitted_by=caller().id,
        idempotency_key=request.headers.get("Idempotency-Key"),
        retry_of=retry_of,
    )
    response = json_response(dump(JobJson, job), 202)
    response.location = url_for("Jobs.get_job", job_id=job.id)
    return response
