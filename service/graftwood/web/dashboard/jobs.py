"""Jobs as they run, and what a comparison found."""

from flask import Blueprint, redirect, render_template, request
from werkzeug import Response

from graftwood.jobs import ledger
from graftwood.registry.keys import names_of
from graftwood.web.access import requires
from graftwood.web.context import transaction
from graftwood.web.dashboard.comparison import score_by_size

pages = Blueprint("jobs", __name__)


@pages.get("/jobs")
@requires("edit")
def list_jobs() -> str:
    state = request.args.get("state")
    with transaction() as session:
        page = ledger.list_jobs(session, request.args.get("cursor"), 50, state=state)
        names = names_of(session, (job.submitted_by for job in page.items))
    return render_template("jobs.html", page=page, names=names, states=ledger.STATES, state=state)


@pages.get("/jobs/<job_id>")
@requires("edit")
def show_job(job_id: str) -> str | Response:
    with transaction() as session:
        job = ledger.get_job(session, job_id)
        names = names_of(session, [job.submitted_by])
    if "open" in request.args and job.kind in ("train", "prune") and job.result:
        return redirect(f"/models/{job.model}/versions/{job.result['version']}")
    return render_template("job.html", job=job, names=names, plot=score_by_size(job.result or {}))
