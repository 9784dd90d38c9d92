"""Evaluating a tree on a dataset, and saying whether the figures are held-out ones."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from graftwood.ingest.tables import Prepared
from graftwood.jobs import cases
from graftwood.jobs.backend import Backend
from graftwood.jobs.kinds import Store
from graftwood.registry import versions
from graftwood.registry.evaluations import add_evaluation
from graftwood.registry.records import Job
from graftwood.trees.evaluation.report import evaluate
from graftwood.trees.monitor import Monitor
from graftwood.trees.tree import Tree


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


def assess(tree: Tree, test: Prepared, rows: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The figures and their warnings. `rows` is the version's `rows_document`."""
    report, fingerprint = evaluate(tree, test.table), cases.fingerprint(test.table)
    for use in ("training", "pruning"):
        if rows[use] == fingerprint:
            warning = (
                f"These are the tree's own {use} rows, so the figures are not held-out ones "
                "and flatter it. Use `folds` or other rows."
            )
            labels = {"method": f"{use}_dataset", "held_out": False, "optimistic": True}
            return report | labels, [*test.warnings, warning]
    return report | {"held_out": True, "optimistic": False}, test.warnings


def mark_optimistic(metrics: dict[str, Any]) -> None:
    """For a version whose options were chosen by cross-validating on its own dataset."""
    if metrics["cross_validation"]:
        metrics["cross_validation"]["optimistic"] = True
