"""What can be done with a stored dataset: look at it, read it again, or delete it."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from graftwood.backend import Backend
from graftwood.datasets.profile import as_json, profile
from graftwood.datasets.upload import columns_of, load_dataset, upload_dataset
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.registry import datasets
from graftwood.registry.records import Dataset

# An option, and the settled ones that no longer hold when it changes.
OUTDATES = {
    "format": ("encoding", "separator", "sheet", "header", "decimal", "types"),
    "sheet": ("header", "decimal", "date_order", "types"),
    "separator": ("header", "decimal", "types"),
    "header": ("types",),
}


def find(backend: Backend, dataset_id: str) -> Dataset:
    with backend.database.transaction() as session:
        return datasets.get_dataset(session, dataset_id)


def profile_columns(backend: Backend, dataset: Dataset) -> list[dict[str, Any]]:
    cells = load_dataset(backend, dataset).frame.get_columns()
    return list(map(profile, columns_of(dataset), cells))


def preview_rows(backend: Backend, dataset: Dataset, offset: int, limit: int) -> list[list[Any]]:
    with backend.storage.open(dataset.parquet_digest) as file:
        frame = pl.scan_parquet(file).slice(offset, limit).collect()
    kinds = [column.type for column in columns_of(dataset)]
    return [list(row) for row in zip(*map(as_json, frame.get_columns(), kinds), strict=True)]


def read_again(
    backend: Backend, dataset: Dataset, changes: Mapping[str, Any], created_by: str | None
) -> Dataset:
    """A new dataset from the same upload. An option that is null is guessed afresh."""
    options, changes = datasets.reading_of(dataset), dict(changes)
    options.pop("edition", None)  # a new dataset gets today's rules
    name = changes.pop("name", None) or dataset.name
    for option, outdated in OUTDATES.items():
        if changes.get(option, options[option]) != dataset.reading[option]:
            options |= dict.fromkeys(outdated)
    if changes.get("types"):
        changes["types"] = (options["types"] or {}) | changes["types"]
    settled = ReadOptions(**{k: v for k, v in (options | changes).items() if v is not None})
    file_name = datasets.origin_of(dataset).file_name
    with _upload_of(backend, dataset) as (path, names):
        return upload_dataset(
            backend,
            path,
            file_name,
            names,
            settled,
            name=name,
            created_by=created_by,
            parent=dataset,
        )


def original_grid(
    backend: Backend, dataset: Dataset, text_column: str | None = None
) -> tuple[Grid, ReadOptions]:
    """The upload's cells before they were given types. `text_column` is never read as numbers."""
    options, limits = ReadOptions.stored(datasets.reading_of(dataset)), backend.settings.limits
    if text_column is not None:
        options = replace(options, types={**options.types, text_column: "ignored"})
    with _upload_of(backend, dataset) as (path, names):
        return read_grid(path, datasets.origin_of(dataset).file_name, names, options, limits)


def download_name(dataset: Dataset) -> str:
    """The dataset's name, unless a file of that name would be taken for another kind."""
    file_name = datasets.origin_of(dataset).file_name
    is_same_kind = PurePath(dataset.name).suffixes == PurePath(file_name).suffixes
    return dataset.name if is_same_kind else file_name


def delete_dataset(backend: Backend, dataset_id: str, force: bool, by: str | None = None) -> None:
    with backend.database.transaction() as session:
        # The files go while the lock is held, so that an upload of the same bytes cannot lose them.
        digests = datasets.delete_dataset(session, dataset_id, force, by)
        backend.storage.scores_of(dataset_id).clear()  # first: if it fails, the dataset is whole
        for digest in digests:
            backend.storage.remove(digest)


@contextmanager
def _upload_of(backend: Backend, dataset: Dataset) -> Iterator[tuple[Path, Path | None]]:
    with TemporaryDirectory(prefix="graftwood-original-") as folder:

        def fetch(digest: str) -> Path:
            with backend.storage.open(digest) as source, Path(folder, digest).open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return Path(folder, digest)

        names = fetch(dataset.names_digest) if dataset.names_digest else None
        yield fetch(dataset.original_digest), names
