"""Storing and reading a model's numbered versions, and their compressed trees.

Nothing in a version changes but its note.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson
from sqlalchemy import select, update
from sqlalchemy.orm import Session, load_only

from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import history
from graftwood.registry.contents import Metrics, SeenRows, VersionOptions
from graftwood.registry.models import bump_revision, ensure_model, get_model, lock_model
from graftwood.registry.names import new_id
from graftwood.registry.records import Alias, Model, Version, VersionPart
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.trees.document.format import (
    from_document,
    read_head,
    read_pieces,
    signature_of,
    to_document,
    write_pieces,
)
from graftwood.trees.options.request import CLASSIFICATION
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown

# The two tree documents, the pruning record, the features and classes, and the rows grown on.
# Only the validation is added later, and may be absent or replaced.
# A guided version has `sizes`, the nodes of its best tree of each size.
Part = Literal["grown", "pruned", "pruning", "signature", "rows", "sizes", "validation"]
MAX_NUMBER = 2**31 - 1
PIECE_BYTES = 2**16


@dataclass(frozen=True)
class Draft:
    """A version ready to be stored, with its parts already compressed outside any transaction."""

    dataset: str | None
    options: VersionOptions
    metrics: Metrics
    warnings: list[str]
    parts: Mapping[Part, bytes]
    parent: int | None = None


def pack(document: object) -> bytes:
    return zlib.compress(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY), level=1)


def pack_parts(
    grown: Tree | bytes, pruned: Tree, pruning: Mapping[str, Any], rows: SeenRows
) -> dict[Part, bytes]:
    """Compress a version's parts. `grown` may be another version's part, already compressed."""
    packed = _pack_tree(pruned)
    if isinstance(grown, Tree):
        grown = packed if grown is pruned else _pack_tree(grown)
    return {
        "grown": grown,
        "pruned": packed,
        "pruning": pack(pruning),
        "signature": pack(signature_of(pruned)),
        "rows": pack(rows),
    }


def pack_sizes(trees: Sequence[Tree]) -> bytes:
    return pack([to_document(tree)["nodes"] for tree in trees])


def read_sizes(session: Session, version_id: str, grown: Tree) -> list[Tree]:
    """A guided version's tree of each size, with the features and the target of its `grown` one."""
    head, sizes = to_document(grown), orjson.loads(read_json(session, version_id, "sizes"))
    trees = (from_document(head | {"nodes": nodes}) for nodes in sizes)
    return [replace(tree, features=grown.features, target=grown.target) for tree in trees]


def _pack_tree(tree: Tree) -> bytes:
    packer = zlib.compressobj(level=1)
    return b"".join([*map(packer.compress, write_pieces(tree)), packer.flush()])


def check_target(session: Session, model: str, options: Mapping[str, Any]) -> list[str]:
    """Refuse a version whose kind of target is not the model's, and warn of another column.

    Callers, aliases and the log all rely on a model's answers having one form.
    """
    if (latest := latest_version(session, model)) is None:
        return []
    own, task = (each.get("task", CLASSIFICATION) for each in (latest.options, options))
    if task != own:
        raise ConflictError(
            "task_differs",
            f"The model {model!r} has the task {own}, and this version would have {task}. "
            "A model's versions share one kind of target, so give this one another model's name.",
        )
    if options.get("target") == latest.options.get("target"):
        return []
    return [
        f"This version predicts {shown(options['target'])}, but version {latest.number} predicts "
        f"{shown(latest.options['target'])}. If these are different things, use another model."
    ]


def latest_version(session: Session, model: str) -> Version | None:
    newest_first = select(Version).where(Version.model == model).order_by(Version.number.desc())
    return session.scalar(newest_first.limit(1))


def protected_columns(session: Session, model: str) -> dict[str, Version]:
    """The columns that the model's aliases protect, `latest` included, each with such a version."""
    aliased = select(Version).join(Alias).where(Alias.model == model).order_by(Version.number)
    in_use = filter(None, [*session.scalars(aliased), latest_version(session, model)])
    return {name: each for each in in_use for name in each.options.get("protected") or ()}


def _protection_warnings(session: Session, model: str, metrics: Metrics) -> list[str]:
    """An import, a child of an old version or an explicit request can test a protected column."""
    return [
        f"This tree tests {shown(name)}, which version {version.number} protects."
        for name, version in protected_columns(session, model).items()
        if any(each["feature"].casefold() == name.casefold() for each in metrics["importance"])
    ]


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
    number = session.scalars(count.returning(Model.last_number)).one()
    cautions = check_target(session, model, draft.options) if draft.parent is None else []
    cautions += _protection_warnings(session, model, draft.metrics)
    version = Version(
        id=new_id("ver"),
        model=model,
        number=number,
        parent=draft.parent,
        dataset=draft.dataset,
        job=job,
        options=draft.options,
        metrics=draft.metrics,
        warnings=[*draft.warnings, *cautions],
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
    bump_revision(session)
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


def parent_of(session: Session, version: Version) -> Version | None:
    """The version that this one was pruned or edited from, if that is still stored."""
    if version.parent is None:
        return None
    return session.scalar(select(Version).filter_by(model=version.model, number=version.parent))


def with_ancestors(session: Session, version: Version) -> list[Version]:
    """The version, then its parent and so on, as far back as they are still stored."""
    line = [version]
    while parent := parent_of(session, line[-1]):
        line.append(parent)
    return line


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
    packed = read_packed(session, version_id, part)
    if part == "grown" and _has_parent(session, version_id):
        wanted = _decision(read_packed(session, version_id, "pruned"))
        if wanted != _decision(packed):
            return b"".join(write_pieces(unpack_tree(packed).deciding_by(wanted)))
    return zlib.decompress(packed)


def read_packed(session: Session, version_id: str, part: Part) -> bytes:
    query = select(VersionPart.content).filter_by(version_id=version_id, name=part)
    content = session.scalar(query)
    if content is None:
        raise _gone()
    return content


def unpack_tree(packed: bytes) -> Tree:
    return read_pieces(_pieces(packed))


def _pieces(packed: bytes) -> Iterator[bytes]:
    """A part's text, in pieces that each take about a millisecond to parse."""
    unpacker = zlib.decompressobj()
    for start in range(0, len(packed), PIECE_BYTES):
        waiting = packed[start : start + PIECE_BYTES]
        while waiting:
            yield unpacker.decompress(waiting, PIECE_BYTES)
            waiting = unpacker.unconsumed_tail
    yield unpacker.flush()
    if not unpacker.eof:
        raise zlib.error("A version's stored part is cut short.")


def _decision(packed: bytes) -> object:
    return read_head(_pieces(packed)).get("decision")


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
    tree = unpack_tree(read_packed(session, version_id, stage))
    if stage == "grown" and _has_parent(session, version_id):
        return tree.deciding_by(_decision(read_packed(session, version_id, "pruned")))
    return tree


def _has_parent(session: Session, version_id: str) -> bool:
    """If so, its grown tree may be its parent's as it was, under another decision rule."""
    return bool(session.scalar(select(Version.parent).filter_by(id=version_id)))
