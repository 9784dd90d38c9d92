"""The score job: a stored dataset's predictions, as a file to download."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import polars as pl
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.errors import InputError, NotFoundError, UnavailableError
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import Body, Store, VersionResult
from graftwood.log.spool.entries import grid_ids, id_name, no_id_warning
from graftwood.log.store.entries import ENTRIES_AT_ONCE, NewEntry, add_entries
from graftwood.log.store.loads import BulkLoad, finish_loads
from graftwood.log.store.logs import lock_log
from graftwood.output.spreadsheet import check_fits_sheet
from graftwood.registry import versions
from graftwood.registry.aliases import PRODUCTION, Canary, aliases_of, canaries_of
from graftwood.registry.datasets import hold_dataset
from graftwood.registry.files.in_use import FileResult, store_file
from graftwood.registry.models import get_model
from graftwood.registry.records import Dataset, Job, Origin, Version
from graftwood.registry.traffic import add_counts
from graftwood.serving.scored_files import VersionRows, split_for_canary, whole_file
from graftwood.trees.monitor import Monitor
from graftwood.trees.tree import Tree

CELLS_AT_ONCE = 100_000
"""A file with more cells than this, or more rows than `ENTRIES_AT_ONCE`, is logged in batches."""


class StoredCanary(TypedDict):
    version: int
    share: float


@dataclass(frozen=True, kw_only=True)
class ScoreRequest:
    version: int
    dataset: str
    format: str
    missing: str | None
    reasons: int | None = None
    node: bool | None = None
    segment: bool | None = None
    canary: StoredCanary | None = None
    log: bool | None = None
    origin: int = Origin.SCORE.value  # an `Origin`, which `check` works out


class ScoreResult(VersionResult, FileResult):
    rows: int
    fallbacks: int
    logged: bool
    warnings: list[str]


def check(session: Session, backend: Backend, model: str, body: Body) -> ScoreRequest:
    checks.refuse_unknown(body, ScoreRequest, "alias")
    version, canary = _chosen_versions(session, model, body)
    trees = _read_trees(session, model, version.number, canary).values()
    tested = list(dict.fromkeys(each.name for tree in trees for each in tree.tested_features))
    dataset = checks.dataset_with(session, body, "dataset", tested)
    form = body.get("format") or "csv"
    production = aliases_of(session, [model])[model].get(PRODUCTION)
    asked = body.get("version") or body.get("alias") or PRODUCTION
    origin = Origin.of_score(asked == PRODUCTION, version.number == production)
    request = ScoreRequest(
        version=version.number,
        dataset=dataset.id,
        format=form,
        missing=body.get("missing"),
        reasons=body.get("reasons"),
        node=body.get("node") or None,
        segment=body.get("segment") or None,
        canary=StoredCanary(version=canary.version, share=canary.share) if canary else None,
        log=body.get("log"),
        origin=origin.value,
    )
    if form == "xlsx":
        _check_fits_sheet(dataset, len({name for tree in trees for name in tree.classes}), request)
    return request


def work(backend: Backend, job: Job, request: ScoreRequest, monitor: Monitor) -> Store:
    from graftwood.output.scores import write_scores

    began = time.time()  # before the rows are read, so that any later erasure applies to them
    canary = Canary(**request.canary) if request.canary else None
    with backend.database.transaction() as session:
        trees = _read_trees(session, job.model, request.version, canary)
        id_column = get_model(session, job.model).log_id_column
        watched = _in_production(session, job.model)
    origin = Origin(request.origin)
    is_wanted = origin != Origin.WHAT_IF if request.log is None else request.log
    is_logged = is_wanted and id_column is not None
    dataset = stored.find(backend, request.dataset)
    as_text = id_name((each["name"] for each in dataset.columns), id_column) if id_column else None
    whole, monitor = monitor, monitor.part(0, 0.4 if is_logged else 1)
    grid, options = stored.original_grid(backend, dataset, text_column=as_text)
    monitor.report(0.3)
    warnings = list(grid.warnings)
    if not is_logged and canary is None:
        portions = [whole_file(grid, options, trees[request.version], request.version)]
    else:
        ids = grid_ids(grid, id_column)
        portions = split_for_canary(grid, options, job.model, trees, request.version, canary, ids)
        if is_logged and id_column and (lacking := ids.count(None)):
            warnings.append(no_id_warning(lacking, id_column))
    warnings += dict.fromkeys(text for each in portions for text in each.batch.warnings)
    answers = _score(portions, request, monitor.part(0.3, 0.6))
    traffic = {
        version_id: each.traffic(job.model, version_id, request.missing)
        for each in portions
        if len(each.rows) and (version_id := watched.get(each.version))
    }
    monitor.report(0.6)
    with TemporaryDirectory(prefix="graftwood-scores-") as folder:
        path = Path(folder, "scores")
        write_scores(grid, answers, options, request.format, path, monitor.part(0.6, 0.95))
        file = _store_scores(backend, job, path, monitor)
    add_to_log = None
    if is_logged:
        add_to_log = _prepare_log(
            backend, job, request, portions, began, origin, whole.part(0.4, 1)
        )
    result: ScoreResult = {
        "model": job.model,
        "version": request.version,
        "rows": len(answers["class"]),
        "fallbacks": answers["fallback_reason"].count(),
        "logged": is_logged,
        "warnings": warnings,
        **file,
    }

    def store(session: Session) -> ScoreResult:
        # In the transaction that ends the job, so a failure, a retry or a cancel adds no row.
        if add_to_log:
            add_to_log(session)
        for version_id, counts in sorted(traffic.items()):
            add_counts(session, version_id, int(time.time()) // 3600, counts)
        return result

    return store


def _in_production(session: Session, model: str) -> dict[int, str]:
    """The version that production serves and any canary, as a map from number to id."""
    number = aliases_of(session, [model])[model].get(PRODUCTION)
    canary = canaries_of(session, [model])[model].get(PRODUCTION)
    numbers = filter(None, (number, canary and canary.version))
    return {each: versions.get_version(session, model, each).id for each in numbers}


def _score(
    portions: list[VersionRows], request: ScoreRequest, monitor: Monitor
) -> dict[str, pl.Series]:
    from graftwood.output.scores import ExtraColumns, merge_scores, score_columns

    additions = ExtraColumns(request.reasons, bool(request.node), bool(request.segment))
    scores, count = [], len(portions)
    for at, each in enumerate(portions):
        report = monitor.part(at / count, (at + 1) / count).report
        report(0)
        cells = each.batch.cells
        scores.append(score_columns(each.tree, cells, request.missing, additions, report))
    return merge_scores(portions, scores) if request.canary else scores[0]


def _prepare_log(
    backend: Backend,
    job: Job,
    request: ScoreRequest,
    portions: list[VersionRows],
    began: float,
    origin: Origin,
    monitor: Monitor,
) -> Callable[[Session], None]:
    """Prepare the log's entries, and return a quick function that adds them as the job ends.

    A large file's entries are written here, in batches, and stay hidden until that function runs.
    """
    numbers, missing = [each.version for each in portions], request.missing
    rows, cells = (
        sum(len(each.rows) for each in portions),
        sum(p.batch.cells.size for p in portions),
    )
    load, entries = None, list[NewEntry]()
    if rows <= ENTRIES_AT_ONCE and cells <= CELLS_AT_ONCE:
        for portion in portions:
            entries += portion.entries(began, job.request_id, missing, origin)
    else:
        with backend.database.transaction() as session:
            load = BulkLoad.begin(session, job, began, numbers)
        frames = (frame for each in portions for frame in each.entry_frames(missing))
        load.add(
            backend.database, frames, origin, missing, lambda done: monitor.report(done / rows)
        )

    def add_to_log(session: Session) -> None:
        lock_log(session, job.model)
        for number in numbers:
            versions.get_version(session, job.model, number)  # It may have been deleted.
        if load:
            load.show(session)
        else:
            add_entries(session, job.model, entries)

    return add_to_log


def tidy(backend: Backend, job: Job, stopping: Callable[[], bool]) -> None:
    finish_loads(backend.database, job.model, stopping)


def _read_trees(
    session: Session, model: str, number: int, canary: Canary | None
) -> dict[int, Tree]:
    numbers = [number, canary.version] if canary else [number]
    found = (versions.get_version(session, model, each) for each in numbers)
    return {version.number: versions.read_tree(session, version.id) for version in found}


def file_name(job: Job, request: ScoreRequest) -> str:
    return f"{job.model}-v{request.version}-scores.{request.format}"


def _store_scores(backend: Backend, job: Job, path: Path, monitor: Monitor) -> FileResult:
    try:
        return store_file(backend.storage, job, path, monitor)
    except UnavailableError:
        # The write also fails if the dataset was deleted meanwhile. If so, raise that error
        # instead.
        with backend.database.transaction() as session:
            hold_dataset(session, job.request["dataset"])
        raise


def _chosen_versions(session: Session, model: str, body: Body) -> tuple[Version, Canary | None]:
    """Resolve an alias now, so that the job says which version and canary it uses."""
    number, alias = body.get("version"), body.get("alias")
    if number is not None and alias is not None:
        raise InputError("invalid_option", "Give `version` or `alias`, not both.")
    get_model(session, model)
    alias = alias or PRODUCTION
    canary = None if number else canaries_of(session, [model])[model].get(alias)
    number = number or aliases_of(session, [model])[model].get(alias)
    if number is None:
        raise NotFoundError("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    return versions.get_version(session, model, number), canary


def _check_fits_sheet(dataset: Dataset, classes: int, request: ScoreRequest) -> None:
    # The 3 are the columns for the class, and for a fallback's reason and feature.
    width = len(dataset.columns) + classes + 3
    width += 3 * (request.reasons or 0) + bool(request.node) + bool(request.segment)
    width += bool(request.canary)
    check_fits_sheet(dataset.rows, width)
