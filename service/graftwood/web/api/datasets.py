"""Uploading tables, and reading what was made of them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from flask import request
from werkzeug.datastructures import FileStorage

from graftwood.ingest.schema import ReadOptions
from graftwood.jobs.upload import upload_dataset
from graftwood.registry import datasets
from graftwood.registry.paging import Page
from graftwood.registry.records import Dataset
from graftwood.web.access import caller
from graftwood.web.api.arguments import MULTIPART, Arguments, Body, Limit, read_form
from graftwood.web.api.blueprint import Routes
from graftwood.web.api.schemas.common import PageQuerySchema, page_of
from graftwood.web.api.schemas.datasets import DatasetSchema, UploadSchema
from graftwood.web.context import service, transaction

routes = Routes("Datasets", "Uploaded tables. A dataset never changes.")
MIB = 2**20


def _read_upload() -> Arguments:
    # The reader holds the file itself to the exact limit; this stops a flood before it is saved.
    size = service().backend.settings.max_upload_bytes + MIB
    limit = Limit(size, "set by GRAFTWOOD_MAX_UPLOAD_BYTES with 1 MiB more for the form")
    service().backend.reader.expect(request.content_length)
    return read_form(UploadSchema(), limit)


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
    with TemporaryDirectory(prefix="graftwood-upload-") as folder:
        return upload_dataset(
            service().backend,
            _save(file, Path(folder, "file")),
            file.filename or "",
            None if names is None else _save(names, Path(folder, "names")),
            options,
            name=name,
            created_by=caller().id,
        )


@routes.add("GET", "/datasets", role="edit", query=PageQuerySchema, returns=page_of(DatasetSchema))
def list_datasets(query: Arguments) -> Page[Dataset]:
    """List datasets, newest first"""
    with transaction() as session:
        return datasets.list_datasets(session, **query)


@routes.add("GET", "/datasets/<dataset_id>", role="edit", returns=DatasetSchema)
def get_dataset(dataset_id: str) -> Dataset:
    """Read a dataset's columns and warnings"""
    with transaction() as session:
        return datasets.get_dataset(session, dataset_id)


def _save(part: FileStorage, path: Path) -> Path:
    part.save(path, buffer_size=MIB)
    return path
