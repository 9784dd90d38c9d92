"""Storing a stretch of a stream: its entries, and a gap for whatever cannot be stored."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlalchemy import exc, select
from sqlalchemy.orm import Session

from graftwood.errors import InputError
from graftwood.registry.log import shipping
from graftwood.registry.log.entries import NewEntry, add_entries
from graftwood.registry.log.logs import lock_log, read_classes
from graftwood.registry.log.shipping import Cause, Loss
from graftwood.registry.records import Model, Version
from graftwood.serving.log.streams import Stream

SHIPMENT_BYTES = 2**22  # A commit rewrites much of the index of ids, so fewer commits are cheaper.
# What an entry itself can cause. Any other failure may pass, so the entries wait for that.
BAD_ENTRY = (exc.DataError, exc.IntegrityError, InputError, ValueError, TypeError, LookupError)

log = logging.getLogger(__name__)


EntriesByVersions = dict[tuple[str, ...], list[NewEntry]]
"""A model's entries, by the ids of the versions that answered their requests."""


@dataclass
class Shipment:
    """What lies between two positions of a stream."""

    start: int
    end: int
    complete_at: float  # the time of the last entry up to `end`
    entries: dict[str, EntriesByVersions] = field(default_factory=dict)  # by model
    losses: list[Loss] = field(default_factory=list)


def read_shipments(stream: Stream, start: int, end: int, complete_at: float) -> Iterator[Shipment]:
    shipment = Shipment(start, start, complete_at)
    lost: Cause | None = None  # since the last good line
    for piece, position in stream.read(start, end):
        shipment.end = position
        if not isinstance(piece, tuple):
            lost = lost or piece
            continue
        model, version_ids, entries = piece
        if lost:
            shipment.losses.append(Loss(lost, shipment.complete_at, entries[0].time))
            lost = None
        shipment.entries.setdefault(model, {}).setdefault(tuple(version_ids), []).extend(entries)
        shipment.complete_at = entries[-1].time
        if position - shipment.start >= SHIPMENT_BYTES:
            yield shipment
            shipment = Shipment(position, position, shipment.complete_at)
    if lost:
        shipment.losses.append(Loss(lost, shipment.complete_at, time.time()))
    if shipment.end > shipment.start:
        yield shipment


def store_shipment(session: Session, shipment: Shipment, models: list[str]) -> None:
    """Store a shipment's entries and gaps. A gap is recorded for each of `models` as well."""
    for loss in shipment.losses:
        record_loss(session, sorted({*models, *shipment.entries}), loss)
    for model in sorted(shipment.entries):  # All lock logs in this order, so none deadlock.
        entries = _of_this_model(session, model, shipment.entries[model])
        _record_lost(session, model, "refused", _add(session, model, entries))


def record_loss(session: Session, models: list[str], loss: Loss) -> None:
    if models:
        log.error("The log of %s has a gap. %s", ", ".join(models), shipping.DETAILS[loss.cause])
        shipping.record_gap(session, models, loss)


def _of_this_model(session: Session, model: str, shipped: EntriesByVersions) -> list[NewEntry]:
    """The entries that belong to the model that now has this name.

    Those of a deleted model go with it. Those of a version that a restore took away leave a gap,
    since its number may by now mean another tree.
    """
    key = lock_log(session, model)  # first, so that nothing is deleted meanwhile
    held = select(Version.id, Version.number).filter_by(model=model)
    numbers = dict(session.execute(held).all())
    last = session.scalar(select(Model.last_number).filter_by(name=model)) or 0
    deleted = set(range(1, last + 1)).difference(numbers.values())
    remembered = deleted.intersection(read_classes(session, key)) if key else set()
    kept, unknown = [], []
    for version_ids, entries in shipped.items():
        known = {*remembered, *map(numbers.get, version_ids)} if key else set()
        for entry in entries:
            if entry.version in known:
                kept.append(entry)
            elif entry.version not in deleted:
                unknown.append(entry)
    _record_lost(session, model, "unknown_version", unknown)
    return kept


def _add(session: Session, model: str, entries: list[NewEntry]) -> list[NewEntry]:
    """Store the entries, and return those that cannot be stored, found by halving."""
    try:
        with session.begin_nested():
            add_entries(session, model, entries)
    except BAD_ENTRY as error:
        if len(entries) <= 1:
            # Not its message, which may quote the row.
            log.error("An entry of %s was refused with %s.", model, type(error).__name__)
            return entries
        half = len(entries) // 2
        return _add(session, model, entries[:half]) + _add(session, model, entries[half:])
    return []


def _record_lost(session: Session, model: str, cause: Cause, entries: list[NewEntry]) -> None:
    if times := [entry.time for entry in entries]:
        record_loss(session, [model], Loss(cause, min(times), max(times), len(times)))
