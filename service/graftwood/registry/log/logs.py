"""A model's log as a whole: finding it, locking it, and the classes of the versions in it."""

from collections.abc import Iterable

from sqlalchemy import ScalarSelect, literal, select, update
from sqlalchemy.orm import Session

from graftwood.registry.models import get_model
from graftwood.registry.records import Version
from graftwood.registry.records.log import Log, LogVersion
from graftwood.registry.versions import read_document

Classes = dict[int, tuple[str, ...]]
"""By version number."""


def find_log(session: Session, model: str) -> int | None:
    """The key of a model's log, or None if it was never turned on. The model must exist."""
    get_model(session, model)
    return session.scalar(select(Log.key).filter_by(model=model))


def lock_log(session: Session, model: str) -> int | None:
    """Lock a model's log until commit, and return its key if it has one.

    Whatever changes entries, outcomes or tallies does this first, which keeps them in step. To
    avoid deadlock, lock a model before its log, and several logs in the order of their names.
    """
    locked = update(Log).filter_by(model=model).values(last_number=Log.last_number)
    return session.scalar(locked.returning(Log.key))


def unplanned(log: int) -> ScalarSelect[int]:
    """A log's key, hidden from PostgreSQL's planner.

    It takes a log that is newer than its statistics to be empty, and would then scan it whole
    rather than look up ids.
    """
    return select(literal(log)).scalar_subquery()


def read_classes(session: Session, log: int) -> Classes:
    kept = select(LogVersion.version, LogVersion.classes).filter_by(log=log)
    return {version: tuple(classes) for version, classes in session.execute(kept)}


def keep_classes(session: Session, log: int, model: str, versions: Iterable[int]) -> Classes:
    """Copy these versions' classes into the locked log, so that entries outlive their version.

    Returns all that the log has. A version of a deleted model of the same name is not among them.
    """
    classes = read_classes(session, log)
    for number in set(versions) - classes.keys():
        if version_id := session.scalar(select(Version.id).filter_by(model=model, number=number)):
            names = read_document(session, version_id, "signature")["classes"]
            session.add(LogVersion(log=log, version=number, classes=names))
            session.flush()
            classes[number] = tuple(names)
    return classes
