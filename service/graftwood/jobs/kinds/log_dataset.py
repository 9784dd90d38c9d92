"""The log_dataset job: the logged rows that have an outcome, as a dataset to train on."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NotRequired, TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.errors import ConflictError, LimitError
from graftwood.ingest.read import read_grid
from graftwood.ingest.stored import dump, dump_grid
from graftwood.ingest.types.columns import type_columns
from graftwood.jobs.kinds.kind import Body, Store
from graftwood.log.live.dataset import log_table
from graftwood.log.store.span import SpanRequest
from graftwood.registry import history
from graftwood.registry.datasets import DatasetOrigin, digests_of, lock_files, set_origin
from graftwood.registry.names import check_label, new_id
from graftwood.registry.records import Dataset, Job
from graftwood.schemas import load
from graftwood.trees.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class LogDatasetRequest(SpanRequest):
    name: Annotated[
        str | None,
        Option("The dataset's name. By default, the model's and the day's.", example=None),
    ] = None


class LogDatasetResult(TypedDict):
    model: str
    dataset: str
    name: str
    rows: int
    target: str
    exposure: NotRequired[str]
    id_column: str
    time_column: str
    warnings: list[str]


def check(session: Session, backend: Backend, model: str, body: Body) -> LogDatasetRequest:
    request = load(LogDatasetRequest, body)
    if request.name is not None:
        check_label("A dataset's name", request.name)
    request.span(model, only_with_outcome=True).rows_by_version(session)
    return request


def work(backend: Backend, job: Job, request: LogDatasetRequest, monitor: Monitor) -> Store:
    span = request.span(job.model, only_with_outcome=True)
    file_name = f"{job.model}-log-{job.created_at:%Y-%m-%d}.parquet"
    with TemporaryDirectory(prefix="graftwood-log-") as folder:
        # Like an upload, the dataset keeps an original file, to be downloaded or read again.
        original, typed, cells = (Path(folder, name) for name in ("original", "typed", "cells"))
        limits = backend.settings.limits
        try:
            table = log_table(backend, span, monitor.part(0, 0.8))
            table.frame.write_parquet(original)
            grid, options = read_grid(original, file_name, None, table.options, limits)
            read = type_columns(grid, options, limits)
        except LimitError as error:
            detail = f"{error.detail} Take less of the log, with `since` or `until`."
            raise LimitError(error.code, detail) from None
        data = table.like_versions(read)
        with typed.open("wb") as file:
            dump(data, file)
        with cells.open("wb") as file:
            dump_grid(grid, data.frame.get_columns(), file)
        monitor.report(0.95)
        original_digest, parquet_digest, cells_digest = (
            backend.storage.put(path, monitor) for path in (original, typed, cells)
        )

    def store(session: Session) -> LogDatasetResult:
        dataset = Dataset(
            id=new_id("ds"),
            name=request.name or file_name,
            rows=data.rows,
            columns=[column.as_dict() for column in data.columns],
            warnings=list(data.warnings),
            reading=data.reading.as_dict(),
            parquet_digest=parquet_digest,
            original_digest=original_digest,
            cells_digest=cells_digest,
            created_by=job.submitted_by,
        )
        set_origin(dataset, DatasetOrigin(file_name))
        lock_files(session)
        if not all(map(backend.storage.has, digests_of(dataset))):
            raise ConflictError("dataset_gone", "The job's file was removed before the job ended.")
        session.add(dataset)
        history.record(session, "uploaded", job.submitted_by, model=job.model, subject=dataset.name)
        result: LogDatasetResult = {
            "model": job.model,
            "dataset": dataset.id,
            "name": dataset.name,
            "rows": dataset.rows,
            "target": data.columns[-1].name,
            "id_column": data.columns[0].name,
            "time_column": data.columns[1].name,
            "warnings": dataset.warnings,
        }
        if len(table.outcomes) > 1:
            result["exposure"] = table.outcomes[0].name
        return result

    return store
