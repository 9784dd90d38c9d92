"""Queueing messages for webhooks, and listing and retrying those deliveries.

A delivery is written in the same transaction as its event, so neither exists without the other.
`courier.py` sends it.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, TypedDict

import orjson
from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from graftwood.declaration import Option
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.names import is_name, new_id
from graftwood.registry.records import AttemptJson, Delivery, Now, Webhook
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.webhooks.events import TEST_EVENT, DeliveryState, ModelData, TestData
from graftwood.webhooks.subscriptions import get_webhook, lock_webhook


class DeliveryJson(TypedDict):
    id: Annotated[str, Option("Sent as `webhook-id`, the same at every attempt.")]
    event: str
    state: DeliveryState
    payload: Annotated[
        dict[str, Any], Option("The body.", source=lambda delivery: orjson.loads(delivery.body))
    ]
    attempts: Annotated[list[AttemptJson], Option("The oldest first.", source="results")]
    next_attempt_at: Annotated[datetime | None, Option(source="due_at")]
    created_at: datetime
    finished_at: datetime | None


def announce(session: Session, event: str, data: ModelData) -> None:
    """Queue a delivery for each webhook that wants an event. Write the event itself first.

    On SQLite, that write stops a webhook being deleted meanwhile. On PostgreSQL the lock here does.
    """
    of_model = or_(Webhook.model.is_(None), Webhook.model == data["model"])
    listening = select(Webhook.id, Webhook.events).where(of_model, Webhook.disabled_at.is_(None))
    for webhook in session.execute(listening.with_for_update(read=True, key_share=True)).all():
        if event in webhook.events:
            _add(session, webhook.id, event, data)


def send_test(session: Session, webhook_id: str) -> Delivery:
    _lock_enabled(session, webhook_id)
    delivery = _add(session, webhook_id, TEST_EVENT, TestData(webhook=webhook_id))
    session.flush()
    return get_delivery(session, webhook_id, delivery.id)


def retry(session: Session, webhook_id: str, delivery_id: str) -> Delivery:
    """Make a delivery due now, whatever its state. An attempt under way loses its lease."""
    _lock_enabled(session, webhook_id)
    get_delivery(session, webhook_id, delivery_id)
    session.execute(update(Webhook).filter_by(id=webhook_id).values(throttled_until=None))
    again = update(Delivery).filter_by(id=delivery_id)
    session.execute(
        again.values(state="pending", attempt=Delivery.attempt + 1, due_at=Now(), finished_at=None)
    )
    return get_delivery(session, webhook_id, delivery_id)


def get_delivery(session: Session, webhook_id: str, delivery_id: str) -> Delivery:
    found = None
    if is_name(delivery_id):
        found = session.get(Delivery, delivery_id, populate_existing=True)
    if found is None or found.webhook_id != webhook_id:
        raise NotFoundError("delivery_not_found", f"The webhook has no delivery {delivery_id!r}.")
    return found


def list_deliveries(
    session: Session,
    webhook_id: str,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
    *,
    state: DeliveryState | None = None,
) -> Page[Delivery]:
    """A page of a webhook's deliveries, newest first."""
    get_webhook(session, webhook_id)
    query = select(Delivery).filter_by(webhook_id=webhook_id)
    if state is not None:
        query = query.filter_by(state=state)
    return page(session, query, Delivery.id, cursor, limit)


def count_deliveries(session: Session, state: str) -> dict[str, int]:
    """The deliveries in a state, by the id of each webhook that has any."""
    counts = select(Delivery.webhook_id, func.count()).where(Delivery.state == state)
    return dict(session.execute(counts.group_by(Delivery.webhook_id)).all())


def _lock_enabled(session: Session, webhook_id: str) -> None:
    if lock_webhook(session, webhook_id).disabled_at is not None:
        detail = "The webhook is disabled, since its receiver answered 410 Gone. Edit its URL."
        raise ConflictError("webhook_disabled", detail)


def _add(session: Session, webhook_id: str, event: str, data: Mapping[str, object]) -> Delivery:
    body = orjson.dumps({"type": event, "timestamp": datetime.now(UTC), "data": data}).decode()
    delivery = Delivery(
        id=new_id("msg"), webhook_id=webhook_id, event=event, body=body, due_at=Now()
    )
    session.add(delivery)
    return delivery
