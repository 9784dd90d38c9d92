"""Storing an uploaded file as a dataset, and reading an upload again with other options.

The file is read first, then its files are stored, and only then is the dataset recorded.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graftwood.backend import Backend
from graftwood.datasets.stored import columns_of as columns_of
from graftwood.datasets.stored import load_dataset as load_dataset
from graftwood.datasets.stored import upload_of
from graftwood.errors import ConflictError
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.stored import ReadRequest
from graftwood.ingest.typed import Column
from graftwood.registry import history
from graftwood.registry.datasets import (
    DatasetOrigin,
    lock_files,
    origin_of,
    reading_of,
    set_origin,
    unused_digests,
)
from graftwood.registry.names import check_label, new_id
from graftwood.registry.records import Dataset

# The reading options, as `changes_between` names them to users.

LABELS = {
    "format": "format",
    "encoding": "encoding",
    "separator": "separator",
    "decimal": "decimal mark",
    "header": "header",
    "sheet": "sheet",
    "date_order": "date order",
    "unreadable": "unreadable cells",
}


def changes_between(old: Dataset, new: Dataset, asked: ReadOptions) -> list[str]:
    """Describe how `new` was read differently from `old`, with a phrase for each change.

    An option that is `asked` for just as before is no change, even if a guess has filled it in.
    """
    before, after = (ReadOptions(**reading_of(each)) for each in (old, new))
    changes = [
        f"{label}: {_worded(getattr(after, option))}"
        for option, label in LABELS.items()
        if getattr(before, option) not in (getattr(after, option), getattr(asked, option))
    ]
    if after.keep_spellings != before.keep_spellings:
        changes.append("spellings kept apart" if after.keep_spellings else "spellings merged")
    changes += [f"“{each}” is missing" for each in after.tokens if each not in before.tokens]
    changes += [
        f"“{each}” is no longer missing" for each in before.tokens if each not in after.tokens
    ]
    types = {column.name: _kind(column) for column in columns_of(old)}
    return changes + [
        f"{column.name} is {'ordered' if column.ordered else column.type}"
        for column in columns_of(new)
        if types.get(column.name, _kind(column)) != _kind(column)
    ]


def _kind(column: Column) -> object:
    return column.values if column.ordered else column.type


def _worded(given: str | int | None) -> str:
    marks = {",": "comma", ".": "point", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"}
    return "automatic" if given is None else marks.get(str(given), str(given))


def upload_dataset(
    backend: Backend,
    path: Path,
    file_name: str,
    names_path: Path | None = None,
    options: ReadOptions | None = None,
    *,
    name: str | None = None,
    created_by: str | None = None,
    parent: Dataset | None = None,
) -> Dataset:
    """Read a file and store it as a dataset.

    `file_name` is the user's name for the file, and the dataset's unless `name` is given.
    `parent` is the dataset whose upload this is, if it is being read again.
    """
    options = options or ReadOptions()
    name = name or file_name or "dataset"
    check_label("A dataset's name", name)
    with TemporaryDirectory() as folder, ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        made = [Path(folder, "typed"), Path(folder, "cells")]
        request = ReadRequest(
            path=str(path),
            file_name=file_name,
            names_path=str(names_path) if names_path else None,
            options=options.as_dict(),
            limits=vars(backend.settings.limits),
            parquet_path=str(made[0]),
            cells_path=str(made[1]),
        )
        # The upload is hashed and copied while it is read, but is stored only if that succeeds.
        staging = [
            pool.submit(stack.enter_context, backend.storage.staged(each))
            for each in (path, names_path)
            if each
        ]
        description = backend.reader.read(request)
        staged = [stack.enter_context(backend.storage.staged(each)) for each in made]
        paths = [*made, path, *([names_path] if names_path else [])]
        digests = [publish() for publish in (*staged, *(each.result() for each in staging))]
        dataset = Dataset(
            id=new_id("ds"),
            name=name,
            **description,
            parquet_digest=digests[0],
            cells_digest=digests[1],
            original_digest=digests[2],
            names_digest=digests[3] if names_path else None,
            created_by=created_by,
        )
        if parent:
            changes = changes_between(parent, dataset, options)
            set_origin(dataset, DatasetOrigin(file_name, parent.id, changes))
        with backend.database.transaction() as session:
            lock_files(session)
            current = parent and session.get(Dataset, parent.id)
            if current and current.original_digest != dataset.original_digest:
                for digest in unused_digests(session, set(digests)):
                    backend.storage.remove(digest)
                detail = "An id was erased from the dataset while it was being read. Try again."
                raise ConflictError("rows_differ", detail)
            for source, digest in zip(paths, digests, strict=True):
                if not backend.storage.has(digest):  # its twin was deleted a moment ago
                    backend.storage.put(source)
            session.add(dataset)
            history.record(session, "uploaded", created_by, subject=name)
    return dataset


# An option, and the settled ones that no longer hold when it changes.
OUTDATES = {
    "format": ("encoding", "separator", "sheet", "header", "decimal", "types"),
    "sheet": ("header", "decimal", "date_order", "types"),
    "separator": ("header", "decimal", "types"),
    "header": ("types",),
}


def reread_dataset(
    backend: Backend, dataset: Dataset, changes: Mapping[str, Any], created_by: str | None
) -> Dataset:
    """A new dataset from the same upload. An option that is null is guessed afresh."""
    options, changes = reading_of(dataset), dict(changes)
    name = changes.pop("name", None) or dataset.name
    for option, outdated in OUTDATES.items():
        if changes.get(option, options[option]) != dataset.reading[option]:
            options |= dict.fromkeys(outdated)
    if changes.get("types"):
        changes["types"] = (options["types"] or {}) | changes["types"]
    settled = ReadOptions(**{k: v for k, v in (options | changes).items() if v is not None})
    file_name = origin_of(dataset).file_name
    with upload_of(backend.storage, dataset) as (path, names):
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
