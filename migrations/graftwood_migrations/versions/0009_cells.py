"""Give each dataset a file of its cells, in place of the edition of the readers that found them.

This opens no file. `cells_digest` is null until `graftwood.datasets.migration` has written one.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

DATASETS = sa.table("datasets", sa.column("id"), sa.column("reading", sa.JSON))


def upgrade() -> None:
    op.add_column("datasets", sa.Column("cells_digest", sa.Text))
    connection = op.get_bind()
    for dataset_id, reading in connection.execute(DATASETS.select()).all():
        if reading.pop("edition", None) is not None:
            this_one = DATASETS.c.id == dataset_id
            connection.execute(DATASETS.update().where(this_one).values(reading=reading))
