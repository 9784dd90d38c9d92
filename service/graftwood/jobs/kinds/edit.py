"""The edit job: change a version's tree by hand, or refit it on other rows, as a new version."""

from functools import partial

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.kinds.kind import Body, Store, dataset_with, store_version, version_columns
from graftwood.registry import versions
from graftwood.registry.aliases import check_movable
from graftwood.registry.records import Job
from graftwood.trees.editing.edits import refusal
from graftwood.trees.monitor import Monitor
from graftwood.versions.edits.request import EditRequest, read_edit_request


def check(session: Session, backend: Backend, model: str, body: Body) -> EditRequest:
    if body.get("promote") is not None:
        check_movable(body["promote"])
    parent = versions.get_version(session, model, body["version"])
    request = read_edit_request(session, backend, parent, body)
    if not (request.edits or body.get("dataset") or body.keys() & {"decision", "test_dataset"}):
        raise refusal("There is nothing to change. Give `edits`, a `decision` or a `dataset`.")
    columns = version_columns(session, parent)
    for option in ("dataset", "test_dataset"):
        if body.get(option) is not None:
            dataset_with(session, option, body[option], columns)
    return request


def work(backend: Backend, job: Job, request: EditRequest, monitor: Monitor) -> Store:
    from graftwood.versions.edits.editing import edited_draft

    with backend.database.transaction() as session:
        parent = versions.get_version(session, job.model, request.version)
    draft = edited_draft(backend, parent, request, monitor)
    return partial(store_version, backend, job, draft, "edited", request.promote, note=request.note)
