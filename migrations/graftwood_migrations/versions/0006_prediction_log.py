"""Add the prediction log and its outcomes."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
