"""Models, their versions and aliases, and two versions side by side."""

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from graftwood.registry import aliases, datasets, history, models, versions
from graftwood.registry.keys import names_of
from graftwood.versions.differences import compare_versions
from graftwood.web.access import caller, requires
from graftwood.web.api.arguments import load
from graftwood.web.api.schemas.models import DiffQuerySchema
from graftwood.web.context import service, transaction

pages = Blueprint("models", __name__)


@pages.get("/")
@pages.get("/models")
@requires("predict")
def list_models() -> str | Response:
    if not caller().has_role("edit"):
        return redirect(url_for("dashboard.version.try_alone"))
    with transaction() as session:
        page = models.list_models(session, request.args.get("cursor"), 50)
        named = aliases.aliases_of(session, [model.name for model in page.items])
        shown = {
            name: versions.get_version(session, name, at.get("production", at["latest"]))
            for name, at in named.items()
            if at
        }
    return render_template("models.html", page=page, aliases=named, shown=shown)


@pages.get("/models/<name>")
@requires("edit")
def show_model(name: str) -> str:
    with transaction() as session:
        page = versions.list_versions(session, name, request.args.get("cursor"), 50)
        events = history.list_events(session, limit=8, model=name).items
        rows = aliases.list_aliases(session, name)
        return render_template(
            "model.html",
            name=name,
            page=page,
            aliases=aliases.aliases_of(session, [name])[name],
            way_back={row.name: aliases.way_back(session, row) for row in rows},
            events=events,
            names=names_of(session, (event.actor for event in events)),
        )


@pages.get("/models/<name>/diff")
@requires("edit")
def show_diff(name: str) -> str:
    query = load(DiffQuerySchema(), {k: v for k, v in request.args.items() if v}, "query")
    numbers = query.pop("old"), query.pop("new")
    diff = compare_versions(service().backend, name, numbers, **query)
    with transaction() as session:
        stored = datasets.list_datasets(session).items
        sides = [versions.get_version(session, name, number) for number in numbers]
    return render_template("diff.html", name=name, diff=diff, datasets=stored, sides=sides)
