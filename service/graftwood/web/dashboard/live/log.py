"""A model's log: its switch, its gaps, and the answers that it gave for one id."""

from flask import Blueprint, render_template, request

from graftwood.log.live.grading import grader_of
from graftwood.log.live.lookup import look_up
from graftwood.log.store import logs, shipping
from graftwood.registry.sql.queries import Page
from graftwood.registry.versions import every_version
from graftwood.web.access import caller, requires
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.version.viewer import find_version, outline_of

pages = Blueprint("log", __name__)
ENTRIES_A_PAGE = 20


@pages.get("/models/<name>/log")
@requires("edit")
def show_log(name: str) -> str:
    wanted, cursor = request.args.get("id", "").strip(), request.args.get("cursor")
    service().shipper.catch_up()
    with transaction() as session:
        log, gaps = logs.state(session, name), shipping.read_gaps(session, name)
        grader = grader_of(session, name)
        targets = {each.number: each.options["target"] for each in every_version(session, name)}
    page = look_up(
        service().backend,
        name,
        wanted or None,
        cursor,
        ENTRIES_A_PAGE,
        explain=bool(wanted),
        by=caller().id,
    )
    explained = {entry.version for entry, again in page.items if again}
    trees = {number: outline_of(find_version(name, number), "pruned").tree for number in explained}
    return render_template(
        "live/log.html",
        name=name,
        log=log,
        gaps=gaps,
        targets=targets,
        wanted=wanted,
        grader=grader,
        page=Page([each.as_json() for each in page.items], page.next),
        is_later_page=bool(cursor),
        trees=trees,
    )
