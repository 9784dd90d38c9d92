"""Moving deliveries from state to state, under the rules of the jobs' ledger.

An attempt holds a lease. If its process dies, the lease lapses and the delivery is due again.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from graftwood.registry.records.webhooks import AttemptResult, Delivery, Webhook
from graftwood.registry.sql.clock import Now

MINUTE, HOUR = 60, 3600
WAITS = (
    *(2, 5, 15, 30),
    *(minutes * MINUTE for minutes in (1, 5, 15)),
    *(hours * HOUR for hours in (1, 2, 5, 10, 14, 20, 24)),
)
"""The seconds before each further attempt. When they are used up, the delivery has failed."""
JITTER = 0.1
MOST_RETRY_AFTER = HOUR
MOST_RESULTS = 50
KEEP_DAYS = 30

SENDING = select(Webhook.id).where(
    Webhook.paused_at.is_(None),
    Webhook.throttled_until.is_(None) | (Webhook.throttled_until <= Now()),
)
DUE = (Delivery.state == "pending") & (Delivery.due_at <= Now()) & Delivery.webhook_id.in_(SENDING)


@dataclass(frozen=True)
class Claim:
    """A hold on a delivery, with all that sending it takes. A later claim makes it void."""

    delivery_id: str
    attempt: int
    webhook_id: str
    body: bytes
    earlier: list[AttemptResult]
    url: str = field(repr=False)
    secret: str = field(repr=False)


def webhooks_due(session: Session) -> Sequence[str]:
    """The ids of the webhooks that have a delivery due."""
    return session.scalars(select(Delivery.webhook_id).where(DUE).distinct()).all()


def claim(session: Session, webhook_id: str, lease_seconds: float) -> Claim | None:
    """Take the oldest of a webhook's deliveries that is due."""
    oldest = select(Delivery.id).where(Delivery.webhook_id == webhook_id, DUE).order_by(Delivery.id)
    delivery_id = session.scalar(oldest.limit(1).with_for_update(skip_locked=True))
    if delivery_id is None:
        return None
    take = update(Delivery).where(Delivery.id == delivery_id, DUE)
    take = take.values(attempt=Delivery.attempt + 1, due_at=Now() + lease_seconds)
    taken = session.scalar(take.returning(Delivery).execution_options(synchronize_session=False))
    if taken is None:
        return None
    webhook = session.get_one(Webhook, webhook_id)
    if webhook.disabled_at is not None:  # the delivery was added as it was being disabled
        _fail_pending(session, webhook_id)
        return None
    body = taken.body.encode()
    return Claim(
        taken.id, taken.attempt, webhook_id, body, taken.results, webhook.url, webhook.secret
    )


def settle(
    session: Session, claim: Claim, result: AttemptResult, retry_after: float = 0
) -> str | None:
    """Record an attempt, and return the delivery's state, or None if the claim was void."""
    failures = len(claim.earlier)
    wait = max(WAITS[min(failures, len(WAITS) - 1)], min(retry_after, MOST_RETRY_AFTER))
    wait *= random.uniform(1, 1 + JITTER)
    # Whoever changes both locks the webhook before its deliveries. A receiver speaks only for its
    # own address, which an admin may have changed during the attempt.
    webhook = update(Webhook).filter_by(id=claim.webhook_id, url=claim.url, disabled_at=None)
    is_gone = False
    if result["status"] == HTTPStatus.GONE:
        is_gone = bool(session.scalar(webhook.values(disabled_at=Now()).returning(Webhook.id)))
    elif result["status"] == HTTPStatus.TOO_MANY_REQUESTS or retry_after:
        session.execute(webhook.values(throttled_until=Now() + min(wait, MOST_RETRY_AFTER)))
    held = update(Delivery).filter_by(id=claim.delivery_id, attempt=claim.attempt, state="pending")
    held = held.values(results=[*claim.earlier, result][-MOST_RESULTS:])
    if result["error"] is None:
        held = held.values(state="delivered", due_at=None, finished_at=Now())
    elif is_gone or failures >= len(WAITS):
        held = held.values(state="failed", due_at=None, finished_at=Now())
    else:
        held = held.values(due_at=Now() + wait)
    state = session.scalar(held.returning(Delivery.state))
    if is_gone:
        _fail_pending(session, claim.webhook_id)
    return state


def forget_deliveries(session: Session) -> None:
    old = delete(Delivery).where(Delivery.finished_at < Now() - KEEP_DAYS * 24 * HOUR)
    session.execute(old.execution_options(synchronize_session=False))


def _fail_pending(session: Session, webhook_id: str) -> None:
    pending = update(Delivery).filter_by(webhook_id=webhook_id, state="pending")
    session.execute(pending.values(state="failed", due_at=None, finished_at=Now()))
