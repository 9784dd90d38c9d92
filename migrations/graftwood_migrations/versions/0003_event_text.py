"""Let an event keep what its actor wrote.

Until now only a version held its note. That text goes to the event that wrote it, so that it
outlives the next note. Notes that were already replaced cannot be recovered.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

EVENTS = sa.table("events", *map(sa.column, ("id", "action", "model", "version", "text")))
VERSIONS = sa.table("versions", *map(sa.column, ("model", "number", "note")))


def upgrade() -> None:
    op.add_column("events", sa.Column("text", sa.Text(), nullable=True))
    noted = EVENTS.alias("noted")
    last_notes = (
        sa.select(sa.func.max(noted.c.id))
        .where(noted.c.action == "noted")
        .group_by(noted.c.model, noted.c.version)
    )
    note = sa.select(VERSIONS.c.note).where(
        VERSIONS.c.model == EVENTS.c.model, VERSIONS.c.number == EVENTS.c.version
    )
    op.execute(
        EVENTS.update().where(EVENTS.c.id.in_(last_notes)).values(text=note.scalar_subquery())
    )
