"""The retrain job: train an alias's version again, and promote the result if it is no worse."""

from collections.abc import Mapping
from typing import Annotated, Any, Required, TypedDict, cast

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Option, fields_of, null_is_default
from graftwood.errors import InputError
from graftwood.jobs.kinds import train
from graftwood.jobs.kinds.kind import Body, Store, VersionResult, Warned, store_version
from graftwood.registry import aliases, versions
from graftwood.registry.contents import Assessment, VersionOptions, version_options
from graftwood.registry.datasets import find_datasets, get_dataset
from graftwood.registry.evaluations import add_evaluation, evaluator_of, task_of
from graftwood.registry.records import Job, Version
from graftwood.schemas import load
from graftwood.trees.inspection.difference import StructuralChanges, structural_changes
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.request import METRICS_OF, Holdout, MetricName
from graftwood.trees.wording import shown
from graftwood.versions.held_out import evaluate_on
from graftwood.versions.verdict import (
    Flips,
    PairedDifference,
    figure_of,
    grade_both,
    is_held_out,
    judge,
)

MOST_NAMED = 8
MEASURED, TRAINED = 0.1, 0.9
"""The job's progress once the old version is measured, and once the new one is trained."""


@null_is_default
class RetrainRequest(TypedDict, total=False):
    dataset: Required[Annotated[str, Option("The dataset to learn from.")]]
    test_dataset: Annotated[
        str | None, Option("A dataset to measure both versions on.", example=None)
    ]
    holdout: Annotated[
        Holdout | None, Option("Or the rows of `dataset` to set aside and measure both on.")
    ]
    metric: Annotated[
        MetricName | None,
        Option("What must be no worse. By default, what the current version was chosen by."),
    ]
    tolerance: Annotated[
        float,
        Option(
            "How much worse counts as no worse, over all runs together. By default, 0.", least=0
        ),
    ]
    alias: Annotated[
        str,
        Option(
            "The alias whose version is trained again. By default, `production`.",
            example=aliases.PRODUCTION,
            check=aliases.check_movable,
        ),
    ]
    promote: Annotated[
        bool, Option("Move the alias if the new version is no worse. By default, true.")
    ]
    reason: Annotated[str | None, Option("Kept in the history, before the figures.", most=500)]


class RetrainJob(RetrainRequest, Warned):
    """A request as it is queued, with every default filled in."""

    version: Annotated[int, Option("The one that the alias pointed at.")]
    options: Annotated[dict[str, Any], Option("Those of the new version.")]


class RetrainSide(TypedDict):
    """A version's figures on the test rows."""

    version: int
    leaves: int
    held_out: Annotated[bool | None, Option("Whether the rows are new to it, if that is known.")]
    figures: Annotated[dict[str, float | None], Option("By the name of each metric.")]


class RetrainResult(VersionResult):
    alias: str
    metric: str
    rows: int
    old: RetrainSide
    new: RetrainSide
    no_worse: bool
    summary: Annotated[str, Option("The verdict in words.")]
    promoted: bool
    paired: PairedDifference
    tolerated: Annotated[float, Option("The loss of this run and earlier ones, less their gains.")]
    structure: StructuralChanges
    flips: Flips
    warnings: list[str]


def alias_to_move(request: Body) -> str | None:
    """The alias that a request may move, whether or not it has been checked."""
    return None if request.get("promote") is False else request.get("alias") or aliases.PRODUCTION


def asked_again(request: Body) -> Body:
    """A retry trains whichever version the alias points at by then."""
    return {name: value for name, value in request.items() if name in fields_of(RetrainRequest)}


def check(session: Session, backend: Backend, model: str, body: Body) -> RetrainJob:
    asked = load(RetrainRequest, body)
    test, holdout = asked.get("test_dataset"), asked.get("holdout")
    if (test is None) == (holdout is None):
        detail = "Give either a `test_dataset` or a `holdout` to measure both versions on."
        raise InputError("invalid_option", detail)
    alias = asked.get("alias") or aliases.PRODUCTION
    if (number := aliases.aliases_of(session, [model])[model].get(alias)) is None:
        detail = f"The model {model!r} has no alias {alias!r}, so there is no version to beat."
        raise InputError("alias_not_found", f"{detail} Promote one first.")
    version = versions.get_version(session, model, number)
    metric = asked.get("metric") or _chosen_by(version)
    if metric not in (known := METRICS_OF[task_of(version)]):
        detail = f"`metric` must be one of {', '.join(known)} for the task {task_of(version)}."
        raise InputError("invalid_option", detail)
    columns, warnings = _same_columns(session, version, asked["dataset"])
    if "growth" not in version.options:
        warnings.append(f"Version {number} came without its options, so the defaults are used.")
    rows = {"dataset": asked["dataset"], "test_dataset": test, "holdout": holdout}
    training = train.check(session, backend, model, {"retrain": number, **rows, **columns})
    return {
        "dataset": asked["dataset"],
        "test_dataset": test,
        "holdout": training.get("holdout"),
        "metric": cast(MetricName, metric),
        "tolerance": asked.get("tolerance") or 0.0,
        "alias": alias,
        "promote": asked.get("promote") is not False,
        "reason": asked.get("reason") or None,
        "version": number,
        "options": dict(version_options(training)),
        "warnings": [*warnings, *(training.get("warnings") or ())] or None,
    }


def _chosen_by(version: Version) -> str:
    """The metric that a version was chosen or trained for."""
    if comparison := version.metrics.get("comparison"):
        return str(comparison["metric"])
    has_costs = "costs" in (version.options.get("decision") or ())
    return "cost" if has_costs else evaluator_of(version).loss.name


def _same_columns(session: Session, version: Version, dataset: str) -> tuple[Body, list[str]]:
    """The options that give the new version the old one's features, and any warnings.

    Every other column is ignored, so that callers need send no new field.
    """
    options: Mapping[str, Any] = version.options
    features = versions.read_document(session, version.id, "signature")["features"]
    types = {column["name"]: column["type"] for column in get_dataset(session, dataset).columns}
    roles = filter(None, map(options.get, ("target", "weight", "exposure")))
    needed = [*(feature["name"] for feature in features), *roles]
    if absent := [name for name in needed if name not in types]:
        detail = f"The dataset lacks {_listed(absent)}, which version {version.number} needs."
        raise InputError("unknown_column", detail)
    for name, wanted in ((feature["name"], feature["type"]) for feature in features):
        if types[name] != wanted:
            raise InputError(
                "invalid_option",
                f"The column {shown(name)} is {types[name]}, but in version {version.number} it "
                f"is {wanted}. Read the dataset again with that type.",
            )
    others = [name for name in types if name not in (*needed, *(options.get("protected") or ()))]
    earlier = find_datasets(session, filter(None, [version.dataset])).values()
    known = {column["name"] for each in earlier for column in each.columns}
    warnings = []
    if new := [name for name in others if name not in known and types[name] != "ignored"]:
        warnings.append(f"Left out, as no feature of version {version.number}: {_listed(new)}.")
    groups = [name for name in options.get("groups") or () if name in types]
    return {"ignore": others, "groups": groups or None}, warnings


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(shown, names[:MOST_NAMED])) + more


def work(backend: Backend, job: Job, request: RetrainJob, monitor: Monitor) -> Store:
    from graftwood.trees.evaluation.yardsticks import paired_difference
    from graftwood.versions.edits.retraining import retrained_draft

    test, holdout = request["test_dataset"] or request["dataset"], request["holdout"]
    options = cast(VersionOptions, request["options"])
    with backend.database.transaction() as session:
        old = versions.get_version(session, job.model, request["version"])
        old_tree = versions.read_tree(session, old.id)
        metric = evaluator_of(old).metrics[str(request["metric"])]
        carried = _carried_by(session, old, metric.name)
    # The old one first, so that test rows which do not suit are refused before any training.
    before = evaluate_on(backend, old, old_tree, test, holdout, options.get("groups"))
    figure_of(before.report, metric, f"Version {old.number}")
    training = monitor.part(MEASURED, TRAINED)
    draft = retrained_draft(backend, old, request["dataset"], options, training)
    after, new_tree = draft.metrics["test"], versions.unpack_tree(draft.parts["pruned"])
    assert after is not None
    verdict = judge(old.number, before.report, after, metric, request["tolerance"], carried)
    both = grade_both(backend, old, old_tree, new_tree, test, holdout)
    difference = paired_difference(both.old, both.new, metric, monitor.part(TRAINED, 1.0))
    paired, flips = both.paired(metric, difference), both.flips()
    structure = structural_changes(old_tree, new_tree)

    def store(session: Session) -> RetrainResult:
        add_evaluation(session, job, old.number, *before)
        number = store_version(backend, job, draft, "trained", None, session)["version"]
        new = versions.get_version(session, job.model, number)
        summary = verdict.summary(old.number, number, paired)
        if promoted := verdict.no_worse and request["promote"]:
            reason = f"{request['reason'] or ''}\n{summary}".strip()
            alias, by = request["alias"], job.submitted_by
            aliases.set_alias(session, job.model, alias, number, by, old.number, reason=reason)
        return {
            "model": job.model,
            "version": number,
            "alias": request["alias"],
            "metric": metric.name,
            "rows": verdict.rows,
            "old": _side(old, before.report),
            "new": _side(new, after),
            "no_worse": verdict.no_worse,
            "summary": summary,
            "promoted": promoted,
            "paired": paired,
            "tolerated": verdict.tolerated,
            "structure": structure,
            "flips": flips,
            "warnings": [
                *(f"Version {old.number}: {warning}" for warning in before.warnings),
                *(f"Version {number}: {warning}" for warning in new.warnings),
            ],
        }

    return store


def _carried_by(session: Session, version: Version, metric: str) -> float:
    """The loss tolerated in a version. None is carried if someone overruled its verdict."""
    job = session.get(Job, version.job) if version.job else None
    if job is None or job.kind != "retrain":
        return 0.0
    result: RetrainResult = job.result
    return result["tolerated"] if result["no_worse"] and result["metric"] == metric else 0.0


def _side(version: Version, report: Assessment) -> RetrainSide:
    metrics = evaluator_of(version).metrics
    return {
        "version": version.number,
        "leaves": version.metrics["size"]["pruned"]["leaves"],
        "held_out": is_held_out(report),
        "figures": {name: metrics[name].of(report) for name in METRICS_OF[task_of(version)]},
    }
