"""The evaluate job: measure a version on a dataset, and keep the report beside it."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.upload import columns_of
from graftwood.ingest.groups import parse_groups
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.kind import Body, Store
from graftwood.jobs.kinds.storing import VersionResult
from graftwood.registry import versions
from graftwood.registry.evaluations import add_evaluation
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor
from graftwood.versions import cases
from graftwood.versions.learned import learned_cases


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest:
    version: int
    dataset: str
    groups: list[str] | None = None


class EvaluateResult(VersionResult):
    evaluation: str


def check(session: Session, backend: Backend, model: str, body: Body) -> EvaluateRequest:
    checks.refuse_unknown(body, EvaluateRequest)
    version = versions.get_version(session, model, body["version"])
    columns = checks.signature(session, version).columns
    dataset = checks.dataset_with(session, body, "dataset", columns)
    groups = parse_groups(body.get("groups"), columns_of(dataset))
    return EvaluateRequest(version=version.number, dataset=dataset.id, groups=groups)


def work(backend: Backend, job: Job, request: EvaluateRequest, monitor: Monitor) -> Store:
    from graftwood.versions.assessing import assess

    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, request.version)
        tree = versions.read_tree(session, version.id)
        seen = versions.read_seen_rows(session, version.id)
    weight = version.options["weight"]
    test = cases.other_cases(backend, "dataset", request.dataset, weight, tree)
    assert test is not None
    monitor.report(0.5)
    groups = cases.stored_groups(backend, request.dataset, request.groups, test)
    report, warnings = assess(tree, test, seen, learned_cases(backend, version, tree), groups)

    def store(session: Session) -> EvaluateResult:
        evaluation = add_evaluation(session, job, version.number, request.dataset, report, warnings)
        return {"model": job.model, "version": version.number, "evaluation": evaluation.id}

    return store
