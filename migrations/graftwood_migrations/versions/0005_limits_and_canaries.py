"""Add a key's limits, an alias's canary and a model's log. What exists has none of them."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column(
        "api_keys",
        sa.Column("may_promote", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.add_column("api_keys", sa.Column("models", sa.JSON(none_as_null=True)))
    op.add_column("aliases", sa.Column("canary_number", sa.Integer()))
    op.add_column("aliases", sa.Column("canary_share", sa.Double()))
    op.add_column("models", sa.Column("log_id_column", sa.Text()))
    op.add_column("models", sa.Column("log_days", sa.Integer()))
