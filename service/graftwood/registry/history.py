"""The audit history: who did what, and when.

An event is written in the same transaction as the change that it records.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.models import reach
from graftwood.registry.names import check_name, new_id
from graftwood.registry.records import Event
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.webhooks.deliveries import announce
from graftwood.webhooks.events import AliasData

AUTOMATIC = "automatic"
"""The actor of what nobody decided: a model's first version becoming `production`."""
ALIAS_ACTIONS = ("promoted", "rolled_back", "alias_removed", "canary_set", "canary_ended")
ADMIN_ACTIONS = (
    "key_created",
    "key_limited",
    "key_revoked",
    "webhook_created",
    "webhook_edited",
    "webhook_paused",
    "webhook_resumed",
    "webhook_deleted",
)


def record(
    session: Session,
    action: str,
    actor: str | None,
    *,
    model: str | None = None,
    version: int | None = None,
    previous: int | None = None,
    subject: str | None = None,
    text: str | None = None,
) -> None:
    """Add an event to the history. Webhooks are told of those about aliases."""
    facts = {"model": model, "version": version, "previous": previous, "subject": subject}
    session.add(Event(id=new_id("event"), action=action, actor=actor, text=text, **facts))
    if action in ALIAS_ACTIONS and model and subject:
        move = AliasData(
            model=model,
            alias=subject,
            action=action,
            version=version,
            previous=previous,
            reason=text,
            actor=actor,
        )
        announce(session, "alias.moved", move)


def list_events(
    session: Session,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
    *,
    model: str | None = None,
    alias: str | None = None,
    with_keys: bool = False,
) -> Page[Event]:
    """A page of events, newest first. Those about keys and webhooks are for admins alone."""
    query = select(Event)
    if scope := reach.get():  # the events of the key's models, and what it did itself
        query = query.where(Event.model.in_(scope.models) | (Event.actor == scope.key_id))
    if model is not None:
        check_name("a model", model)
        query = query.where(Event.model == model)
    if alias is not None:
        check_name("an alias", alias)
        query = query.where(Event.subject == alias, Event.action.in_(ALIAS_ACTIONS))
    if not with_keys:
        query = query.where(Event.action.not_in(ADMIN_ACTIONS))
    return page(session, query, Event.id, cursor, limit)
