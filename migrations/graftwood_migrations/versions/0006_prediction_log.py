"""Add the prediction log and its outcomes."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "logs",
        sa.Column("key", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("model", sa.Text),
        sa.Column("last_number", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_logs"),
        sa.UniqueConstraint("model", name="uq_logs_model"),
    )
    op.create_table(
        "log_versions",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("classes", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("log", "version", name="pk_log_versions"),
    )
    op.create_table(
        "log_entries",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("id", ID),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("row", sa.Text, nullable=False),
        sa.Column("label", sa.Integer, nullable=False),
        sa.Column("probabilities", sa.Text, nullable=False),
        sa.Column("node", sa.Integer),
        sa.Column("missing", sa.Text),
        sa.PrimaryKeyConstraint("log", "time", "number", name="pk_log_entries"),
        sa.Index("ix_log_entries_id", "log", "id", "time", "number"),
    )
    op.create_table(
        "log_outcomes",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("class_name", sa.JSON, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("entry_time", sa.Double),
        sa.Column("entry_number", sa.BigInteger),
        sa.PrimaryKeyConstraint("log", "id", name="pk_log_outcomes"),
        sa.Index("ix_log_outcomes_entry", "log", "entry_time", "entry_number", "time"),
    )
    op.create_table(
        "log_tallies",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("day", sa.Integer, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("node", sa.Integer),
        sa.Column("label", sa.Integer, nullable=False),
        sa.Column("probabilities", sa.Text, nullable=False),
        sa.Column("outcome", sa.JSON),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("log", "day", "digest", name="pk_log_tallies"),
    )
    op.create_table(
        "log_erasures",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("log", "digest", name="pk_log_erasures"),
        sa.Index("ix_log_erasures_log_time", "log", "time"),
    )
