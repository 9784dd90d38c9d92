"""The work of train and prune jobs. Only workers import this, since it loads the kernels."""

import base64
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError
from graftwood.ingest.tables import Prepared, training_table
from graftwood.jobs.backend import Backend
from graftwood.jobs.kinds import Store
from graftwood.jobs.upload import limits_of, load_dataset
from graftwood.registry import aliases, versions
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Job
from graftwood.trees import learn
from graftwood.trees.document import from_document, to_document
from graftwood.trees.monitor import Monitor
from graftwood.trees.options import parse_growth, parse_pruning

LEARNING = (0.1, 0.9)  # the share of a job's progress between loading and storing


def train(backend: Backend, job: Job, monitor: Monitor) -> Store:
    options = {
        key: value for key, value in job.request.items() if key not in ("dataset", "promote")
    }
    prepared = _prepare(backend, job.request["dataset"], options)
    monitor.report(LEARNING[0])
    growth = parse_growth(options["growth"])
    pruning = parse_pruning(options["pruning"], growth)
    learned = learn.train(prepared.table, growth, pruning, options["seed"], monitor.part(*LEARNING))
    draft = _draft(job.request["dataset"], options, prepared, learned, to_document(learned.grown))
    return partial(_store, backend, job, draft)


def prune(backend: Backend, job: Job, monitor: Monitor) -> Store:
    with backend.database.transaction() as session:
        parent = versions.get_version(session, job.model, job.request["version"])
        grown = versions.read_document(session, parent.id, "grown")
        rows = versions.read_document(session, parent.id, "rows")
    options = parent.options | {"pruning": job.request["pruning"]}
    prepared = _prepare(backend, parent.dataset, options)
    if _rows_document(prepared) != rows:
        raise ConflictError(
            "rows_differ",
            f"The dataset no longer gives the rows that grew version {parent.number}.",
        )
    monitor.report(LEARNING[0])
    growth = parse_growth(options["growth"])
    pruning = parse_pruning(options["pruning"], growth)
    learned = learn.prune_again(
        from_document(grown),
        prepared.table,
        growth,
        pruning,
        options["seed"],
        monitor.part(*LEARNING),
    )
    draft = _draft(parent.dataset, options, prepared, learned, grown, parent.number)
    return partial(_store, backend, job, draft)


def _prepare(backend: Backend, dataset_id: str, options: Mapping[str, Any]) -> Prepared:
    with backend.database.transaction() as session:
        dataset = get_dataset(session, dataset_id)
    data = load_dataset(backend, dataset)
    return training_table(data, options["target"], options["ignore"], limits_of(backend.settings))


def _rows_document(prepared: Prepared) -> dict[str, Any]:
    """One bit for each row of the dataset, most significant first, set if the row was used."""
    used = np.zeros(len(prepared.rows) + prepared.rows_without_target, np.bool_)
    used[prepared.rows] = True
    return {"rows": len(used), "used": base64.b64encode(np.packbits(used).tobytes()).decode()}


def _draft(
    dataset: str,
    options: dict[str, Any],
    prepared: Prepared,
    learned: learn.Learned,
    grown: dict[str, Any],
    parent: int | None = None,
) -> versions.Draft:
    pruned = to_document(learned.pruned)
    counts = {"rows": len(prepared.rows), "rows_without_target": prepared.rows_without_target}
    return versions.Draft(
        dataset=dataset,
        parent=parent,
        options=options,
        metrics=counts | learned.metrics(),
        warnings=[*prepared.warnings, *learned.warnings],
        parts={
            "grown": versions.pack(grown),
            "pruned": versions.pack(pruned),
            "pruning": versions.pack(learned.pruning_record()),
            "signature": versions.pack({k: pruned[k] for k in ("target", "classes", "features")}),
            "rows": versions.pack(_rows_document(prepared)),
        },
    )


def _store(backend: Backend, job: Job, draft: versions.Draft, session: Session) -> dict[str, Any]:
    by = job.submitted_by
    number = versions.add_version(session, job.model, draft, job=job.id, created_by=by).number
    if number == 1 and backend.settings.auto_promote:
        aliases.set_alias(session, job.model, aliases.PRODUCTION, number, by)
    if alias := job.request["promote"]:
        aliases.set_alias(session, job.model, alias, number, by)
    return {"model": job.model, "version": number}
