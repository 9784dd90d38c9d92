"""Correct evaluations that were wrongly called held out, and mark waiting what-if score jobs.

Release 0.1.0 called any rows held out from an imported version, although nothing is known of the
rows that such a version learned from. The figures themselves stay as they are.

A score job of 0.1.0 or 0.2.0 has no `origin`, and so counts as production's own scoring. One that
has yet to finish, for a version that production does not serve, is a what-if and is not logged.
"""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

UNKNOWN_OVERLAP = (
    "It is not known whether the tree learned from these rows, since its own are not stored here. "
    "So the figures are not called held-out ones."
)
WHAT_IF = 4

EVALUATIONS = sa.table(
    "evaluations",
    sa.column("id"),
    sa.column("version_id"),
    sa.column("metrics", sa.JSON),
    sa.column("warnings", sa.JSON),
)
VERSIONS = sa.table("versions", sa.column("id"), sa.column("dataset"))
JOBS = sa.table(
    "jobs", *map(sa.column, ("id", "kind", "model", "state")), sa.column("request", sa.JSON)
)
PRODUCTION = sa.text(
    "SELECT aliases.model, versions.number, aliases.canary_number FROM aliases "
    "JOIN versions ON versions.id = aliases.version_id WHERE aliases.name = 'production'"
)


def upgrade() -> None:
    _correct_evaluations(op.get_bind())
    _mark_what_ifs(op.get_bind())


def _correct_evaluations(connection: sa.Connection) -> None:
    imported = sa.select(VERSIONS.c.id).where(VERSIONS.c.dataset.is_(None))
    found = EVALUATIONS.select().where(EVALUATIONS.c.version_id.in_(imported))
    for each in connection.execute(found).all():
        if each.metrics["held_out"] and "overlap" not in each.metrics:
            corrected = EVALUATIONS.update().values(
                metrics=each.metrics | {"held_out": False, "overlap": None},
                warnings=[*each.warnings, UNKNOWN_OVERLAP],
            )
            connection.execute(corrected.where(EVALUATIONS.c.id == each.id))


def _mark_what_ifs(connection: sa.Connection) -> None:
    served = {model: numbers for model, *numbers in connection.execute(PRODUCTION)}
    unfinished = JOBS.select().where(
        JOBS.c.kind == "score", JOBS.c.state.in_(["queued", "running"])
    )
    for job in connection.execute(unfinished).all():
        if job.request["version"] not in served.get(job.model, ()):
            marked = JOBS.update().values(request={"origin": WHAT_IF} | job.request)
            connection.execute(marked.where(JOBS.c.id == job.id))
