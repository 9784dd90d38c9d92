"""Give the installation an id. One that is in use inherits its unmarked storage and spools."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    installation = op.create_table(
        "installation",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("predecessors", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_installation"),
    )
    used = sa.text("SELECT 1 FROM datasets UNION SELECT 1 FROM models")
    predecessors = ["unmarked"] if op.get_bind().scalar(used) else []
    row = {"id": f"inst_{secrets.token_hex(13)}", "predecessors": predecessors}
    op.bulk_insert(installation, [row])
