"""The counter that tells serving processes when to look again."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from graftwood.registry.records import Revision


def current_revision(session: Session) -> int:
    """The counter's value, which is cheap enough to ask for many times a second."""
    return session.scalars(select(Revision.number)).one()


def raise_revision(session: Session) -> None:
    """Raise the counter, as each transaction must that changes a model, version, alias or key.

    It locks the counter until commit. To avoid deadlock, lock a job, then its model, then this.
    """
    session.execute(update(Revision).values(number=Revision.number + 1))
