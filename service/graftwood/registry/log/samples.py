"""The ids that replay jobs give as samples in their results, which erasing must reach."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.records import Job


def forget_samples(session: Session, model: str, row_id: str | None = None) -> None:
    """Take one id, or every id, out of a model's replays. Call it with the log locked."""
    replays = select(Job).filter_by(model=model, kind="replay", state="succeeded")
    for job in session.scalars(replays):
        moves = [
            move | {"ids": [each for each in move["ids"] if row_id not in (None, each)]}
            for move in job.result["moves"]
        ]
        job.result = job.result | {"moves": moves}
