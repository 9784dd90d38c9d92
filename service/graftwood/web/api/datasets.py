"""Uploading tables, and reading what was made of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, TypeVar

from flask import Response, request
from werkzeug.datastructures import FileStorage

from graftwood.datasets import stored
from graftwood.datasets.upload import reread_dataset, upload_dataset
from graftwood.declaration import Invalid, Option
from graftwood.errors import InputError, NotFoundError
from graftwood.ingest.options import ReadOptions
from graftwood.registry import datasets
from graftwood.registry.datasets import Uses, uses_of
from graftwood.registry.records import Dataset
from graftwood.registry.sql.queries import Page
from graftwood.resources import KeyId, PageQuery, page_of
from graftwood.web.access import caller, may_rename
from graftwood.web.api.arguments import MULTIPART, Body, BodyLimit, json_body, load, read_form
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction
from graftwood.web.responses import ForbiddenError, attachment

routes = RouteGroup("Datasets", "Uploaded tables. Their rows change only when an id is erased.")
DATASET, MIB = "/datasets/<dataset_id>", 2**20

# Requests.


def _file(part: object) -> FileStorage:
    if not isinstance(part, FileStorage):
        raise Invalid("must be a file. With curl, put @ before its path: file=@PATH")
    return part


@dataclass(frozen=True)
class ReadingJson(ReadOptions):
    name: Annotated[str | None, Option("By default, the file's name.", example="")] = None


@dataclass(frozen=True, kw_only=True)
class Upload(ReadingJson):
    file: Annotated[FileStorage, Option("The table.", parse=_file)]
    names: Annotated[
        FileStorage | None, Option("The names file of a C4.5 data file.", parse=_file)
    ] = None


@dataclass(frozen=True, kw_only=True)
class UploadWithRequest(Upload):
    request: Annotated[dict[str, Any], Option("The JSON body, without `dataset`.", example="")] = (
        field(default_factory=dict)
    )


class DatasetName(TypedDict):
    name: str


@dataclass(frozen=True, kw_only=True)
class RowsQuery:
    limit: Annotated[int, Option(least=1, most=1000)] = 20
    cursor: Annotated[int, Option(most=2**31 - 1)] = 0


@dataclass(frozen=True)
class DownloadQuery:
    part: Literal["file", "names"] = "file"


@dataclass(frozen=True)
class DeletionQuery:
    force: Annotated[bool, Option("Even if versions grew on it.")] = False


# Answers.


class OriginJson(TypedDict):
    file_name: Annotated[str, Option("The name by which the upload is read.")]
    parent: Annotated[str | None, Option("The dataset that was read again.")]
    changes: Annotated[list[str], Option("How this reading differs, for people.")]


class DatasetJson(TypedDict):
    id: str
    name: str
    rows: int
    columns: Annotated[list[stored.ColumnJson], Option(source=stored.columns_of)]
    warnings: list[str]
    reading: Annotated[
        ReadOptions,
        Option("With every guess filled in.", source=datasets.reading_of, stored=True),
    ]
    created_by: KeyId
    created_at: datetime
    origin: Annotated[OriginJson, Option(source=datasets.origin_of)]


class Profile(TypedDict):
    rows: int
    columns: list[stored.ColumnProfile]


class Rows(TypedDict):
    columns: list[str]
    items: Annotated[list[list[Any]], Option(stored=True)]
    next: str | None


class UsingVersion(TypedDict):
    model: str
    version: Annotated[int, Option(source="number")]


class UsingJob(TypedDict):
    id: str
    kind: str
    model: str


class UsesJson(TypedDict):
    grown: list[UsingVersion]
    tested: list[UsingVersion]
    pruned: list[UsingVersion]
    scores: Annotated[list[UsingJob], Option("Their files go with it.")]
    unfinished: list[UsingJob]


# Receiving a file.

Form = TypeVar("Form", bound=Upload)


def _read_upload(record: type[Form]) -> Form:
    # The reader holds the file itself to the exact limit; this stops a flood before it is saved.
    size = service().backend.settings.max_upload_bytes + MIB
    limit = BodyLimit(size, "set by GRAFTWOOD_MAX_UPLOAD_BYTES with 1 MiB more for the form")
    service().backend.reader.expect(request.content_length)
    parts = read_form(dict, limit)
    return load(record, {name: part for name, part in parts.items() if not _is_blank(part)}, "form")


def _is_blank(part: str | FileStorage) -> bool:
    """Browsers send the inputs that were left empty, and those say nothing."""
    if isinstance(part, str):
        return not part
    empty = not part.filename and not part.stream.read(1)
    part.stream.seek(0)
    return empty


def json_or_file(record: type, *, raw: bool = False) -> Body:
    """The body of a route that takes a `dataset`, or a form with a file in its place.

    The view hands it to `as_dataset`. `record` is a TypedDict, or any record with `raw`.
    """
    plain = json_body(record, raw=raw)

    def read() -> Any:
        if request.mimetype != MULTIPART:
            return plain.read()
        form = _read_upload(UploadWithRequest)
        given = form.request | {"dataset": "file"}  # It has no id until the file is stored.
        checked: Any = load(record, given, "body")
        return (given if raw else checked) | {"upload": form}

    return Body({**plain.schemas, MULTIPART: UploadWithRequest}, read)


@contextmanager
def as_dataset(body: Any) -> Iterator[Any]:
    """What `json_or_file` read, with its file as a dataset that is kept unless the block raises."""
    if not isinstance(body.get("upload"), Upload):
        yield body
        return
    dataset = upload(body.pop("upload"))
    try:
        yield body | {"dataset": dataset.id}
    except Exception as error:
        stored.withdraw(service().backend, dataset)
        of_sheets = [each for each in dataset.warnings if "`sheet`" in each]
        if isinstance(error, InputError) and error.code == "unknown_column" and of_sheets:
            raise InputError(error.code, f"{error.detail} {of_sheets[0]}") from error
        raise


# Routes.


@routes.add(
    "POST",
    "/datasets",
    role="edit",
    body=Body({MULTIPART: Upload}, lambda: _read_upload(Upload)),
    returns=DatasetJson,
    status=201,
)
def upload(body: Upload) -> Dataset:
    """Upload a table"""
    return upload_dataset(
        service().backend,
        _path(body.file),
        body.file.filename or "",
        None if body.names is None else _path(body.names),
        body,
        name=body.name,
        created_by=caller().id,
    )


@routes.add("GET", "/datasets", role="edit", query=PageQuery, returns=page_of(DatasetJson))
def list_datasets(query: PageQuery) -> Page[Dataset]:
    """List datasets, newest first"""
    with transaction() as session:
        return datasets.list_datasets(session, query.cursor, query.limit)


@routes.add("GET", DATASET, role="edit", returns=DatasetJson)
def get_dataset(dataset_id: str) -> Dataset:
    """Read a dataset's columns and warnings"""
    return stored.find(service().backend, dataset_id)


@routes.add("GET", f"{DATASET}/profile", role="edit", returns=Profile, refuses=[409])
def get_profile(dataset_id: str) -> Profile:
    """Profile each column"""
    dataset = stored.find(backend := service().backend, dataset_id)
    return {"rows": dataset.rows, "columns": stored.profile_columns(backend, dataset)}


@routes.add("GET", f"{DATASET}/rows", role="edit", query=RowsQuery, returns=Rows, refuses=[409])
def list_rows(dataset_id: str, query: RowsQuery) -> Rows:
    """Preview rows, as they were read"""
    dataset = stored.find(backend := service().backend, dataset_id)
    end = query.cursor + query.limit
    return {
        "columns": [column["name"] for column in dataset.columns],
        "items": stored.preview_rows(backend, dataset, query.cursor, query.limit),
        "next": str(end) if end < dataset.rows else None,
    }


@routes.add("GET", f"{DATASET}/download", role="edit", query=DownloadQuery, refuses=[409])
def download_dataset(dataset_id: str, query: DownloadQuery) -> Response:
    """Download the file as it was uploaded"""
    dataset = stored.find(backend := service().backend, dataset_id)
    name = stored.download_name(dataset)
    if query.part == "file":
        return attachment(backend.storage.open(dataset.original_digest), name)
    if dataset.names_digest is None:
        raise NotFoundError("names_not_found", "The dataset was uploaded with no names file.")
    name = f"{name.removesuffix('.data')}.names"
    return attachment(backend.storage.open(dataset.names_digest), name)


@routes.add(
    "POST",
    f"{DATASET}/reread",
    role="edit",
    body=json_body(ReadingJson, raw=True),
    returns=DatasetJson,
    status=201,
    refuses=[409],
)
def read_again(dataset_id: str, body: dict[str, Any]) -> Dataset:
    """Read the upload again with other options, as a new dataset"""
    backend, asked = service().backend, load(ReadingJson, body, "body")
    # An option that is left out is kept, but one that is null is guessed afresh.
    changes = {key: None if given is None else getattr(asked, key) for key, given in body.items()}
    return reread_dataset(backend, stored.find(backend, dataset_id), changes, caller().id)


@routes.add(
    "PUT",
    f"{DATASET}/name",
    role="edit",
    body=json_body(DatasetName),
    returns=DatasetJson,
)
def rename_dataset(dataset_id: str, body: DatasetName) -> Dataset:
    """Rename a dataset, which does not change how it is read

    A key that is limited to some models renames only its own, since others may share the rest.
    """
    with transaction() as session:
        if not may_rename(datasets.get_dataset(session, dataset_id)):
            detail = "A key that is limited to some models renames only the datasets that it made."
            raise ForbiddenError("forbidden", detail)
        return datasets.rename_dataset(session, dataset_id, body["name"], caller().id)


@routes.add("GET", f"{DATASET}/uses", role="edit", returns=UsesJson)
def list_uses(dataset_id: str) -> Uses:
    """List the versions, score files and unfinished jobs that depend on a dataset"""
    with transaction() as session:
        return uses_of(session, datasets.get_dataset(session, dataset_id).id)


@routes.add("DELETE", DATASET, role="admin", query=DeletionQuery, status=204, refuses=[409])
def delete_dataset(dataset_id: str, query: DeletionQuery) -> None:
    """Delete a dataset and its files"""
    stored.delete_dataset(service().backend, dataset_id, query.force, caller().id)


def _path(part: FileStorage) -> Path:
    part.stream.flush()
    return Path(part.stream.name)
