"""Let a log hold numeric answers and outcomes, whose tallies keep sums."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    task = sa.Column("task", sa.Text, nullable=False, server_default="classification")
    op.add_column("log_versions", task)
    op.add_column("log_tallies", sa.Column("sums", sa.Text))
    op.alter_column("log_outcomes", "class_name", new_column_name="actual")
