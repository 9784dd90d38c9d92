"""Where a version came from and who approved it.

Datasets and keys are given by name rather than id, so that it makes sense on another server.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, cast

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from graftwood.registry import versions
from graftwood.registry.contents import AuditEvent, Datasets, NamedDataset, Provenance, Step
from graftwood.registry.evaluations import list_evaluations
from graftwood.registry.history import ALIAS_ACTIONS, AUTOMATIC
from graftwood.registry.keys import names_of
from graftwood.registry.records import Dataset, Evaluation, Event, Version
from graftwood.trees.editing.edits import Edit, describe_edit
from graftwood.trees.tree import Tree

MOST_EVALUATIONS = 1000


def origin_of(version: Version) -> Provenance | None:
    """Where a version's figures were measured, if it came in a bundle."""
    return version.metrics.get("origin")


def provenance_of(session: Session, version: Version, *trees: Tree) -> Provenance:
    """A version's history on this server, after any that came with an imported bundle.

    Its edits quote category values only for the features that `trees` test.
    """
    family = versions.with_ancestors(session, version)[::-1]  # the oldest first
    brought, origin = origin_of(family[0]), origin_of(version)
    lineage = [_step(session, each, trees) for each in family]
    return {
        "model": origin["model"] if origin else version.model,
        "version": origin["version"] if origin else version.number,
        "datasets": origin["datasets"] if origin else _datasets(session, version),
        "excluded": origin["excluded"] if origin else _excluded(session, version),
        "lineage": [*(brought["lineage"] if brought else []), *lineage],
        "history": [*(origin["history"] if origin else []), *_history(session, version)],
    }


def without_untested_groups(edits: list[Edit], trees: Sequence[Tree]) -> list[Edit]:
    """The edits, less any groups of category values of features that these trees do not test.

    An edit that was later undone may name such values, which must not leave with an export.
    """
    shown = {value for tree in trees for each in tree.tested_features for value in each.values}
    given = cast(list[dict[str, Any]], edits)  # only some kinds have `groups`
    kept = [
        edit if all(map(shown.issuperset, edit.get("groups") or ())) else edit | {"groups": None}
        for edit in given
    ]
    return cast(list[Edit], kept)


def name_dataset(session: Session, dataset_id: str | None) -> NamedDataset | None:
    if not dataset_id:
        return None
    found = session.get(Dataset, dataset_id)
    return {"name": found.name, "rows": found.rows} if found else {"name": None, "rows": None}


def evaluations_of(session: Session, version: Version) -> list[Evaluation]:
    """The newest first, up to `MOST_EVALUATIONS`."""
    found = list_evaluations(session, version.model, version.number, limit=MOST_EVALUATIONS)
    return list(found.items)


def evaluated_on(session: Session, evaluation: Evaluation) -> NamedDataset | None:
    """An evaluation's dataset. One from a bundle has no id, and keeps the name in its report."""
    if evaluation.dataset:
        return name_dataset(session, evaluation.dataset)
    origin = cast(dict[str, Any], evaluation.metrics)["origin"]
    return cast(NamedDataset | None, origin["dataset"])


def _datasets(session: Session, version: Version) -> Datasets:
    return {
        "training": name_dataset(session, version.dataset),
        "test": name_dataset(session, version.options.get("test_dataset")),
        "pruning": name_dataset(session, version.options.get("pruning_dataset")),
    }


def _excluded(session: Session, version: Version) -> list[str]:
    """The columns that were ignored on request, and the dataset's others that are no feature."""
    options = version.options
    dataset = session.get(Dataset, version.dataset) if version.dataset else None
    features = versions.read_document(session, version.id, "signature")["features"]
    used = {
        options["target"],
        options["weight"],
        options.get("exposure"),
        *(feature["name"] for feature in features),
    }
    others = (
        [each["name"] for each in dataset.columns if each["name"] not in used] if dataset else []
    )
    return list(dict.fromkeys([*options.get("ignore", []), *others]))


def _step(session: Session, version: Version, trees: Sequence[Tree]) -> Step:
    event = session.scalar(
        select(Event).filter_by(model=version.model, version=version.number).order_by(Event.id)
    )
    what = (event.action if event else "made").capitalize()
    if version.parent is not None:
        is_gone = versions.parent_of(session, version) is None
        what += f" from version {version.parent}{', since deleted' if is_gone else ''}"
    if dataset := name_dataset(session, version.dataset):
        what += f", on {dataset['name'] or 'a dataset that has been deleted'}"
    # A pruned or imported version keeps the edits in its options, but an earlier step made them.
    is_edit = event is not None and event.action == "edited"
    edits = version.options.get("edits", []) if is_edit else []
    reason = (event.text if event else None) or (version.note if edits else "")
    made = _audit_event(session, version, version.created_at, version.created_by, what, reason)
    return {**made, "edits": list(map(describe_edit, without_untested_groups(edits, trees)))}


def _history(session: Session, version: Version) -> list[AuditEvent]:
    """A version's notes, changes to its answers, and moves of an alias or canary to or from it."""
    events = session.scalars(
        select(Event)
        .where(
            Event.model == version.model,
            Event.action.in_([*ALIAS_ACTIONS, "noted", "answers_changed"]),
        )
        .where(or_(Event.version == version.number, Event.previous == version.number))
        .order_by(Event.id)
    )
    return [
        _audit_event(session, version, e.created_at, e.actor, _sentence(e), e.text) for e in events
    ]


def _sentence(event: Event) -> str:
    match event.action:
        case "promoted" if event.actor == AUTOMATIC:
            return f"Became {event.subject} as the model's first version, with no one's approval"
        case "promoted":
            before = f", in place of version {event.previous}" if event.previous else ""
            return f"Promoted version {event.version} to {event.subject}{before}"
        case "rolled_back":
            return f"Rolled {event.subject} back from version {event.previous} to {event.version}"
        case "canary_set" if event.version == event.previous:
            return f"Changed the share of version {event.version}, the canary of {event.subject}"
        case "canary_set":
            before = f", in place of version {event.previous}" if event.previous else ""
            return f"Made version {event.version} the canary of {event.subject}{before}"
        case "canary_ended":
            return f"Ended the canary of {event.subject}, version {event.previous}"
        case "alias_removed":
            return f"Removed the alias {event.subject}"
        case "answers_changed":
            return "An upgrade changed its answers"
    return "Cleared the note" if event.text == "" else "Wrote a note"


def _audit_event(
    session: Session, version: Version, at: datetime, key: str | None, what: str, text: str | None
) -> AuditEvent:
    return {
        "model": version.model,
        "version": version.number,
        "at": f"{at:%Y-%m-%d %H:%M} UTC",
        "by": names_of(session, [key]).get(key, "an unknown key"),
        "what": what,
        "text": text or "",
        "elsewhere": False,
    }
