"""Evaluating a tree on a dataset, and saying whether the figures are held-out ones."""

from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.kinds.table import Store
from graftwood.registry import versions
from graftwood.registry.evaluations import add_evaluation
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor
from graftwood.versions import cases
from graftwood.versions.assessing import assess


def evaluate_version(backend: Backend, job: Job, monitor: Monitor) -> Store:
    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, job.request["version"])
        tree = versions.read_tree(session, version.id)
        rows = versions.read_document(session, version.id, "rows")
    test = cases.other_cases(
        backend, "dataset", version.options | job.request, tree, version.dataset
    )
    assert test is not None
    monitor.report(0.5)
    report, warnings = assess(tree, test, rows)

    def store(session: Session) -> dict[str, Any]:
        evaluation = add_evaluation(session, job, report, warnings)
        return {"model": job.model, "version": version.number, "evaluation": evaluation.id}

    return store
