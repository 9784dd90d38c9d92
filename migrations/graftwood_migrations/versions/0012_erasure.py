"""Add what erasing an id needs to reach its copies in storage.

Release 0.2.0 did not record which datasets were sent as outcomes. A dataset is taken for one if it
was uploaded after a log was turned on, has that log's id column and its model's target, and was
given to no job.
"""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

DATASETS = sa.table(
    "datasets", sa.column("id"), sa.column("columns", sa.JSON), sa.column("created_at")
)
JOBS = sa.table("jobs", sa.column("request", sa.JSON))
VERSIONS = sa.table("versions", sa.column("model"), sa.column("options", sa.JSON))
TURNED_ON = sa.text(
    "SELECT logs.key, logs.model, events.subject, events.created_at FROM logs "
    "JOIN events ON events.model = logs.model AND events.action = 'log_turned_on'"
)


def upgrade() -> None:
    outcome_datasets = op.create_table(
        "outcome_datasets",
        sa.Column("log", sa.Integer, nullable=False),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("id_column", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("log", "dataset", "id_column", name="pk_outcome_datasets"),
    )
    op.create_table(
        "erased_files",
        sa.Column("name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_erased_files"),
    )
    op.bulk_insert(
        outcome_datasets,
        [
            {"log": log, "dataset": dataset, "id_column": column.encode()}
            for log, dataset, column in _likely_outcomes(op.get_bind())
        ],
    )


def _likely_outcomes(connection: sa.Connection) -> set[tuple[int, str, str]]:
    given = {
        request.get(option)
        for request in connection.scalars(JOBS.select())
        for option in ("dataset", "test_dataset", "pruning_dataset")
    }
    targets: dict[str, set[str]] = {}
    for model, options in connection.execute(VERSIONS.select()):
        targets.setdefault(model, set()).add(_folded(options.get("target", "")))
    logs, found = connection.execute(TURNED_ON).all(), set()
    for dataset, columns, uploaded_at in connection.execute(DATASETS.select()):
        names = {_folded(column["name"]) for column in columns}
        for log, model, id_column, since in logs:
            fits = _folded(id_column) in names and not names.isdisjoint(targets.get(model, ()))
            if fits and uploaded_at >= since and dataset not in given:
                found.add((log, dataset, id_column))
    return found


def _folded(name: str) -> str:
    return name.strip().casefold()
