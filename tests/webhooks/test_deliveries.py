"""Events become deliveries, and the ledger sees each one through, on both databases."""

import json
import threading
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest
from sqlalchemy import update

from graftwood.backend import Backend
from graftwood.errors import ConflictError
from graftwood.jobs import ledger
from graftwood.jobs import ledger as jobs
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.jobs.sweeper import advance
from graftwood.registry import aliases
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.records import Delivery, Now, Webhook
from graftwood.settings import Settings
from graftwood.webhooks import deliveries, subscriptions
from graftwood.webhooks.courier import (
    WAITS,
    Courier,
    claim_delivery,
    deliver_next,
    forget_deliveries,
    settle,
    webhooks_due,
)
from graftwood.webhooks.events import EVENTS
from tests.jobs.helpers import open_backend
from tests.registry.helpers import race
from tests.support.machine import wait_until
from tests.support.receiver import Receiver, is_genuine


@pytest.fixture
def backend(tmp_path, database_url):
    settings = {"home": tmp_path, "database_url": database_url, "webhooks_allow_private": True}
    with open_backend(**settings) as backend:
        yield backend


@pytest.fixture
def receiver():
    with Receiver().start() as receiver:
        yield receiver


@pytest.fixture
def webhook(do, receiver):
    return do(subscriptions.create_webhook, receiver.url, EVENTS)


def told(do, webhook):
    """The payloads of a webhook's deliveries, oldest first."""
    return [
        json.loads(each.body) for each in do(deliveries.list_deliveries, webhook.id).items[::-1]
    ]


def set_all(do, **values):
    do(lambda session: session.execute(update(Delivery).values(values)))


def test_every_way_that_a_job_ends_is_told_once(backend, do, webhook, queue, dataset):
    expected = []

    def ended(job, state, error=None, version=None):
        data = {"model": "sizes", "job": job.id, "kind": job.kind, "state": state}
        expected.append((f"job.{state}", data | {"version": version, "error": error}))

    def start(job_id, lease=30):
        return jobs.Claim(job_id, do(jobs.claim, job_id, lease).attempt)

    job = queue()
    race(*[partial(run_job, backend, job.id)] * 2)
    ended(job, "succeeded", version=1)

    job = queue()
    for _ in range(2):
        do(jobs.cancel_job, job.id)
    ended(job, "cancelled")

    claim = start((job := queue()).id)
    do(jobs.cancel_job, job.id)
    do(jobs.release, claim)
    ended(job, "cancelled")

    start((job := queue()).id, lease=-1)
    do(jobs.cancel_job, job.id)
    do(jobs.expire_leases)
    ended(job, "cancelled")

    do(jobs.release, start((job := queue()).id))
    do(jobs.fail, start(job.id), "invalid_cell", "Row 3 holds 'a private word'.")
    ended(job, "failed", "invalid_cell")

    job = queue()
    for _ in range(jobs.MAX_ATTEMPTS):
        start(job.id, lease=-1)
        do(jobs.expire_leases)
    ended(job, "failed", "worker_lost")

    job = submit(backend, "compare", "sizes", {"dataset": dataset.id, "folds": 2})
    run_job(backend, job.id)
    do(jobs.fail, start(do(ledger.tasks_of, job.id)[0].id), "out_of_memory", "A fold failed.")
    advance(backend, job.id)
    ended(job, "failed", "out_of_memory")

    found = [(each["type"], each["data"]) for each in told(do, webhook)]
    assert [each for each in found if each[0] != "alias.moved"] == expected


def test_a_move_is_told_with_its_transaction_to_those_who_want_it(backend, do, receiver, queue):
    for _ in range(2):
        run_job(backend, queue().id)
    create = partial(do, subscriptions.create_webhook, receiver.url)
    wanting = create(["alias.moved"], "sizes")
    others = [create(["alias.moved"], "colours"), create(["job.failed"])]

    def move_and_fail(session):
        aliases.set_alias(session, "sizes", "production", 2)
        raise KeyError

    with pytest.raises(KeyError):
        do(move_and_fail)
    do(aliases.set_alias, "sizes", "production", 2, "key_1", reason="It is smaller.")
    do(aliases.roll_back, "sizes", "production")
    do(aliases.set_canary, "sizes", "production", aliases.Canary(2, 0.1))
    do(aliases.delete_alias, "sizes", "production")
    moves = [each["data"] for each in told(do, wanting)]
    assert moves[0] == {
        "model": "sizes",
        "alias": "production",
        "action": "promoted",
        "version": 2,
        "previous": 1,
        "reason": "It is smaller.",
        "actor": "key_1",
    }
    later = ["rolled_back", "canary_set", "canary_ended", "alias_removed"]
    assert [move["action"] for move in moves[1:]] == later
    assert [told(do, other) for other in others] == [[], []]


def test_waits_grow_until_it_fails_and_a_retry_sends_the_same(backend, do, receiver, webhook):
    look = partial(do, deliveries.get_delivery, webhook.id, do(deliveries.send_test, webhook.id).id)
    receiver.answers += [500] * (len(WAITS) + 1)
    for wait in WAITS:
        before = datetime.now(UTC)
        deliver_next(backend, webhook.id)
        assert (look().due_at - before).total_seconds() > wait - 0.01
        assert (look().due_at - datetime.now(UTC)).total_seconds() < wait * 1.11
        set_all(do, due_at=Now())
    assert sorted(set(WAITS)) == list(WAITS)
    deliver_next(backend, webhook.id)
    assert (look().state, look().due_at, do(webhooks_due)) == ("failed", None, [])

    do(deliveries.retry, webhook.id, look().id)
    assert deliver_next(backend, webhook.id)
    assert look().state == "delivered"
    assert [each["status"] for each in look().results] == [500] * 15 + [204]
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.posts}) == 1
    assert all(is_genuine(webhook.secret, each.headers, each.body) for each in receiver.posts)

    do(forget_deliveries)
    assert len(told(do, webhook)) == 1
    set_all(do, finished_at=Now() - 31 * 86400)
    do(forget_deliveries)
    assert told(do, webhook) == []


def test_a_lease_outlives_its_courier_and_fences_it_off(backend, do, receiver, webhook):
    sent = do(deliveries.send_test, webhook.id)
    [lost] = filter(None, race(*[partial(do, claim_delivery, webhook.id, 30)] * 4))
    assert not deliver_next(backend, webhook.id)
    set_all(do, due_at=Now())
    assert race(*[partial(deliver_next, backend, webhook.id)] * 4).count(True) == 1
    late = {"time": "", "seconds": 99, "status": 500, "error": "Late."}
    assert do(settle, lost, late) is None
    assert do(deliveries.get_delivery, webhook.id, sent.id).state == "delivered"
    assert len(receiver.posts) == 1


def test_a_receiver_may_ask_for_a_pause_or_for_no_more(backend, do, receiver, webhook, queue):
    receiver.answers += [(429, {"Retry-After": "999999"}), 410]
    first, second = (do(deliveries.send_test, webhook.id) for _ in range(2))
    look = partial(do, deliveries.get_delivery, webhook.id)
    deliver_next(backend, webhook.id)
    assert 3000 < (look(first.id).due_at - datetime.now(UTC)).total_seconds() < 4000
    assert not deliver_next(backend, webhook.id)
    assert (len(receiver.posts), do(webhooks_due)) == (1, [])
    do(deliveries.retry, webhook.id, first.id)
    deliver_next(backend, webhook.id)
    assert [look(each.id).state for each in (first, second)] == ["failed", "failed"]
    do(jobs.cancel_job, queue().id)
    assert len(told(do, webhook)) == 2
    with pytest.raises(ConflictError, match="410"):
        do(deliveries.send_test, webhook.id)
    do(subscriptions.edit_webhook, webhook.id, {"url": f"{receiver.url}/moved"})
    do(deliveries.retry, webhook.id, second.id)
    assert deliver_next(backend, webhook.id)


def test_a_bare_429_slows_its_whole_webhook_and_no_other(backend, do, receiver, webhook):
    other = do(subscriptions.create_webhook, receiver.url, EVENTS)
    sent = [do(deliveries.send_test, each.id).id for each in (webhook, webhook, other)]
    set_all(do, results=[{"time": "", "seconds": 0, "status": 429, "error": "Slow."}] * 5)
    receiver.answers.append(429)
    deliver_next(backend, webhook.id)
    assert do(subscriptions.get_webhook, webhook.id).state == "throttled"
    assert do(webhooks_due) == [other.id]
    do(lambda session: session.execute(update(Webhook).values(throttled_until=Now())))
    assert deliver_next(backend, webhook.id)
    assert [each.headers["webhook-id"] for each in receiver.posts] == sent[:2]


def test_a_paused_webhook_posts_nothing_and_loses_nothing(backend, do, receiver, webhook, queue):
    do(subscriptions.edit_webhook, webhook.id, {"paused": True})
    do(jobs.cancel_job, queue().id)
    do(deliveries.send_test, webhook.id)
    assert (do(webhooks_due), deliver_next(backend, webhook.id)) == ([], False)
    set_all(do, created_at=Now() - 400 * 86400)
    do(forget_deliveries)
    do(subscriptions.edit_webhook, webhook.id, {"paused": False})
    while deliver_next(backend, webhook.id):
        pass
    assert [each.payload["type"] for each in receiver.posts] == ["job.cancelled", "webhook.test"]


def test_a_late_410_from_the_old_address_does_not_disable_the_new(backend, do, receiver, webhook):
    do(deliveries.send_test, webhook.id)
    claim = do(claim_delivery, webhook.id, 30)
    do(subscriptions.edit_webhook, webhook.id, {"url": f"{receiver.url}/moved"})
    gone = {"time": "", "seconds": 0, "status": 410, "error": "Gone."}
    assert do(settle, claim, gone) == "pending"
    assert do(subscriptions.get_webhook, webhook.id).state == "on"


def test_a_stalled_receiver_holds_up_no_other(backend, do, receiver, webhook):
    stopping = threading.Event()
    with Receiver().start() as stalled:
        stalled.answers.append(lambda handler: stopping.wait())
        slow = do(subscriptions.create_webhook, stalled.url, EVENTS)
        do(deliveries.send_test, slow.id)
        courier = Courier(backend).loop
        courier.start()
        try:
            stalled.wait_for("webhook.test")
            sent = [do(deliveries.send_test, webhook.id).id for _ in range(3)]
            wait_until(lambda: len(receiver.posts) == 3, "three messages")
            assert do(deliveries.list_deliveries, slow.id).items[0].results == []
            do(subscriptions.delete_webhook, slow.id)  # in the middle of an attempt
        finally:
            stopping.set()
            courier.stop()
    assert [each.headers["webhook-id"] for each in receiver.posts] == sent


def test_a_backup_keeps_the_secret_and_the_rule_holds_at_delivery(backend, do, receiver, webhook):
    do(deliveries.send_test, webhook.id)
    home = backend.settings.home
    write_backup(backend.database, backend.storage, home / "backup.zip")
    for allowed in (False, True):
        settings = Settings(home / str(allowed), webhooks_allow_private=allowed)
        with closing(Backend(settings)) as restored:
            restore_backup(restored.database, restored.storage, home / "backup.zip")
            with restored.database.transaction() as session:
                subscriptions.edit_webhook(session, webhook.id, {"paused": False})
            assert deliver_next(restored, webhook.id) == allowed
    [post] = receiver.posts
    assert is_genuine(webhook.secret, post.headers, post.body)
