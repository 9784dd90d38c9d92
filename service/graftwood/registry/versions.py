"""Numbered versions of a model, which never change."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import orjson
from sqlalchemy import select, update
from sqlalchemy.orm import Session, load_only

from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import history
from graftwood.registry.contents import Metrics, SeenRows, VersionOptions
from graftwood.registry.models import ensure_model, get_model, lock_model
from graftwood.registry.names import new_id
from graftwood.registry.paging import PAGE_SIZE, Page, page
from graftwood.registry.records import Model, Version, VersionPart
from graftwood.registry.revision import raise_revision
from graftwood.trees.decision import decide, parse_decision
from graftwood.trees.document.read import from_document
from graftwood.trees.document.write import to_document
from graftwood.trees.tree import Tree

# The two tree documents, the pruning record, the features and classes, and the rows grown on.
Part = Literal["grown", "pruned", "pruning", "signature", "rows"]
MAX_NUMBER = 2**31 - 1


@dataclass(frozen=True)
class Draft:
    """A version before it has a number. Parts are packed here, outside any transaction."""

    dataset: str | None
    options: VersionOptions
    metrics: Metrics
    warnings: list[str]
    parts: Mapping[Part, bytes]
    parent: int | None = None


def pack(document: object) -> bytes:
    return zlib.compress(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY), level=1)


def pack_signature(tree_document: Mapping[str, Any]) -> bytes:
    return pack({key: tree_document[key] for key in ("target", "classes", "features")})


def add_version(
    session: Session,
    model: str,
    draft: Draft,
    *,
    job: str | None = None,
    created_by: str | None = None,
    action: str = "trained",
    note: str | None = None,
) -> Version:
    ensure_model(session, model)
    # The update also locks the model, so that racing jobs take their numbers in turn.
    count = update(Model).where(Model.name == model).values(last_number=Model.last_number + 1)
    version = Version(
        id=new_id("ver"),
        model=model,
        number=session.scalars(count.returning(Model.last_number)).one(),
        parent=draft.parent,
        dataset=draft.dataset,
        job=job,
        options=draft.options,
        metrics=draft.metrics,
        warnings=draft.warnings,
        created_by=created_by,
        note=note or "",
    )
    session.add(version)
    session.flush()
    session.add_all(
        VersionPart(version_id=version.id, name=name, content=content)
        for name, content in draft.parts.items()
    )
    session.flush()
    facts = {"version": version.number, "previous": draft.parent}
    history.record(session, action, created_by, model=model, subject=None, text=note, **facts)
    raise_revision(session)
    return version


def set_note(
    session: Session,
    model: str,
    number: int,
    note: str,
    by: str | None,
    expected: str | None = None,
) -> Version:
    """Replace a version's note, unless it is no longer the `expected` one. History keeps each."""
    lock_model(session, model)
    version = get_version(session, model, number)
    if expected is not None and version.note not in (expected, note):
        now = f"It now reads: “{version.note}”" if version.note else "It is now empty."
        detail = f"Someone has changed the note on version {number}, so yours was not saved. {now}"
        raise ConflictError("note_changed", detail)
    version.note = note
    history.record(session, "noted", by, model=model, version=number, text=note)
    return version


def get_version(session: Session, model: str, number: int) -> Version:
    get_model(session, model)
    query = select(Version).where(Version.model == model, Version.number == number)
    version = session.scalar(query) if 0 < number <= MAX_NUMBER else None
    if version is None:
        raise NotFoundError("version_not_found", f"The model {model!r} has no version {number}.")
    return version


def list_versions(
    session: Session, model: str, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Version]:
    """A page of a model's versions, newest first."""
    get_model(session, model)
    query = select(Version).where(Version.model == model)
    return page(session, query, Version.number, cursor, limit)


def every_version(session: Session, model: str) -> list[Version]:
    """All of a model's versions, newest first, with only their numbers and options read."""
    get_model(session, model)
    query = select(Version).filter_by(model=model).order_by(Version.number.desc())
    return list(session.scalars(query.options(load_only(Version.number, Version.options))))


def read_json(session: Session, version_id: str, part: Part) -> bytes:
    """A part as JSON text, ready to send."""
    text = _unpack(session, version_id, part)
    if part == "grown" and session.scalar(select(Version.parent).filter_by(id=version_id)):
        # A prune job stores its parent's grown tree as it is, but may have another decision.
        return _with_decision(text, read_document(session, version_id, "pruned").get("decision"))
    return text


def _unpack(session: Session, version_id: str, part: Part) -> bytes:
    query = select(VersionPart.content).filter_by(version_id=version_id, name=part)
    content = session.scalar(query)
    if content is None:
        raise _gone()
    return zlib.decompress(content)


def _with_decision(tree_json: bytes, wanted: object) -> bytes:
    """A tree document with this decision, and each node's class as that has it, if not its own."""
    document = orjson.loads(tree_json)
    if document.get("decision") == wanted:
        return tree_json
    tree = from_document(document)
    decision = parse_decision(wanted, tree.classes)
    label = np.where(tree.has_own_class, tree.label, decide(tree.probabilities, decision))
    tree = replace(tree, decision=decision, label=label)
    return orjson.dumps(to_document(tree))


def model_of(session: Session, version_id: str) -> str:
    if model := session.scalar(select(Version.model).filter_by(id=version_id)):
        return model
    raise _gone()


def _gone() -> NotFoundError:
    return NotFoundError("version_not_found", "That version no longer exists.")


def read_document(session: Session, version_id: str, part: Part) -> dict[str, Any]:
    document: dict[str, Any] = orjson.loads(read_json(session, version_id, part))
    return document


def read_seen_rows(session: Session, version_id: str) -> SeenRows:
    rows: SeenRows = orjson.loads(read_json(session, version_id, "rows"))
    return rows


def read_tree(session: Session, version_id: str, stage: Part = "pruned") -> Tree:
    return from_document(read_document(session, version_id, stage))
