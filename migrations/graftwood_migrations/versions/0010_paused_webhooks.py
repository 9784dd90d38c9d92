"""Let an admin pause a webhook, and its receiver slow it down."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("webhooks", sa.Column("paused_at", sa.Double))
    op.add_column("webhooks", sa.Column("throttled_until", sa.Double))
