"""Jobs as they run, and what a comparison found."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from flask import Blueprint, redirect, render_template, request
from sqlalchemy.orm import Session
from werkzeug import Response

from graftwood.jobs import ledger
from graftwood.jobs.kinds.table import KINDS, alias_to_move
from graftwood.registry.datasets import datasets_of, find_datasets
from graftwood.registry.keys import names_of
from graftwood.registry.records import Job
from graftwood.trees.editing.edits import describe_edit
from graftwood.trees.evaluation.metrics import DEFAULT_TASK, Metric, evaluator_for
from graftwood.trees.search.ranking import RankedCandidate
from graftwood.web.access import may_move, requires
from graftwood.web.context import transaction
from graftwood.web.dashboard.plot import Line, Plot, Point
from graftwood.web.dashboard.wording import method

READ_BY_VERSION = ("score", "evaluate", "validate", "retrain")
MISREADINGS = (
    "invalid_cell",
    "unknown_column",
    "ambiguous_number",
    "ambiguous_date",
    "unplaced_rows",
)

# A comparison's candidates, drawn as score against size.


def score_by_size(result: Mapping[str, Any], metric: Metric) -> Plot | None:
    """A dot for each candidate, and a line through those that beat every smaller one."""
    measured = [each for each in result["ranking"] if each["score"] is not None]
    if not measured:
        return None
    dots = [_dot(each, metric) for each in reversed(measured)]  # the winner is drawn on top
    best = [_dot(each, metric) for each in result.get("by_size", [])]  # 0.1.0 stored none
    plot = Plot.by_size(dots, f"Cross-validated {metric.title}", [Line(best, "faint")])
    return replace(plot, y=replace(plot.y, is_percent=metric.is_share))


def _dot(candidate: RankedCandidate, metric: Metric) -> Point:
    score, leaves = candidate["score"] or 0.0, candidate["leaves"] or 1.0
    figures = f"{metric.written(score)} with {leaves:,.0f} leaves"
    style = "chosen" if candidate["rank"] == 1 else "near" if candidate["near_best"] else ""
    return Point(leaves, score, f"{candidate['rank']}. {method(candidate)}: {figures}", style)


def _ranking(job: Job) -> dict[str, Any]:
    """Template variables for a finished comparison."""
    if not (job.kind == "compare" and job.result):
        return {}
    evaluator = evaluator_for(job.request.get("task") or DEFAULT_TASK)
    metric = evaluator.metrics[job.result["metric"]]
    return {"metric": metric, "loss": evaluator.loss, "plot": score_by_size(job.result, metric)}


def _verdict(job: Job) -> dict[str, Any]:
    """Template variables for a finished retraining."""
    if not (job.kind == "retrain" and job.result):
        return {}
    task = job.request["options"].get("task") or DEFAULT_TASK
    return {"task": task, "evaluator": evaluator_for(task)}


def _reading(job: Job, datasets: Container[str]) -> dict[str, Any]:
    """Template variables for a job whose file may be worth reading another way."""
    if job.kind not in READ_BY_VERSION or job.request.get("dataset") not in datasets:
        return {}
    if job.error:
        return {"can_read_again": job.error["code"] in MISREADINGS and not job.retried_as}
    has_doubts = job.kind == "score" and job.result and job.result["warnings"]
    return {"can_read_again": has_doubts, "asked_again": KINDS[job.kind].asked_again(job.request)}


pages = Blueprint("jobs", __name__)


@pages.get("/jobs")
@requires("edit")
def list_jobs() -> str:
    state = request.args.get("state")
    with transaction() as session:
        page = ledger.list_jobs(session, request.args.get("cursor"), 50, state=state)
        about = _about(session, page.items)
    return render_template("jobs/list.html", page=page, states=ledger.STATES, state=state, **about)


@pages.get("/jobs/<job_id>")
@requires("edit")
def show_job(job_id: str) -> str | Response:
    with transaction() as session:
        job = ledger.get_job(session, job_id)
        about = _about(session, [job])
    if "open" in request.args and job.kind in ("train", "prune", "edit") and job.result:
        return redirect(f"/models/{job.model}/versions/{job.result['version']}")
    if "open" in request.args and job.kind == "validate" and job.result:
        return redirect(f"/models/{job.model}/versions/{job.result['version']}/proof#validation")
    own = _ranking(job) | _verdict(job) | _reading(job, about["datasets"])
    return render_template("jobs/page.html", job=job, **own, **about)


def _about(session: Session, jobs: Sequence[Job]) -> dict[str, Any]:
    """Template variables that give the names of the keys and datasets that these jobs used."""
    ids = (each for job in jobs for each in datasets_of(job).values())
    return {
        "names": names_of(session, (job.submitted_by for job in jobs)),
        "datasets": find_datasets(session, ids),
        "datasets_of": datasets_of,
        "describe_edit": describe_edit,
        "retry_obstacle": _retry_obstacle,
    }


def _retry_obstacle(job: Job, datasets: Container[str]) -> str | None:
    """Why Retry would be refused, to show in place of the button, or None if it would not be."""
    if job.state not in ("failed", "cancelled"):
        return None
    if any(each not in datasets for each in datasets_of(job).values()):
        return "It cannot be tried again without its dataset."
    if not may_move(alias_to_move(job.kind, job.request)):
        return "Trying again needs the admin role, or a key that may promote, since it promotes."
    return None
