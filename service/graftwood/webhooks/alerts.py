"""Firing, clearing and listing alerts. If several processes find one, only the first fires it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from graftwood.registry.names import check_name, new_id
from graftwood.registry.reach import within_reach
from graftwood.registry.records import Alert
from graftwood.registry.sql.database import insert
from graftwood.webhooks.deliveries import announce
from graftwood.webhooks.events import AlertData

KINDS = ("drift", "fallbacks", "accuracy")


@dataclass(frozen=True)
class Finding:
    """What a check found wrong: a share (`value`) of some `rows` that is far from `expected`."""

    detail: str
    value: float
    expected: float
    rows: int


def fire(session: Session, model: str, version: int, kind: str, finding: Finding) -> Alert | None:
    """Fire an alert and return it. If it is firing already, do nothing."""
    key = {"model": model, "version": version, "kind": kind}
    new = insert(session, Alert).values(id=new_id("alert"), **key, **asdict(finding))
    alert = session.scalar(new.on_conflict_do_nothing().returning(Alert))
    if alert is not None:
        announce(session, "alert.fired", _data(alert))
    return alert


def refresh(session: Session, alert_id: str, finding: Finding) -> None:
    """Bring a firing alert's figures up to date. Nobody is told."""
    session.execute(update(Alert).filter_by(id=alert_id).values(asdict(finding)))


def clear(session: Session, alert_id: str) -> Alert | None:
    """Clear an alert and return it, unless another process has."""
    alert = session.scalar(delete(Alert).filter_by(id=alert_id).returning(Alert))
    if alert is not None:
        announce(session, "alert.cleared", _data(alert))
    return alert


def list_alerts(session: Session, model: str | None = None) -> Sequence[Alert]:
    """The alerts of one model or of all, newest first."""
    query = select(Alert).where(within_reach(Alert.model))
    if model is not None:
        check_name("a model", model)
        query = query.filter_by(model=model)
    return session.scalars(query.order_by(Alert.id.desc())).all()


def _data(alert: Alert) -> AlertData:
    return AlertData(
        model=alert.model,
        alert=alert.id,
        kind=alert.kind,
        version=alert.version,
        detail=alert.detail,
        value=alert.value,
        expected=alert.expected,
        rows=alert.rows,
    )
