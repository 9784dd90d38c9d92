"""The score job: a stored dataset's predictions, as a file to download."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.errors import InputError, LimitError, NotFoundError, UnavailableError
from graftwood.ingest.requests.files import cells_to_predict
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import Body, Store
from graftwood.jobs.kinds.storing import VersionResult
from graftwood.output.spreadsheet import SHEET_COLUMNS, SHEET_ROWS
from graftwood.registry import versions
from graftwood.registry.aliases import PRODUCTION, aliases_of
from graftwood.registry.datasets import hold_dataset
from graftwood.registry.files.in_use import FileResult, store_file
from graftwood.registry.models import get_model
from graftwood.registry.records import Dataset, Job, Version
from graftwood.trees.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class ScoreRequest:
    version: int
    dataset: str
    format: str
    missing: str | None
    # None, not false, so that a worker of an earlier release still takes a plain job.
    reasons: int | None = None
    node: bool | None = None
    segment: bool | None = None


class ScoreResult(VersionResult, FileResult):
    rows: int
    fallbacks: int
    warnings: list[str]


def check(session: Session, backend: Backend, model: str, body: Body) -> ScoreRequest:
    checks.refuse_unknown(body, ScoreRequest, "alias")
    version = _chosen_version(session, model, body)
    tree = versions.read_tree(session, version.id)
    tested = [feature.name for feature in tree.tested_features]
    dataset = checks.dataset_with(session, body, "dataset", tested)
    form = body.get("format") or "csv"
    request = ScoreRequest(
        version=version.number,
        dataset=dataset.id,
        format=form,
        missing=body.get("missing"),
        reasons=body.get("reasons"),
        node=body.get("node") or None,
        segment=body.get("segment") or None,
    )
    if form == "xlsx":
        _check_fits_sheet(dataset, len(tree.classes), request)
    return request


def work(backend: Backend, job: Job, request: ScoreRequest, monitor: Monitor) -> Store:
    from graftwood.output.scores import Additions, score_columns, write_scores

    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, request.version)
        tree = versions.read_tree(session, version.id)
    dataset = stored.find(backend, request.dataset)
    grid, options = stored.original_grid(backend, dataset)
    monitor.report(0.3)
    cells, warnings = cells_to_predict(grid, options, tree)
    monitor.report(0.3)
    additions = Additions(request.reasons, bool(request.node), bool(request.segment))
    answers = score_columns(
        tree, cells, request.missing, additions, lambda done: monitor.report(0.3 + 0.3 * done)
    )
    monitor.report(0.6)
    with TemporaryDirectory(prefix="graftwood-scores-") as folder:
        path = Path(folder, "scores")
        write_scores(grid, answers, options, request.format, path, monitor.part(0.6, 0.95))
        file = _store(backend, job, path, monitor)
    result: ScoreResult = {
        "model": job.model,
        "version": version.number,
        "rows": len(answers["class"]),
        "fallbacks": answers["fallback_reason"].count(),
        "warnings": warnings,
        **file,
    }
    return lambda _session: result


def file_name(job: Job, request: ScoreRequest) -> str:
    return f"{job.model}-v{request.version}-scores.{request.format}"


def _store(backend: Backend, job: Job, path: Path, monitor: Monitor) -> FileResult:
    try:
        return store_file(backend.storage, job, path, monitor)
    except UnavailableError:
        # Deleting the dataset takes the folder from under the write. If so, say that instead.
        with backend.database.transaction() as session:
            hold_dataset(session, job.request["dataset"])
        raise


def _chosen_version(session: Session, model: str, body: Body) -> Version:
    """Resolve an alias now, so that the job says which version it uses."""
    number, alias = body.get("version"), body.get("alias")
    if number is not None and alias is not None:
        raise InputError("invalid_option", "Give `version` or `alias`, not both.")
    get_model(session, model)
    alias = alias or PRODUCTION
    number = number or aliases_of(session, [model])[model].get(alias)
    if number is None:
        raise NotFoundError("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    return versions.get_version(session, model, number)


def _check_fits_sheet(dataset: Dataset, classes: int, request: ScoreRequest) -> None:
    # Beside the probabilities go the class, and a fallback's reason and feature.
    width = len(dataset.columns) + classes + 3
    width += 3 * (request.reasons or 0) + bool(request.node) + bool(request.segment)
    if dataset.rows > SHEET_ROWS or width > SHEET_COLUMNS:
        raise LimitError(
            "limit_exceeded",
            f"A sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and this needs "
            f"{dataset.rows:,} and {width:,}. Choose the `format` csv or parquet.",
        )
