"""How far each stream of a spool has been shipped, and the gaps where entries never arrived."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, TypedDict, cast

from sqlalchemy import Select, delete, func, select, update
from sqlalchemy.orm import Session

from graftwood.declaration import Option
from graftwood.log.store import logs
from graftwood.log.store.logs import KEPT_SINCE
from graftwood.registry.names import new_id
from graftwood.registry.records import LogGap, Model, Now, SpoolStream
from graftwood.registry.sql.database import insert

SILENT_SECONDS = 30
"""An open stream that nobody has reported on for this long may have been lost with its disk."""
MOST_GAPS = 100

Cause = Literal["silent", "missing", "damaged", "power_cut", "unknown_version", "refused"]
DETAILS: dict[Cause, str] = {
    "silent": "A server fell silent, and its spool may hold entries. "
    "They arrive, and this gap closes, when a server runs on that spool again.",
    "missing": "Part of a spool was deleted before it was shipped, "
    "or the database was restored to an earlier time.",
    "damaged": "Part of a spool failed its checksum.",
    "power_cut": "A server's machine went down, perhaps before its last entries were on the disk.",
    "unknown_version": "Entries were answered by a version that this database does not hold.",
    "refused": "The database refused to store some entries.",
}


class Gap(TypedDict):
    """A period in which log entries were lost, or may have been."""

    since: datetime
    until: Annotated[datetime | None, Option("Null while it is open.")]
    cause: Cause
    entries: Annotated[int | None, Option("How many were lost, if known.")]
    detail: str


class LogJson(logs.LogState):
    model: str
    gaps: Annotated[list[Gap], Option("When entries were lost, or may have been.")]


class Loss(NamedTuple):
    """A gap to record. `since` and `until` are seconds since 1970."""

    cause: Cause
    since: float
    until: float
    entries: int | None = None


class SpoolFigures(NamedTuple):
    waiting_bytes: int
    refusing: int  # server processes
    gaps: int


def has_models(session: Session) -> bool:
    """Whether there is a model, or ever was one."""
    return session.scalar(select(Model.name).limit(1)) is not None


def logged_models(session: Session) -> list[str]:
    logged = select(Model.name).where(Model.log_id_column.is_not(None), Model.deleted_at.is_(None))
    return sorted(session.scalars(logged))


def report(
    session: Session,
    name: str,
    started: float,
    written: int,
    *,
    is_open: bool = True,
    is_refusing: bool = False,
) -> SpoolStream:
    """Record a heartbeat for a stream, and return its row, which says how far it is shipped."""
    known = {"is_open": is_open, "is_refusing": is_refusing, "seen_at": Now()}
    new = insert(session, SpoolStream).values(
        name=name, shipped=0, written=0, models=[], complete_at=_instant(started), **known
    )
    locked = new.on_conflict_do_update(index_elements=["name"], set_=known)
    stream = session.scalars(locked.returning(SpoolStream)).one()
    stream.written = max(stream.written, written)
    earlier = stream.models if stream.shipped < stream.written else []
    stream.models = sorted({*earlier, *logged_models(session)})
    return stream


def advance(session: Session, name: str, old: int, new: int, complete_at: float) -> bool:
    """Move a stream's position, in the transaction that stores what lies between.

    False if it is no longer at `old`, and then nothing may be stored. This is what keeps an entry
    from being stored twice.
    """
    moved = update(SpoolStream).filter_by(name=name, shipped=old)
    moved = moved.values(shipped=new, complete_at=_instant(complete_at), seen_at=Now())
    return session.scalar(moved.returning(SpoolStream.name)) is not None


def close_stream(session: Session, name: str) -> float:
    """Say that no spool holds more of a stream. Returns the time up to which it is complete."""
    closed = update(SpoolStream).filter_by(name=name).values(is_open=False)
    return session.scalars(closed.returning(SpoolStream.complete_at)).one().timestamp()


def is_closed(session: Session, name: str, end: int) -> bool:
    """Whether a stream was closed with all before `end` shipped."""
    stream = session.get(SpoolStream, name)
    return stream is not None and not stream.is_open and stream.shipped >= end


def record_gap(session: Session, models: Iterable[str], loss: Loss) -> None:
    since, until = _instant(min(loss.since, loss.until)), _instant(max(loss.since, loss.until))
    facts = {"cause": loss.cause, "since": since, "until": until, "entries": loss.entries}
    session.add_all(
        LogGap(id=new_id("gap"), model=model, created_at=Now(), **facts) for model in models
    )


def read_gaps(session: Session, model: str) -> list[Gap]:
    """The latest gaps in a model's log, newest first. They expire as its entries do."""
    recorded = _current_gaps().where(LogGap.model == model).order_by(LogGap.since.desc())
    gaps = [
        _gap(gap.since, gap.until, cast("Cause", gap.cause), gap.entries)
        for gap in session.scalars(recorded.limit(MOST_GAPS))
    ]
    gaps += [_gap(since, None, "silent", None) for name, since in _silent(session) if name == model]
    return sorted(gaps, key=lambda gap: gap["since"], reverse=True)[:MOST_GAPS]


def describe_log(session: Session, model: str) -> LogJson:
    return {"model": model, **logs.state(session, model), "gaps": read_gaps(session, model)}


def forget_gaps(session: Session) -> None:
    current = _current_gaps().with_only_columns(LogGap.id)
    session.execute(delete(LogGap).where(LogGap.id.not_in(current)))


def read_figures(session: Session) -> SpoolFigures:
    """The spools of all running servers, as each last reported."""
    recent = select(SpoolStream).where(SpoolStream.seen_at >= Now() - SILENT_SECONDS)
    streams = session.scalars(recent).all()
    recorded = session.scalars(select(func.count()).select_from(_current_gaps().subquery())).one()
    return SpoolFigures(
        waiting_bytes=sum(max(0, stream.written - stream.shipped) for stream in streams),
        refusing=sum(stream.is_refusing for stream in streams),
        gaps=recorded + len(_silent(session)),
    )


def _current_gaps() -> Select[LogGap]:
    """The gaps that have not expired, and are not those of an earlier model of the same name."""
    return (
        select(LogGap)
        .join(Model, Model.name == LogGap.model)
        .where(Model.deleted_at.is_(None), LogGap.created_at >= Model.created_at)
        .where(LogGap.until > KEPT_SINCE)
    )


def _silent(session: Session) -> list[tuple[str, datetime]]:
    """Each model that a silent stream may hold entries of, with the time that they start from."""
    silent = (
        select(Model.name, SpoolStream.models, SpoolStream.complete_at)
        .join(SpoolStream, SpoolStream.seen_at >= Model.created_at)
        .where(Model.deleted_at.is_(None), SpoolStream.is_open)
        .where(SpoolStream.seen_at < Now() - SILENT_SECONDS)
        .where(SpoolStream.seen_at > KEPT_SINCE)
    )
    return [(name, since) for name, models, since in session.execute(silent) if name in models]


def _gap(since: datetime, until: datetime | None, cause: Cause, entries: int | None) -> Gap:
    return Gap(since=since, until=until, cause=cause, entries=entries, detail=DETAILS[cause])


def _instant(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
