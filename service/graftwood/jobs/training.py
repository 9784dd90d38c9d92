"""The work of train and prune jobs. Importing this loads the kernels."""

from functools import partial
from typing import Any

from sqlalchemy.orm import Session

from graftwood.ingest.tables import Prepared
from graftwood.jobs import cases
from graftwood.jobs.backend import Backend
from graftwood.jobs.evaluating import mark_optimistic
from graftwood.jobs.kinds import Store
from graftwood.jobs.learning import learn_and_measure
from graftwood.registry import aliases, versions
from graftwood.registry.records import Job, Version
from graftwood.trees import learn
from graftwood.trees.document import to_document
from graftwood.trees.monitor import Monitor
from graftwood.trees.recipe import parse_recipe

LOADED, LEARNED = 0.1, 0.9  # a job's progress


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


def restore(backend: Backend, version: Version) -> tuple[Prepared, learn.Grown]:
    """A version's grown tree, with the cases of its dataset."""
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
        rows = versions.read_document(session, version.id, "rows")
    prepared = cases.training_cases(backend, cases.dataset_of(version), version.options)
    recipe = parse_recipe(version.options, tree.classes)
    grown_on = cases.cases_grown_on(prepared, rows, version)
    return prepared, learn.Grown.from_stored(tree, prepared.table, recipe, grown_on)


def make_draft(
    backend: Backend,
    dataset: str,
    options: dict[str, Any],
    monitor: Monitor,
    parent: Version | None = None,
) -> versions.Draft:
    grown = None
    if parent is None:
        prepared = cases.training_cases(backend, dataset, options)
    else:
        prepared, grown = restore(backend, parent)
    # Read first, so that a bad cell is found before the long work.
    test = cases.other_cases(backend, "test_dataset", options, prepared.table, dataset)
    pruning = cases.other_cases(backend, "pruning_dataset", options, prepared.table, dataset)
    monitor.report(LOADED)
    learned, metrics, warnings, rows = learn_and_measure(
        prepared, options, monitor.part(LOADED, LEARNED), test, pruning, grown
    )
    pruned = to_document(learned.pruned)
    parts: dict[versions.Part, bytes] = {
        "grown": _grown_part(backend, learned, parent),
        "pruned": versions.pack(pruned),
        "pruning": versions.pack(learned.pruning_record()),
        "signature": versions.pack_signature(pruned),
        "rows": versions.pack(rows),
    }
    number = parent.number if parent else None
    return versions.Draft(dataset, options, metrics, warnings, parts, number)


def _grown_part(backend: Backend, learned: learn.Learned, parent: Version | None) -> bytes:
    if parent is None:
        return versions.pack(to_document(learned.grown))
    with backend.database.transaction() as session:
        return versions.pack(versions.read_document(session, parent.id, "grown"))


def store_version(
    backend: Backend, job: Job, draft: versions.Draft, session: Session
) -> dict[str, Any]:
    by, action = job.submitted_by, "pruned" if draft.parent else "trained"
    version = versions.add_version(
        session, job.model, draft, job=job.id, created_by=by, action=action
    )
    aliases.promote_new(session, version, job.request["promote"], backend.settings.auto_promote)
    return {"model": job.model, "version": version.number}
