"""Say where each entry of a log came from, and let a score job add its entries in batches."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

SCORE = 2
CLOCK_SLACK_SECONDS = 60
ENTRIES = sa.table("log_entries", *map(sa.column, ("log", "time", "request_id", "origin")))
SCORE_JOBS = sa.text(
    "SELECT logs.key, jobs.request_id, jobs.finished_at FROM jobs "
    "JOIN logs ON logs.model = jobs.model WHERE jobs.kind = 'score' AND jobs.state = 'succeeded'"
)


def upgrade() -> None:
    op.add_column(
        "log_entries", sa.Column("origin", sa.SmallInteger, nullable=False, server_default="0")
    )
    op.add_column("log_entries", sa.Column("load", sa.BigInteger))
    op.add_column(
        "log_tallies", sa.Column("is_pinned", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("log_tallies", sa.Column("load", sa.BigInteger))
    op.create_table(
        "log_loads",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("is_hidden", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("log", "number", name="pk_log_loads"),
    )
    # A score job's entries have its request's id, and the time at which it ended.
    connection = op.get_bind()
    for log, request_id, ended in connection.execute(SCORE_JOBS).all():
        then = ENTRIES.c.time.between(ended - CLOCK_SLACK_SECONDS, ended + CLOCK_SLACK_SECONDS)
        its = ENTRIES.update().where(ENTRIES.c.log == log, then, ENTRIES.c.request_id == request_id)
        connection.execute(its.values(origin=SCORE))
