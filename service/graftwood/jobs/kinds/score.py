"""The score job: a stored dataset's predictions, as a file to download.

Its rows get the same canary routing, logging and traffic counts as those of a request.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
import polars as pl
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.declaration import Invalid, Option, fields_of
from graftwood.errors import NotFoundError, UnavailableError
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import match_names
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.files import batch_to_predict, cells_to_predict, exposures_in
from graftwood.jobs.kinds.kind import Body, Store, VersionResult, dataset_with
from graftwood.log.ids import grid_ids, id_name, no_id_warning
from graftwood.log.spool.entries import RowWriter, batch_entries, json_lists
from graftwood.log.store.entries import ENTRIES_AT_ONCE, NewEntry, add_entries
from graftwood.log.store.loads import BulkLoad, finish_loads
from graftwood.log.store.logs import lock_log
from graftwood.output.files import check_fits_sheet
from graftwood.output.scores import ExtraColumns, score_columns, write_scores
from graftwood.registry import versions
from graftwood.registry.aliases import PRODUCTION, Canary, aliases_of, canaries_of
from graftwood.registry.datasets import hold_dataset
from graftwood.registry.files.in_use import FileResult, store_file
from graftwood.registry.models import get_model
from graftwood.registry.records import Job, Origin, Version
from graftwood.registry.traffic import Counts, add_counts
from graftwood.resources import VersionNumber
from graftwood.schemas import load
from graftwood.serving.answerer import ReasonCount, ReasonsFor
from graftwood.serving.results import Results, last_unsplit_nodes
from graftwood.serving.routing import canary_rows
from graftwood.serving.traffic import TrafficCounter
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import MissingRule, Predictor
from graftwood.trees.table import Floats, Ints
from graftwood.trees.targets.outputs import Outputs, aligned, column_names
from graftwood.trees.tree import Tree

CELLS_AT_ONCE = 100_000
"""A file with more cells than this, or more rows than `ENTRIES_AT_ONCE`, is logged in batches."""
FRAME_CELLS = 500_000


class StoredCanary(TypedDict):
    version: int
    share: float


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """What a score job is asked for, and stores as it was asked."""

    null_is_default = True

    dataset: Annotated[str, Option("A dataset with the model's features.")]
    format: Literal["csv", "xlsx", "parquet"] = "csv"
    missing: MissingRule | None = None
    reasons: Annotated[ReasonCount | None, Option("Add columns for this many reasons.")] = None
    reasons_for: Annotated[ReasonsFor | None, Option(example=None)] = None
    node: Annotated[bool | None, Option("Add the deciding node.")] = None
    segment: Annotated[bool | None, Option("Add the segment's name.")] = None
    log: Annotated[
        bool | None,
        Option(
            "Log the answers, if the log is on. By default, only if production serves the version.",
            example=None,
        ),
    ] = None

    @property
    def extra_columns(self) -> ExtraColumns:
        return ExtraColumns(self.reasons, bool(self.node), bool(self.segment), self.reasons_for)


@dataclass(frozen=True, kw_only=True)
class ScoreRequest(ScoreOptions):
    version: VersionNumber | None = None
    alias: Annotated[str | None, Option("By default, production.", example=None)] = None

    def __post_init__(self) -> None:
        if self.version is not None and self.alias is not None:
            raise Invalid("must give `version` or `alias`, not both")


@dataclass(frozen=True, kw_only=True)
class ScoreJob(ScoreOptions):
    """A score job as it is stored, with its alias resolved."""

    version: int
    canary: StoredCanary | None = None
    origin: int = Origin.SCORE.value  # an `Origin`


class ScoreResult(VersionResult, FileResult):
    rows: int
    fallbacks: int
    logged: bool
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class VersionRows:
    """The rows of a file that one version answers. `rows` has their indices, ascending."""

    version: int
    tree: Tree
    rows: Ints
    batch: Batch
    ids: pl.Series

    def entries(
        self, time: float, request_id: str | None, missing: str | None, origin: Origin
    ) -> Iterator[NewEntry]:
        predictions = Predictor(self.tree).predict(self.batch.cells, missing)
        stamp = time, self.version, request_id, missing, origin.value
        writer = RowWriter(self.tree.features)
        return batch_entries(stamp, writer, self.ids.to_list(), self.batch, predictions)

    def entry_frames(self, missing: str | None) -> Iterator[pl.DataFrame]:
        """The same log entries as `entries`, as data frames for a bulk `BulkLoad`.

        They are sorted by id, which is fastest for the log's index. Rows with the same id keep
        their order, so that the last stays the latest.
        """
        predictor, writer = Predictor(self.tree), RowWriter(self.tree.features)
        ids = self.ids.to_frame("id").with_row_index()
        size = 1 + FRAME_CELLS // (len(self.tree.features) + self.tree.values.shape[1])
        for part in ids.sort("id", "index").iter_slices(size):
            batch = self.batch.take(part["index"].to_numpy().astype(np.int64))
            found = predictor.predict(batch.cells, missing)
            # Rows that one node decided have the same values, which are written once.
            alike = np.where(found.nodes < 0, -1 - np.arange(part.height), found.nodes)
            _, first, places = np.unique(alike, return_index=True, return_inverse=True)
            yield part.select(
                "id",
                version=self.version,
                row=writer.write_all(batch.cells, batch.value),
                label=pl.Series(found.labels),
                probabilities=json_lists(found.values[first]).gather(places),
                node=pl.Series(found.nodes).set(pl.Series(found.nodes < 0), None),
            )

    def traffic(self, model: str, version_id: str, missing: str | None) -> Counts:
        """What these rows would add to the version's traffic as one request."""
        predictor, cells = Predictor(self.tree), self.batch.cells
        predictions = predictor.predict(cells, missing)
        blends = np.flatnonzero(predictions.nodes < 0)
        divided_at = last_unsplit_nodes(predictions, cells, predictor.predict)[blends]
        counter = TrafficCounter(model, version_id, self.tree, set())
        results = Results(self.tree, self.batch, predictions, self.rows, self.tree.target.outputs)
        counter.count_batch(results, blends, divided_at)
        return counter.take()


def check(session: Session, backend: Backend, model: str, body: Body) -> ScoreJob:
    asked = load(ScoreRequest, body)
    version, canary = _chosen_versions(session, model, asked)
    trees = _read_trees(session, model, version.number, canary)
    tested = {each.name: None for tree in trees.values() for each in tree.tested_features}
    dataset = dataset_with(session, "dataset", asked.dataset, tested)
    reasons = asked.extra_columns.asked_reasons(list(trees.values()))
    if asked.format == "xlsx":
        outputs = column_names(_shared_outputs(trees)[version.number])
        added = asked.extra_columns.names(outputs, reasons)
        has_exposure = any(tree.target.exposure for tree in trees.values())
        check_fits_sheet(
            dataset.rows, len(dataset.columns) + len(added) + bool(canary) + has_exposure
        )
    production = aliases_of(session, [model])[model].get(PRODUCTION)
    names_production = (asked.version or asked.alias or PRODUCTION) == PRODUCTION
    options: dict[str, Any] = {name: getattr(asked, name) for name in fields_of(ScoreOptions)}
    options.update(node=asked.node or None, segment=asked.segment or None)
    return ScoreJob(
        **options,
        version=version.number,
        canary=StoredCanary(version=canary.version, share=canary.share) if canary else None,
        origin=Origin.of_score(names_production, version.number == production).value,
    )


def asked_again(request: Body) -> Body:
    """A stored request as a retry sends it. Its `canary` and `origin` are worked out afresh."""
    return {name: value for name, value in request.items() if name in fields_of(ScoreRequest)}


def work(backend: Backend, job: Job, request: ScoreJob, monitor: Monitor) -> Store:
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
        by_version = [_whole_file(grid, options, trees[request.version], request.version)]
    else:
        ids = grid_ids(grid, id_column)
        by_version = _split_for_canary(
            grid, options, job.model, trees, request.version, canary, ids
        )
        if is_logged and id_column and (lacking := ids.null_count()):
            warnings.append(no_id_warning(lacking, id_column))
    warnings += dict.fromkeys(text for each in by_version for text in each.batch.warnings)
    answers = _score(by_version, _exposures(grid, options, trees), request, monitor.part(0.3, 0.6))
    traffic = {
        version_id: each.traffic(job.model, version_id, request.missing)
        for each in by_version
        if len(each.rows) and (version_id := watched.get(each.version))
    }
    monitor.report(0.6)

    def make_file() -> FileResult:
        with TemporaryDirectory(prefix="graftwood-scores-") as folder:
            path = Path(folder, "scores")
            write_scores(grid, answers, options, request.format, path, monitor.part(0.6, 0.95))
            return _store_scores(backend, job, path, monitor)

    if is_logged:
        # The file is made while the log waits for the database.
        with ThreadPoolExecutor(1, "score-file") as thread:
            making = thread.submit(make_file)

            def report(done: float) -> None:
                whole.part(0.4, 1).report(done)
                if making.done():
                    making.result()  # If it failed, the rest of the log is not worth writing.

            add_to_log = _prepare_log(backend, job, request, by_version, began, origin, report)
            file = making.result()
    else:
        file, add_to_log = make_file(), None
    result: ScoreResult = {
        "model": job.model,
        "version": request.version,
        "rows": len(answers["fallback_reason"]),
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


def _whole_file(grid: Grid, options: ReadOptions, tree: Tree, version: int) -> VersionRows:
    """Every row, for a model with no log and no canary. Only the tested features are read."""
    cells, warnings = cells_to_predict(grid, options, tree)
    columns = {column.name: column for column in grid.columns}
    names = match_names(columns, (feature.name for feature in tree.tested_features))
    batch = Batch(cells, {}, warnings, lambda name, row: columns[names[name]][row])
    return VersionRows(version, tree, np.arange(cells.shape[1]), batch, pl.Series())


def _split_for_canary(
    grid: Grid,
    options: ReadOptions,
    model: str,
    trees: dict[int, Tree],
    version: int,
    canary: Canary | None,
    ids: pl.Series,
) -> list[VersionRows]:
    """Split a file's rows between `version` and its canary. Both must be able to read every row."""
    batch = batch_to_predict(grid, options, trees[version])
    if canary is None:
        return [VersionRows(version, trees[version], np.arange(len(ids)), batch, ids)]

    def own_rows(number: int, whole: Batch, rows: Ints) -> VersionRows:
        own = whole.take(rows)._replace(warnings=whole.warnings)
        return VersionRows(number, trees[number], rows, own, ids.gather(rows))

    writer = RowWriter(trees[version].features)
    flags = canary_rows(model, *canary, ids.to_list(), writer, batch.cells, batch.value)
    other = batch_to_predict(grid, options, trees[canary.version])
    return [
        own_rows(version, batch, np.flatnonzero(~flags)),
        own_rows(canary.version, other, np.flatnonzero(flags)),
    ]


def _in_production(session: Session, model: str) -> dict[int, str]:
    """The version that production serves and any canary, as a map from number to id."""
    number = aliases_of(session, [model])[model].get(PRODUCTION)
    canary = canaries_of(session, [model])[model].get(PRODUCTION)
    numbers = filter(None, (number, canary and canary.version))
    return {each: versions.get_version(session, model, each).id for each in numbers}


def _exposures(grid: Grid, options: ReadOptions, trees: dict[int, Tree]) -> dict[int, Floats]:
    """Every row's exposure for each version, or nothing if the file has no version's column."""
    found = {
        n: exposures_in(grid, options, t.target.exposure, t.features) for n, t in trees.items()
    }
    if all(each is None for each in found.values()):
        return {}
    none = np.full(len(grid.columns[0]), np.nan)
    return {number: none if each is None else each for number, each in found.items()}


def _score(
    by_version: list[VersionRows], exposures: dict[int, Floats], request: ScoreJob, monitor: Monitor
) -> dict[str, pl.Series]:
    """The answers' columns, in the file's order. With a canary, the last is `version`."""
    outputs = _shared_outputs({each.version: each.tree for each in by_version})
    trees = [each.tree for each in by_version]
    scores, count, extra = [], len(by_version), request.extra_columns
    for at, each in enumerate(by_version):
        report = monitor.part(at / count, (at + 1) / count).report
        report(0)
        cells, own = each.batch.cells, outputs[each.version]
        exposed = exposures[each.version][each.rows] if exposures else None
        scores.append(
            score_columns(each.tree, cells, request.missing, extra, report, own, trees, exposed)
        )
    if not request.canary:
        return scores[0]
    for each, columns in zip(by_version, scores, strict=True):
        columns["version"] = pl.Series(np.full(len(each.rows), each.version))
    order = np.concatenate([each.rows for each in by_version]).argsort()
    return {name: pl.concat([each[name] for each in scores]).gather(order) for name in scores[0]}


def _shared_outputs(trees: dict[int, Tree]) -> dict[int, Outputs]:
    return dict(zip(trees, aligned([tree.target.outputs for tree in trees.values()]), strict=True))


def _prepare_log(
    backend: Backend,
    job: Job,
    request: ScoreJob,
    by_version: list[VersionRows],
    began: float,
    origin: Origin,
    report: Callable[[float], None],
) -> Callable[[Session], None]:
    """Prepare the log's entries, and return a quick function that adds them as the job ends.

    A large file's entries are written here, in batches, and stay hidden until that function runs.
    """
    numbers, missing = [each.version for each in by_version], request.missing
    rows = sum(len(each.rows) for each in by_version)
    cells = sum(each.batch.cells.size for each in by_version)
    bulk, entries = None, list[NewEntry]()
    if rows <= ENTRIES_AT_ONCE and cells <= CELLS_AT_ONCE:
        for each in by_version:
            entries += each.entries(began, job.request_id, missing, origin)
    else:
        with backend.database.transaction() as session:
            bulk = BulkLoad.begin(session, job, began, numbers, rows)
        frames = (frame for each in by_version for frame in each.entry_frames(missing))
        bulk.add(backend.database, frames, origin, missing, lambda done: report(done / rows))

    def add_to_log(session: Session) -> None:
        lock_log(session, job.model)
        for number in numbers:
            versions.get_version(session, job.model, number)  # It may have been deleted.
        if bulk:
            bulk.show(session)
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


def file_name(job: Job, request: ScoreJob) -> str:
    return f"{job.model}-v{request.version}-scores.{request.format}"


def _store_scores(backend: Backend, job: Job, path: Path, monitor: Monitor) -> FileResult:
    try:
        return store_file(backend.storage, job, path, monitor)
    except UnavailableError:
        # The write also fails if the dataset was deleted meanwhile, which is the better error.
        with backend.database.transaction() as session:
            hold_dataset(session, job.request["dataset"])
        raise


def _chosen_versions(
    session: Session, model: str, body: ScoreRequest
) -> tuple[Version, Canary | None]:
    """Resolve an alias now, so that the job says which version and canary it uses."""
    get_model(session, model)
    number, alias = body.version, body.alias or PRODUCTION
    canary = None if number else canaries_of(session, [model])[model].get(alias)
    number = number or aliases_of(session, [model])[model].get(alias)
    if number is None:
        raise NotFoundError("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    return versions.get_version(session, model, number), canary
