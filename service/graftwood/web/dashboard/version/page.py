"""A version's page: its heading and tiles, above one of its tabs."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from flask import render_template, request
from markupsafe import Markup
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.log.store import logs
from graftwood.registry import datasets, evaluations
from graftwood.registry.keys import names_of
from graftwood.registry.records import Dataset, Event, Version
from graftwood.trees.conditions import conditions
from graftwood.trees.editing.edits import describe_edit
from graftwood.trees.evaluation.report import Report
from graftwood.trees.exports.formats import FORMATS, VERSION_FORMATS
from graftwood.trees.tree import Tree
from graftwood.web.access import requires
from graftwood.web.api.models import describe_advice
from graftwood.web.context import transaction
from graftwood.web.dashboard.guards import guards_for
from graftwood.web.dashboard.report import render_report
from graftwood.web.dashboard.version.viewer import find_version, outline_of, without_lost_test

MOST_LISTED = 100  # rows in a table of rules or of pruning decisions
UNSTEADY = 0.25  # a node is marked if refits change this share of its answers
EVALUATIONS_SHOWN, EVALUATIONS_OFFERED = 3, 20

Context = dict[str, Any]
"""A template's variables."""


@requires("edit")
def show_version(name: str, number: int, tab: str) -> str:
    version = find_version(name, number)
    tree, lost_test = outline_of(version, "pruned").tree, without_lost_test(version)
    with transaction() as session:
        best = evaluations.best_report(session, version)
        common = {
            "version": version,
            "tree": tree,
            "dataset": session.get(Dataset, version.dataset) if version.dataset else None,
            "url": f"/models/{version.model}/versions/{version.number}",
            "is_compact": version.options.get("growth", {}).get("algorithm") == "compact",
            "guards": guards_for(session, version.model),
            "author": names_of(session, [version.created_by]).get(version.created_by),
            "made_by_editing": _was_made_by_editing(session, version),
            "best": best,
            "without_lost_test": lost_test,
            "measured_on": best and best.dataset and session.get(Dataset, best.dataset),
        }
        logged = logs.entries_of(session, version.model, version.number)
        if TABS[tab].offers_datasets:
            common["datasets"] = datasets.list_datasets(session).items
    own = context(version, tree) if (context := TABS[tab].context) else {}
    return render_template(
        "version/page.html",
        tabs=TABS.values(),
        current=tab,
        logged=logged,
        section=Markup(render_template(f"version/tabs/{tab}.html", **common, **own)),
        is_edited="edits" in version.options,
        edits=[describe_edit(edit) for edit in version.options.get("edits", [])],
        advice=describe_advice(version)[:1],  # every piece of advice has the same remedy
        **common,
    )


@requires("edit")
def show_report(name: str, number: int) -> str:
    return render_report(find_version(name, number), as_page=True)


def _was_made_by_editing(session: Session, version: Version) -> bool:
    """Whether an edit made this version.

    Its options cannot tell, since a version that is pruned from an edited one has edits too.
    """
    query = select(Event.action).filter_by(model=version.model, version=version.number)
    making = query.where(Event.action.in_(("edited", "pruned"))).order_by(Event.id.desc())
    return session.scalar(making.limit(1)) == "edited"


# What each tab needs beyond the version itself.


def _tree(version: Version, _: Tree) -> Context:
    """The marks that a validation leaves on the nodes. Those that change most stand out."""
    with transaction() as session:
        validation = evaluations.validation_of(session, version)
    notes, marks = dict[int, str](), dict[int, str]()
    for each in validation["bootstrap"]["nodes"] if validation else ():
        shown = marks if each["changed"] >= UNSTEADY else notes
        shown[each["node"]] = f"{each['changed']:.0%} change in refits"
    return {"notes": notes, "marks": marks}


def _pruning(version: Version, _: Tree) -> Context:
    judged = outline_of(version, "grown").decisions.values()
    decisions = [decision for each in judged for decision in each]
    return {
        "actions": Counter(each["action"] for each in decisions if not each.get("for_budget")),
        "budget_cuts": sum(bool(each.get("for_budget")) for each in decisions),
        "decisions": heapq.nlargest(
            MOST_LISTED, decisions, key=lambda each: (each["action"] != "keep", each["cases"])
        ),
    }


def _rules(_: Version, tree: Tree) -> Context:
    leaves = np.flatnonzero(tree.is_leaf)
    heaviest = leaves[np.argsort(-tree.weight[leaves], kind="stable")[:MOST_LISTED]].tolist()
    return {
        "rules": [(leaf, conditions(tree, leaf)) for leaf in heaviest],
        "hand_made": {leaf for leaf in heaviest if tree.edited.intersection(tree.path(leaf))},
    }


def _use(*_: object) -> Context:
    return {"formats": FORMATS, "version_formats": VERSION_FORMATS}


def _accuracy(version: Version, _: Tree) -> Context:
    with transaction() as session:
        return {"measurements": _measurements(session, version, EVALUATIONS_SHOWN)}


def _proof(version: Version, _: Tree) -> Context:
    """It shows the report that is asked for, or else the first that is not one of 0.1.0's."""
    with transaction() as session:
        measured = _measurements(session, version, EVALUATIONS_OFFERED)
        validation = evaluations.validation_of(session, version)
    wanted = request.args.get("report")
    in_order = sorted(measured, key=lambda each: (each.key != wanted, "groups" not in each.report))
    return {
        "measurements": measured,
        "chosen": next(iter(in_order), None),
        "validation": validation,
    }


class Measurement(NamedTuple):
    """A report on a version, and its dataset if that is here.

    key: `test` or `cross_validation` for the version's own reports, or an evaluation's id.
    """

    key: str
    report: Report
    dataset: Dataset | None


def _measurements(session: Session, version: Version, most_evaluations: int) -> list[Measurement]:
    """A version's reports. The one whose figure heads the page comes first."""
    best = evaluations.best_report(session, version)
    later = evaluations.list_evaluations(
        session, version.model, version.number, limit=most_evaluations
    )
    found: list[tuple[str, Report, str | None]] = [
        (each.id, each.metrics, each.dataset or None) for each in later.items
    ]
    if test := version.metrics["test"]:
        found.append(("test", test, test["dataset"]))
    if folds := version.metrics["cross_validation"]:
        found.append(("cross_validation", folds, version.dataset))
    if best:
        first = best.report, best.dataset
        key = next((each[0] for each in found if each[1:] == first), best.source)
        found = [(key, *first), *(each for each in found if each[1:] != first)]
    return [
        Measurement(key, report, session.get(Dataset, on) if on else None)
        for key, report, on in found
    ]


@dataclass(frozen=True)
class Tab:
    """`name` ends the tab's address and names its template, in `templates/version/tabs`.

    step: the stage of the work that it belongs to. The first tab of each is the main one.
    context: what the template needs beyond the version itself, if anything.
    offers_datasets: whether it also needs the stored `datasets`, to choose among.
    compact_label: its label for a compact tree, if that differs.
    """

    step: str
    name: str
    label: str
    context: Callable[[Version, Tree], Context] | None = None
    offers_datasets: bool = False
    compact_label: str | None = None

    @property
    def path(self) -> str:
        return "" if self.name == "tree" else f"/{self.name}"


TABS = {
    tab.name: tab
    for tab in (
        Tab("Read", "tree", "Tree", _tree),
        Tab("Read", "rules", "Rules", _rules),
        Tab("Read", "importance", "Importance"),
        Tab("Read", "pruning", "Pruning", _pruning),
        Tab("Change", "steer", "Steer", offers_datasets=True),
        Tab("Change", "explore", "Prune again", compact_label="Other sizes"),
        Tab("Change", "codes", "Reason codes"),
        Tab("Prove", "proof", "Proof", _proof, offers_datasets=True),
        Tab("Prove", "accuracy", "Accuracy", _accuracy, offers_datasets=True),
        Tab("Serve", "use", "Use it", _use, offers_datasets=True),
        Tab("Serve", "traffic", "Traffic"),
    )
}
