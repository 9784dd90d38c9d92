"""What the tests of the prediction log share."""

import itertools

import orjson

from graftwood.log.store import entries, logs
from graftwood.log.store.entries import NewEntry
from graftwood.registry import versions

CLASSES = ["bad", "good"]
_requests = itertools.count()


def add_version(session, model, classes=CLASSES):
    parts = {"signature": versions.pack({"target": "y", "classes": classes, "features": []})}
    return versions.add_version(session, model, versions.Draft(None, {}, {}, [], parts)).number


def logged_model(session, model="loans", days=30):
    """A model with one version, whose log is on."""
    add_version(session, model)
    logs.turn_on(session, model, "customer", days, "ann")


def entry(id, time, version=1, node=3, probabilities=(0.25, 0.75), row=None):
    label = probabilities.index(max(probabilities))
    cells = orjson.dumps(row or {"income": 1.5})
    request = f"request-{next(_requests)}"
    return NewEntry(id, time, version, request, cells, label, probabilities, node, None)


def found(session, id=None, model="loans"):
    return entries.find_entries(session, model, id, None, 10_000).items


def log_state(*fields):
    return dict(
        zip(("on", "id_column", "days", "entries", "waiting_outcomes"), fields, strict=True)
    )
