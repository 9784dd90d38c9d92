"""Uploading tables, and reading what was made of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flask import Response, request
from marshmallow import Schema
from werkzeug.datastructures import FileStorage

from graftwood.datasets import stored
from graftwood.datasets.upload import upload_dataset
from graftwood.errors import NotFoundError
from graftwood.ingest.options import ReadOptions
from graftwood.registry import datasets
from graftwood.registry.dataset_uses import Uses, uses_of
from graftwood.registry.records import Dataset
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller, may_rename
from graftwood.web.api.arguments import (
    MULTIPART,
    Arguments,
    Body,
    BodyLimit,
    json_body,
    load,
    read_form,
)
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas import datasets as schemas
from graftwood.web.api.schemas.common import PageQuerySchema, page_of
from graftwood.web.api.schemas.datasets import DatasetSchema, UploadSchema
from graftwood.web.context import service, transaction
from graftwood.web.problems import ForbiddenError
from graftwood.web.responses import attachment

routes = RouteGroup("Datasets", "Uploaded tables. Their rows change only when an id is erased.")
DATASET, MIB = "/datasets/<dataset_id>", 2**20


def _read_upload(schema: type[UploadSchema] = UploadSchema) -> Arguments:
    # The reader holds the file itself to the exact limit; this stops a flood before it is saved.
    size = service().backend.settings.max_upload_bytes + MIB
    limit = BodyLimit(size, "set by GRAFTWOOD_MAX_UPLOAD_BYTES with 1 MiB more for the form")
    service().backend.reader.expect(request.content_length)
    return read_form(schema(), limit)


def json_or_file(schema: type[Schema]) -> Body:
    """The body of a route that takes a `dataset`, or a form with a file in its place."""
    plain = json_body(schema)

    def read() -> Any:
        if request.mimetype != MULTIPART:
            return plain.read()
        form = _read_upload(schemas.UploadWithRequestSchema)
        options = form.pop("request", {})
        if isinstance(options, dict):  # The dataset has no id until the file is stored.
            options = options | {"dataset": "file"}
        return load(schema(), options, "request") | {"upload": form}

    return Body({**plain.schemas, MULTIPART: schemas.UploadWithRequestSchema}, read)


@contextmanager
def as_dataset(body: Arguments) -> Iterator[Arguments]:
    """What `json_or_file` read, with its file as a dataset that is kept unless the block raises."""
    if (form := body.pop("upload", None)) is None:
        yield body
        return
    dataset = upload(form)
    try:
        yield body | {"dataset": dataset.id}
    except Exception:
        stored.withdraw(service().backend, dataset)
        raise


@routes.add(
    "POST",
    "/datasets",
    role="edit",
    body=Body({MULTIPART: UploadSchema}, _read_upload),
    returns=DatasetSchema,
    status=201,
)
def upload(body: Arguments) -> Dataset:
    """Upload a table"""
    file, names, name = body.pop("file"), body.pop("names", None), body.pop("name", None)
    options = ReadOptions(**body)
    names_path = None if names is None else _path(names)
    return upload_dataset(
        service().backend,
        _path(file),
        file.filename or "",
        names_path,
        options,
        name=name,
        created_by=caller().id,
    )


@routes.add("GET", "/datasets", role="edit", query=PageQuerySchema, returns=page_of(DatasetSchema))
def list_datasets(query: Arguments) -> Page[Dataset]:
    """List datasets, newest first"""
    with transaction() as session:
        return datasets.list_datasets(session, **query)


@routes.add("GET", DATASET, role="edit", returns=DatasetSchema)
def get_dataset(dataset_id: str) -> Dataset:
    """Read a dataset's columns and warnings"""
    with transaction() as session:
        return datasets.get_dataset(session, dataset_id)


@routes.add("GET", f"{DATASET}/profile", role="edit", returns=schemas.ProfileSchema, refuses=[409])
def get_profile(dataset_id: str) -> Arguments:
    """Profile each column"""
    dataset = stored.find(backend := service().backend, dataset_id)
    return {"rows": dataset.rows, "columns": stored.profile_columns(backend, dataset)}


@routes.add(
    "GET",
    f"{DATASET}/rows",
    role="edit",
    query=schemas.RowsQuerySchema,
    returns=schemas.RowsSchema,
    refuses=[409],
)
def list_rows(dataset_id: str, query: Arguments) -> Arguments:
    """Preview rows, as they were read"""
    dataset = stored.find(backend := service().backend, dataset_id)
    end = query["cursor"] + query["limit"]
    return {
        "columns": [column["name"] for column in dataset.columns],
        "items": stored.preview_rows(backend, dataset, query["cursor"], query["limit"]),
        "next": str(end) if end < dataset.rows else None,
    }


@routes.add(
    "GET", f"{DATASET}/download", role="edit", query=schemas.DownloadQuerySchema, refuses=[409]
)
def download_dataset(dataset_id: str, query: Arguments) -> Response:
    """Download the file as it was uploaded"""
    dataset = stored.find(backend := service().backend, dataset_id)
    name = stored.download_name(dataset)
    if query["part"] == "file":
        return attachment(backend.storage.open(dataset.original_digest), name)
    if dataset.names_digest is None:
        raise NotFoundError("names_not_found", "The dataset was uploaded with no names file.")
    name = f"{name.removesuffix('.data')}.names"
    return attachment(backend.storage.open(dataset.names_digest), name)


@routes.add(
    "POST",
    f"{DATASET}/reread",
    role="edit",
    body=json_body(schemas.ReadingSchema),
    returns=DatasetSchema,
    status=201,
    refuses=[409],
)
def read_again(dataset_id: str, body: Arguments) -> Dataset:
    """Read the upload again with other options, as a new dataset"""
    backend = service().backend
    return stored.read_again(backend, stored.find(backend, dataset_id), body, caller().id)


@routes.add(
    "PUT",
    f"{DATASET}/name",
    role="edit",
    body=json_body(schemas.DatasetNameSchema),
    returns=DatasetSchema,
)
def rename_dataset(dataset_id: str, body: Arguments) -> Dataset:
    """Rename a dataset, which does not change how it is read

    A key that is limited to some models renames only its own, since others may share the rest.
    """
    with transaction() as session:
        if not may_rename(datasets.get_dataset(session, dataset_id)):
            detail = "A key that is limited to some models renames only the datasets that it made."
            raise ForbiddenError("forbidden", detail)
        return datasets.rename_dataset(session, dataset_id, body["name"], caller().id)


@routes.add("GET", f"{DATASET}/uses", role="edit", returns=schemas.UsesSchema)
def list_uses(dataset_id: str) -> Uses:
    """List the versions, score files and unfinished jobs that depend on a dataset"""
    with transaction() as session:
        return uses_of(session, datasets.get_dataset(session, dataset_id).id)


@routes.add(
    "DELETE", DATASET, role="admin", query=schemas.DeletionQuerySchema, status=204, refuses=[409]
)
def delete_dataset(dataset_id: str, query: Arguments) -> None:
    """Delete a dataset and its files"""
    stored.delete_dataset(service().backend, dataset_id, query["force"], caller().id)


def _path(part: FileStorage) -> Path:
    part.stream.flush()
    return Path(part.stream.name)
