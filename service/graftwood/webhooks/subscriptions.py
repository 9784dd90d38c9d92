"""Making, editing, listing and deleting webhooks, and signing their messages.

Secrets and signatures follow the symmetric scheme of Standard Webhooks.
"""

import base64
import hmac
import secrets
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Literal, NotRequired, TypedDict

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from graftwood.declaration import Option
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.names import check_name, is_name, new_id
from graftwood.registry.records import Now, Webhook
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.webhooks.events import EVENTS, Event

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The headers by which a receiver knows that a message is ours, unchanged and recent."""
    key = base64.b64decode(secret.removeprefix(PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


# Limited, since every event reads all webhooks, and each with a delivery due takes a thread.
MOST_WEBHOOKS = 100


Events = Annotated[list[Event], Option("What it is told of.", least=1, example=["alert.fired"])]
ModelName = Annotated[str | None, Option("Only this model's events. It need not exist yet.")]
Url = Annotated[
    str, Option("Where messages are posted.", example="https://hooks.example/graftwood")
]


class WebhookRequest(TypedDict):
    url: Url
    events: Events
    model: NotRequired[ModelName]


class WebhookChanges(TypedDict, total=False):
    url: Annotated[str, Option("Pending messages go there too. It enables a disabled webhook.")]
    events: Events
    model: ModelName
    paused: Annotated[bool, Option("While it is paused, its messages are kept and not sent.")]


class WebhookJson(TypedDict):
    id: str
    url: Url
    events: Events
    model: ModelName
    state: Literal["on", "paused", "throttled", "disabled"]
    paused: Annotated[bool, Option(source=lambda webhook: webhook.paused_at is not None)]
    paused_at: datetime | None
    throttled_until: Annotated[
        datetime | None, Option("The end of the last wait that its receiver asked for.")
    ]
    created_by: str | None
    created_at: datetime
    disabled_at: Annotated[datetime | None, Option("When its receiver answered 410 Gone.")]


class NewWebhook(WebhookJson):
    secret: Annotated[str, Option("What signs its messages. It is never shown again.")]


def create_webhook(
    session: Session,
    url: str,
    events: Collection[Event],
    model: str | None = None,
    by: str | None = None,
) -> Webhook:
    """Make a webhook. Its model need not exist yet, so that its first job can be reported."""
    if model is not None:
        check_name("a model", model)
    if session.scalars(select(func.count(Webhook.id))).one() >= MOST_WEBHOOKS:
        detail = f"There are already {MOST_WEBHOOKS} webhooks, which is the most. Delete one first."
        raise ConflictError("too_many_webhooks", detail)
    webhook = Webhook(
        id=new_id("hook"),
        url=url,
        events=_in_order(events),
        model=model,
        secret=new_secret(),
        created_by=by,
    )
    session.add(webhook)
    session.flush()
    return webhook


def edit_webhook(session: Session, webhook_id: str, changes: WebhookChanges) -> list[str]:
    """Change a webhook, and name the fields that differ. Its secret and its deliveries stay."""
    webhook = lock_webhook(session, webhook_id)
    wanted = {**changes}
    if "events" in changes:
        wanted["events"] = _in_order(changes["events"])
    if (model := changes.get("model")) is not None:
        check_name("a model", model)
    paused = wanted.pop("paused", None)
    values = {name: value for name, value in wanted.items() if value != getattr(webhook, name)}
    changed = list(values)
    if "url" in values:  # what the last receiver asked for does not bind the next
        values |= {"disabled_at": None, "throttled_until": None}
    if paused is not None and paused != (webhook.paused_at is not None):
        values["paused_at"] = Now() if paused else None
        changed.append("paused")
    if values:
        session.execute(update(Webhook).filter_by(id=webhook_id).values(values))
    return changed


def get_webhook(session: Session, webhook_id: str) -> Webhook:
    found = (
        session.get(Webhook, webhook_id, populate_existing=True) if is_name(webhook_id) else None
    )
    if found is None:
        raise NotFoundError("webhook_not_found", f"No webhook has the id {webhook_id!r}.")
    return found


def lock_webhook(session: Session, webhook_id: str) -> Webhook:
    """Lock a webhook until commit. It is an update, since SQLite has no other way to lock."""
    if is_name(webhook_id):
        session.execute(update(Webhook).filter_by(id=webhook_id).values(url=Webhook.url))
    return get_webhook(session, webhook_id)


def list_webhooks(
    session: Session, cursor: str | None = None, limit: int = PAGE_SIZE
) -> Page[Webhook]:
    """A page of webhooks, newest first."""
    return page(session, select(Webhook), Webhook.id, cursor, limit)


def delete_webhook(session: Session, webhook_id: str) -> None:
    """Delete a webhook with all its deliveries, including the pending ones."""
    lock_webhook(session, webhook_id)
    session.execute(delete(Webhook).filter_by(id=webhook_id))


def _in_order(events: Collection[Event]) -> list[str]:
    return [event for event in EVENTS if event in events]
