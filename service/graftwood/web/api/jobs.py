"""Starting, watching and cancelling the work that workers do."""

from flask import Response, request, url_for

from graftwood.errors import ConflictError
from graftwood.jobs import ledger
from graftwood.jobs.kinds.checks import as_asked
from graftwood.jobs.kinds.kind import read_request
from graftwood.jobs.kinds.table import KINDS
from graftwood.jobs.submit import submit
from graftwood.registry.files.in_use import file_of
from graftwood.registry.records import Job
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.datasets import as_dataset, json_or_file
from graftwood.web.api.schemas.common import page_of
from graftwood.web.api.schemas.jobs import (
    CompareRequestSchema,
    EvaluateRequestSchema,
    JobQuerySchema,
    JobSchema,
    PruneRequestSchema,
    ScoreRequestSchema,
    SubmissionHeadersSchema,
    TrainRequestSchema,
)
from graftwood.web.context import service, transaction
from graftwood.web.responses import MEDIA_TYPES, attachment, json_response

routes = RouteGroup("Jobs", "Workers do the long work. Poll the job until it ends.")


@routes.add(
    "POST",
    "/models/<name>/train",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(TrainRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def train(name: str, body: Arguments) -> Response:
    """Grow and prune a new version

    Makes the model if it is new. Promoting to `production` needs the role `admin` or `may_promote`.
    """
    return accept_job("train", name, body)


@routes.add(
    "POST",
    "/models/<name>/versions/<int:number>/prune",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(PruneRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def prune(name: str, number: int, body: Arguments) -> Response:
    """Prune a version's grown tree again, as a new version"""
    return accept_job("prune", name, {"version": number, **body})


@routes.add(
    "POST",
    "/models/<name>/versions/<int:number>/evaluate",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(EvaluateRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def evaluate(name: str, number: int, body: Arguments) -> Response:
    """Evaluate a version on a dataset

    The figures are stored beside the version, under `evaluations`.
    """
    return accept_job("evaluate", name, {"version": number, **body})


@routes.add(
    "POST",
    "/models/<name>/compare",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(CompareRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def compare(name: str, body: Arguments) -> Response:
    """Find the best tree

    Cross-validates candidates on the same folds, ranks them, and trains the winner on all rows
    as a new version. The job's `result` holds the ranking.
    """
    return accept_job("compare", name, body)


@routes.add(
    "POST",
    "/models/<name>/score",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_or_file(ScoreRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def score(name: str, body: Arguments) -> Response:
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


@routes.add("GET", "/jobs", role="edit", query=JobQuerySchema, returns=page_of(JobSchema))
def list_jobs(query: Arguments) -> Page[Job]:
    """List jobs, newest first"""
    with transaction() as session:
        return ledger.list_jobs(session, **query)


@routes.add("GET", "/jobs/<job_id>", role="edit", returns=JobSchema)
def get_job(job_id: str) -> Job:
    """Read a job"""
    with transaction() as session:
        job = ledger.get_job(session, job_id)
    if job.state == "succeeded":
        # Whoever sees this will predict next, and expects the aliases that the job moved.
        service().catalog.catch_up()
    return job


@routes.add("POST", "/jobs/<job_id>/cancel", role="edit", returns=JobSchema, refuses=[409])
def cancel_job(job_id: str) -> Job:
    """Cancel a job

    A queued job ends at once. A running one ends when its worker stops, and stores nothing.
    """
    with transaction() as session:
        return ledger.cancel_job(session, job_id)


@routes.add(
    "POST",
    "/jobs/<job_id>/retry",
    role="edit",
    headers=SubmissionHeadersSchema,
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def retry_job(job_id: str) -> Response:
    """Submit a failed or cancelled job again, as a new job"""
    with transaction() as session:
        job = ledger.get_job(session, job_id)
    if job.state not in ("failed", "cancelled"):
        detail = f"Only a failed or cancelled job can be retried. This one is {job.state}."
        raise ConflictError("job_not_retryable", detail)
    return accept_job(job.kind, job.model, as_asked(job.request))


def accept_job(kind: str, model: str, options: Arguments) -> Response:
    check_may_move(options.get("promote"))
    job = submit(
        service().backend,
        kind,
        model,
        options,
        submitted_by=caller().id,
        idempotency_key=request.headers.get("Idempotency-Key"),
    )
    response = json_response(JobSchema().dump(job), 202)
    response.location = url_for("Jobs.get_job", job_id=job.id)
    return response
