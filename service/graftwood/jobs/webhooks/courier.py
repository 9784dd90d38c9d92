"""Sends the deliveries that are due. Any number of couriers may run side by side.

They run beside the sweeper and not on workers, so that no message waits behind a long job.
"""

import logging
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from graftwood.backend import Backend
from graftwood.errors import UnavailableError
from graftwood.jobs.webhooks import ledger, posting
from graftwood.registry.records.webhooks import AttemptResult
from graftwood.registry.webhooks.signing import signed_headers

log = logging.getLogger(__name__)
PAUSE_SECONDS = 0.5


def deliver_until(backend: Backend, stopping: threading.Event) -> None:
    """Give each webhook that has work a thread, so that a slow receiver holds up no other."""
    threads: dict[str, threading.Thread] = {}
    while not stopping.is_set():
        threads = {webhook: thread for webhook, thread in threads.items() if thread.is_alive()}
        try:
            with backend.database.transaction() as session:
                due = ledger.webhooks_due(session)
            for webhook_id in set(due) - threads.keys():
                threads[webhook_id] = threading.Thread(
                    target=_drain, args=(backend, webhook_id, stopping), name="courier", daemon=True
                )
                threads[webhook_id].start()
        except UnavailableError:
            pass  # the sweeper reports the outage
        except Exception:
            log.exception("Looking for webhook deliveries failed.")
        stopping.wait(PAUSE_SECONDS)
    for thread in threads.values():
        thread.join()


def _drain(backend: Backend, webhook_id: str, stopping: threading.Event) -> None:
    try:
        with suppress(UnavailableError):  # the lease will lapse, and the message be sent again
            while not stopping.is_set() and deliver_next(backend, webhook_id):
                pass
    except Exception:
        log.exception("A delivery to the webhook %s failed unexpectedly.", webhook_id)


def deliver_next(backend: Backend, webhook_id: str) -> bool:
    """Make one attempt for a webhook. True if a delivery was due and its receiver took it."""
    settings = backend.settings
    with backend.database.transaction() as session:
        claim = ledger.claim(session, webhook_id, posting.SECONDS + settings.lease_seconds)
    if claim is None:
        return False
    now, began = datetime.now(UTC), time.monotonic()
    headers = signed_headers(claim.secret, claim.delivery_id, int(now.timestamp()), claim.body)
    reply = posting.post(
        claim.url, headers, claim.body, allow_private=settings.webhooks_allow_private
    )
    seconds = round(time.monotonic() - began, 3)
    result = AttemptResult(
        time=now.isoformat(), seconds=seconds, status=reply.status, error=reply.error
    )
    with backend.database.transaction() as session:
        state = ledger.settle(session, claim, result, reply.retry_after)
    _log_attempt(claim, reply, state)
    return reply.error is None


def _log_attempt(claim: ledger.Claim, reply: posting.Reply, state: str | None) -> None:
    """The URL is left out, since it may hold a token."""
    facts = {"webhook": claim.webhook_id, "delivery": claim.delivery_id, "status": reply.status}
    subject = f"Delivery {claim.delivery_id} to the webhook {claim.webhook_id}"
    if reply.error is None:
        log.info("%s succeeded.", subject, extra={"facts": facts})
    else:
        ending = "failed for good" if state == "failed" else "failed"
        log.warning("%s %s. %s", subject, ending, reply.error, extra={"facts": facts})
