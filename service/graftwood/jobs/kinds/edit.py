"""The edit job: change a version's tree by hand, or refit it on other rows, as a new version."""

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.kinds.kind import (
    Body,
    Promote,
    Store,
    VersionResult,
    dataset_with,
    filled_in,
    store_version,
    version_columns,
)
from graftwood.registry import versions
from graftwood.registry.evaluations import add_evaluation
from graftwood.registry.records import Job
from graftwood.schemas import load
from graftwood.trees.editing.edits import refusal
from graftwood.trees.monitor import Monitor
from graftwood.versions.edits.request import EditOptions, check_edit, named_datasets


class EditRequest(EditOptions, total=False):
    promote: Promote


class EditJob(EditRequest):
    version: int


def check(session: Session, backend: Backend, model: str, body: Body) -> EditJob:
    asked = load(EditJob, body)
    parent = versions.get_version(session, model, asked["version"])
    options = check_edit(session, backend, parent, asked)
    if not (
        options["edits"]
        or asked.get("dataset")
        or asked.keys() & {"decision", "test_dataset", "reason_codes"}
    ):
        raise refusal(
            "There is nothing to change. Give `edits`, `reason_codes`, a `decision` or a `dataset`."
        )
    columns = version_columns(session, parent)
    for option, dataset_id in named_datasets(asked).items():
        dataset_with(session, option, dataset_id, columns)
    return filled_in(EditJob, asked, options)


def work(backend: Backend, job: Job, request: EditJob, monitor: Monitor) -> Store:
    from graftwood.versions.edits.editing import edited_draft

    with backend.database.transaction() as session:
        parent = versions.get_version(session, job.model, request["version"])
    draft, evaluations = edited_draft(backend, parent, request, monitor)

    def store(session: Session) -> VersionResult:
        promote, note = request["promote"], request["note"]
        result = store_version(backend, job, draft, "edited", promote, session, note)
        for each in evaluations:
            add_evaluation(session, job, result["version"], *each)
        return result

    return store
