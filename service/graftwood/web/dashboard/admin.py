"""Keys, and the history of who did what."""

from flask import Blueprint, render_template, request

from graftwood.registry import history, keys
from graftwood.web.access import caller, requires
from graftwood.web.context import service, transaction

pages = Blueprint("admin", __name__)


@pages.get("/keys")
@requires("admin")
def list_keys() -> str:
    with transaction() as session:
        page = keys.list_keys(session, request.args.get("cursor"))
        admins = keys.admin_key_ids(session)
    settings = service().backend.settings
    has_admin_people = settings.oidc_issuer and "admin" in settings.oidc_roles.values()
    is_last = len(admins) == 1 and not (settings.admin_key or has_admin_people)
    return render_template("admin/keys.html", page=page, last_admin=admins[0] if is_last else None)


@pages.get("/history")
@requires("edit")
def list_events() -> str:
    model, cursor = request.args.get("model"), request.args.get("cursor")
    with transaction() as session:
        page = history.list_events(
            session, cursor, model=model, with_keys=caller().has_role("admin")
        )
        names = keys.names_of(session, (event.actor for event in page.items))
    return render_template("admin/history.html", page=page, names=names, model=model)
