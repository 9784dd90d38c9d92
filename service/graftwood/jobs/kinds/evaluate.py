"""The evaluate job: measure a version on a dataset, and keep the report beside it."""

from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.stored import find
from graftwood.datasets.upload import columns_of, load_dataset
from graftwood.ingest.groups import parse_groups
from graftwood.ingest.holdout import Holdout, hold_out, parse_holdout
from graftwood.ingest.labelled import ChosenColumns, choose_columns, table_of
from graftwood.ingest.requests.names import match_names
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import Body, Store, VersionResult
from graftwood.registry import versions
from graftwood.registry.evaluations import add_evaluation
from graftwood.registry.records import Dataset, Job, Version
from graftwood.trees.monitor import Monitor
from graftwood.trees.table import Ints
from graftwood.versions import cases
from graftwood.versions.held_out.learned import learned_cases


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest:
    version: int
    dataset: str
    groups: list[str] | None = None
    holdout: Holdout | None = None


class EvaluateResult(VersionResult):
    evaluation: str


def check(session: Session, backend: Backend, model: str, body: Body) -> EvaluateRequest:
    checks.refuse_unknown(body, EvaluateRequest)
    version = versions.get_version(session, model, body["version"])
    columns = checks.signature(session, version).columns
    dataset = checks.dataset_with(session, body, "dataset", columns)
    groups = parse_groups(body.get("groups"), columns_of(dataset))
    holdout = parse_holdout(body.get("holdout"), columns_of(dataset), version.options["target"])
    if holdout:
        _rows_set_aside(backend, version, dataset, holdout)  # fails if it takes all rows or none
    return EvaluateRequest(
        version=version.number, dataset=dataset.id, groups=groups, holdout=holdout
    )


def work(backend: Backend, job: Job, request: EvaluateRequest, monitor: Monitor) -> Store:
    from graftwood.versions.held_out.assessing import assess

    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, request.version)
        tree = versions.read_tree(session, version.id)
        seen = versions.read_seen_rows(session, version.id)
    weight = version.options["weight"]
    test = cases.other_cases(backend, "dataset", request.dataset, weight, tree)
    assert test is not None
    if request.holdout:
        aside = _rows_set_aside(backend, version, find(backend, request.dataset), request.holdout)
        chosen = np.flatnonzero(np.isin(test.rows, aside))
        test = replace(test, table=test.table.take(chosen), rows=test.rows[chosen])
    monitor.report(0.5)
    groups = cases.stored_groups(backend, request.dataset, request.groups, test)
    report, warnings = assess(tree, test, seen, learned_cases(backend, version, tree), groups)
    if request.holdout:
        seed = {"seed": _seed_of(version)} if "fraction" in request.holdout else {}
        report["holdout"] = {**request.holdout, **seed}

    def store(session: Session) -> EvaluateResult:
        evaluation = add_evaluation(session, job, version.number, request.dataset, report, warnings)
        return {"model": job.model, "version": version.number, "evaluation": evaluation.id}

    return store


def _rows_set_aside(backend: Backend, version: Version, dataset: Dataset, holdout: Holdout) -> Ints:
    """The numbers of the rows that `holdout` sets aside, chosen just as training would."""
    columns, limits = columns_of(dataset), backend.settings.limits
    target, weight = version.options["target"], version.options["weight"]
    spelled = match_names((column.name for column in columns), filter(None, (target, weight)))
    weight = spelled.get(weight) if weight else None
    chosen = choose_columns(columns, spelled[target], (), limits, weight).target
    cells = load_dataset(backend, dataset, only={chosen.name, weight, holdout.get("column")})
    whole = table_of(cells, ChosenColumns(chosen, ()), limits, weight)
    return hold_out(cells, whole, holdout, _seed_of(version))[1].rows


def _seed_of(version: Version) -> int:
    return version.options.get("seed", 0)  # an imported tree has none
