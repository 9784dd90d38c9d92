"""Let a key be kept from explanations and training values. Existing keys keep both."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column(
        "api_keys", sa.Column("may_explain", sa.Boolean(), nullable=False, server_default=sa.true())
    )
