"""Which datasets and jobs a limited key reaches, on each kind of database."""

from contextvars import copy_context

import pytest
from sqlalchemy import update

from graftwood.errors import NotFoundError
from graftwood.jobs import ledger
from graftwood.jobs.submit import submit
from graftwood.registry import datasets
from graftwood.registry.models import KeyScope, reach
from graftwood.registry.records import Job
from tests.jobs.helpers import upload


def test_a_key_reaches_what_its_models_jobs_were_given_or_made(backend, do, dataset, queue):
    tested, logged, hidden = (upload(backend) for _ in range(3))
    ours, made_log = queue(test_dataset=tested.id), queue()
    theirs = submit(backend, "train", "other", {"dataset": hidden.id})
    # A class's name may hold a NUL, which PostgreSQL's JSON operators refuse.
    request = {"class_weights": {"a\0b": 2}, "note": hidden.id}
    made = {"kind": "log_dataset", "state": "succeeded", "result": {"dataset": logged.id}}
    with backend.database.transaction() as session:
        session.execute(update(Job).filter_by(id=made_log.id).values(request=request, **made))
    limited = copy_context()
    limited.run(reach.set, KeyScope("key_1", frozenset({"sizes"})))

    def ids(function):
        return {each.id for each in limited.run(do, function).items}

    assert ids(datasets.list_datasets) == {dataset.id, tested.id, logged.id}
    assert ids(ledger.list_jobs) == {ours.id, made_log.id}
    assert limited.run(do, datasets.get_dataset, logged.id).id == logged.id
    for find, thing in ((datasets.get_dataset, hidden), (ledger.get_job, theirs)):
        assert do(find, thing.id).id == thing.id
        with pytest.raises(NotFoundError):
            limited.run(do, find, thing.id)
