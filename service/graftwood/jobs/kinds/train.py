"""The work of train and prune jobs. Importing this loads the kernels."""

from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.kinds.table import Store
from graftwood.registry import aliases, versions
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor
from graftwood.versions import cases
from graftwood.versions.assessing import mark_optimistic
from graftwood.versions.drafts import make_draft


def train(backend: Backend, job: Job, monitor: Monitor) -> Store:
    options = {k: v for k, v in job.request.items() if k not in ("dataset", "promote")}
    draft = make_draft(backend, job.request["dataset"], options, monitor)
    return partial(store_version, backend, job, draft)


def prune(backend: Backend, job: Job, monitor: Monitor) -> Store:
    with backend.database.transaction() as session:
        parent = versions.get_version(session, job.model, job.request["version"])
    changes = {k: v for k, v in job.request.items() if k not in ("version", "promote")}
    draft = make_draft(backend, cases.dataset_of(parent), parent.options | changes, monitor, parent)
    earlier = parent.metrics["cross_validation"]
    if earlier and earlier["optimistic"]:  # its growth was chosen on these same rows
        mark_optimistic(draft.metrics)
    return partial(store_version, backend, job, draft)


def store_version(
    backend: Backend, job: Job, draft: versions.Draft, session: Session
) -> dict[str, Any]:
    by, action = job.submitted_by, "pruned" if draft.parent else "trained"
    version = versions.add_version(
        session, job.model, draft, job=job.id, created_by=by, action=action
    )
    aliases.promote_new(session, version, job.request["promote"], backend.settings.auto_promote)
    return {"model": job.model, "version": version.number}
