"""Removing erased or expired ids from the samples in replay jobs' results."""

from collections.abc import Container

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.records import Job


def forget_samples(session: Session, model: str, ids: Container[str | None] | None = None) -> None:
    """Take these ids, or every id, out of a model's replays. Call it with the log locked."""
    replays = select(Job).filter_by(model=model, kind="replay", state="succeeded")
    for job in session.scalars(replays):
        moves = [
            move | {"ids": [each for each in move["ids"] if ids is not None and each not in ids]}
            for move in job.result["moves"]
        ]
        job.result = job.result | {"moves": moves}
