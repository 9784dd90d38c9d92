"""Sends the webhook deliveries that are due, and schedules retries for those that fail.

Any number of processes may send at once, since each attempt holds a lease. If its process dies, the
lease lapses and the delivery is due again. Sending runs beside the job sweeper and not on workers,
so that no message waits behind a long job.
"""

import logging
import random
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.periodic import Periodic
from graftwood.registry.records import AttemptJson, Delivery, Now, Webhook
from graftwood.webhooks import posting
from graftwood.webhooks.subscriptions import signed_headers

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
    """A lease on one delivery, with all that is needed to send it. A later claim voids it."""

    delivery_id: str
    attempt: int
    webhook_id: str
    body: bytes
    earlier: list[AttemptJson]
    url: str = field(repr=False)
    secret: str = field(repr=False)


def webhooks_due(session: Session) -> Sequence[str]:
    """The ids of the webhooks that have a delivery due."""
    return session.scalars(select(Delivery.webhook_id).where(DUE).distinct()).all()


def claim_delivery(session: Session, webhook_id: str, lease_seconds: float) -> Claim | None:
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
    session: Session, claim: Claim, result: AttemptJson, retry_after: float = 0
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


log = logging.getLogger(__name__)
PAUSE_SECONDS = 0.5


class Courier:
    """Sends while its `loop` runs, with a thread per webhook so that a slow one delays no other."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._senders: dict[str, threading.Thread] = {}
        self.loop = Periodic(
            "courier",
            self._start_senders,
            PAUSE_SECONDS,
            "Webhook messages are not being sent.",
            at_once=True,
            at_end=self._await_senders,
            logs_outages=False,
        )

    def _start_senders(self) -> None:
        self._senders = {id: thread for id, thread in self._senders.items() if thread.is_alive()}
        with self._backend.database.transaction() as session:
            due = webhooks_due(session)
        for webhook_id in set(due) - self._senders.keys():
            sender = threading.Thread(target=self._send, args=[webhook_id], daemon=True)
            sender.start()
            self._senders[webhook_id] = sender

    def _send(self, webhook_id: str) -> None:
        with self.loop.surviving():  # The lease will lapse, and the message be sent again.
            while not self.loop.is_stopping and deliver_next(self._backend, webhook_id):
                pass

    def _await_senders(self) -> None:
        for sender in self._senders.values():
            sender.join()


def deliver_next(backend: Backend, webhook_id: str) -> bool:
    """Make one attempt for a webhook. True if a delivery was due and its receiver took it."""
    settings = backend.settings
    with backend.database.transaction() as session:
        claim = claim_delivery(session, webhook_id, posting.SECONDS + settings.lease_seconds)
    if claim is None:
        return False
    now, began = datetime.now(UTC), time.monotonic()
    headers = signed_headers(claim.secret, claim.delivery_id, int(now.timestamp()), claim.body)
    reply = posting.post(
        claim.url, headers, claim.body, allow_private=settings.webhooks_allow_private
    )
    seconds = round(time.monotonic() - began, 3)
    result = AttemptJson(
        time=now.isoformat(), seconds=seconds, status=reply.status, error=reply.error
    )
    with backend.database.transaction() as session:
        state = settle(session, claim, result, reply.retry_after)
    _log_attempt(claim, reply, state)
    return reply.error is None


def _log_attempt(claim: Claim, reply: posting.Reply, state: str | None) -> None:
    """Log an attempt without its URL, which may hold a token."""
    facts = {"webhook": claim.webhook_id, "delivery": claim.delivery_id, "status": reply.status}
    subject = f"Delivery {claim.delivery_id} to the webhook {claim.webhook_id}"
    if reply.error is None:
        log.info("%s succeeded.", subject, extra={"facts": facts})
    else:
        ending = "failed for good" if state == "failed" else "failed"
        log.warning("%s %s. %s", subject, ending, reply.error, extra={"facts": facts})
