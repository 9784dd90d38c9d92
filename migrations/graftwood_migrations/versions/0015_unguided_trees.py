"""Say that the compact trees stored so far are not guided, and let a job store many evaluations.

`guided` is true by default, so a version or a job that lacks it would otherwise be grown again in
another way than it was asked for.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    _mark_unguided(op.get_bind(), "versions", "options")
    _mark_unguided(op.get_bind(), "jobs", "request")
    with op.batch_alter_table("evaluations") as evaluations:
        evaluations.drop_constraint("uq_evaluations_job", type_="unique")


def _mark_unguided(connection: sa.Connection, name: str, column: str) -> None:
    table = sa.table(name, sa.column("id"), stored := sa.column(column, sa.JSON))
    # As text, since PostgreSQL refuses to look inside JSON that holds a NUL.
    found = table.select().where(sa.cast(stored, sa.Text).contains('"compact"'))
    for row_id, document in connection.execute(found).all():
        if (marked := _marked(document)) != document:
            connection.execute(table.update().values({column: marked}).where(table.c.id == row_id))


def _marked(value: Any, key: str = "") -> Any:
    """A copy in which each compact `growth` has `guided`, at any depth: candidates have theirs."""
    if isinstance(value, list):
        return [_marked(each) for each in value]
    if not isinstance(value, dict):
        return value
    if key == "growth" and value.get("algorithm") == "compact":
        return value | {"guided": value.get("guided", False)}
    return {name: _marked(each, name) for name, each in value.items()}
