"""A version's heading and tiles, above one of its tabs."""

from typing import Any

from flask import render_template
from markupsafe import Markup
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry import evaluations
from graftwood.registry.keys import names_of
from graftwood.registry.records import Dataset, Event, Version
from graftwood.trees.captions import decision_caption
from graftwood.trees.editing.edits import describe_edit
from graftwood.web.access import requires
from graftwood.web.api.models import describe_advice
from graftwood.web.context import transaction
from graftwood.web.dashboard.guards import guards_for
from graftwood.web.dashboard.version.subject import VersionPage, find_subject
from graftwood.web.dashboard.version.tabs.table import TABS, Tab


@requires("edit")
def show_version(name: str, number: int, tab: str) -> str:
    subject = find_subject(name, number)
    version = subject.version
    with transaction() as session:
        best = evaluations.best_report(session, version)
        common = {
            "version": version,
            "tree": subject.tree,
            "dataset": subject.dataset,
            "url": subject.url,
            "is_compact": subject.is_compact,
            "guards": guards_for(session, version.model),
            "author": names_of(session, [version.created_by]).get(version.created_by),
            "made_by_editing": _was_made_by_editing(session, version),
            "best": best,
            "measured_on": best and best.dataset and session.get(Dataset, best.dataset),
        }
    return render_template(
        "version/page.html",
        tabs=TABS.values(),
        current=tab,
        section=_section(TABS[tab], subject, common),
        is_edited="edits" in version.options,
        edits=[describe_edit(edit) for edit in version.options.get("edits", [])],
        decision=decision_caption(subject.tree),
        advice=describe_advice(version)[:1],  # every piece of advice has the same remedy
        **common,
    )


def _was_made_by_editing(session: Session, version: Version) -> bool:
    """Whether an edit made this version.

    Its options cannot tell, since a version that is pruned from an edited one has edits too.
    """
    query = select(Event.action).filter_by(model=version.model, version=version.number)
    making = query.where(Event.action.in_(("edited", "pruned"))).order_by(Event.id.desc())
    return session.scalar(making.limit(1)) == "edited"


def _section(tab: Tab, subject: VersionPage, common: dict[str, Any]) -> Markup:
    own = tab.context(subject) if tab.context else {}
    return Markup(render_template(f"version/tabs/{tab.name}.html", **common, **own))
