"""Give datasets' columns, and the versions grown on them, the way that their cells were read.

Release 0.1.0 kept a dataset's reading options for the whole file, and said in its warnings which
columns had a unit or a decimal mark. Both are in the database, so no file is opened. This is
written out in full, so that later changes to the service cannot alter it.
"""

import re
import zlib
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]
DATASETS = sa.table(
    "datasets",
    sa.column("id"),
    sa.column("columns", sa.JSON),
    sa.column("warnings", sa.JSON),
    sa.column("reading", sa.JSON),
)
VERSIONS = sa.table("versions", sa.column("id"), sa.column("dataset"))
PARTS = sa.table(
    "version_parts",
    sa.column("version_id"),
    sa.column("name"),
    sa.column("content", sa.LargeBinary),
)


def upgrade() -> None:
    connection = op.get_bind()
    dataset_ids: list[str] = list(connection.scalars(sa.select(DATASETS.c.id)))
    for dataset_id in dataset_ids:
        this_one = DATASETS.c.id == dataset_id
        _, columns, warnings, options = connection.execute(DATASETS.select().where(this_one)).one()
        own = {column["name"]: _own_reading(column, warnings, options) for column in columns}
        tokens = list(dict.fromkeys(token.strip(" \t\r\n\xa0") for token in options["missing"]))
        if not tokens and not any(own.values()):
            continue
        shared = {"missing": tokens, "separator": options["separator"]}
        columns = [column | {"reading": shared | own[column["name"]]} for column in columns]
        connection.execute(DATASETS.update().where(this_one).values({"columns": columns}))
        grown = sa.select(VERSIONS.c.id).where(VERSIONS.c.dataset == dataset_id)
        version_ids: list[str] = list(connection.scalars(grown))
        for version_id in version_ids:
            for part in ("grown", "pruned"):
                _add_reading(connection, version_id, part, shared, own)


def _own_reading(column: Json, warnings: list[str], options: Json) -> Json:
    if column["type"] == "date" and options["date_order"]:
        return {"date_order": options["date_order"]}
    if column["type"] != "numeric":
        return {}
    name = repr(column["name"])
    start = f"Column {name if len(name) <= 60 else name[:60] + '…'}: "
    notes = "\n".join(each.removeprefix(start) for each in warnings if each.startswith(start))
    unit = re.search(r"^the sign (.) is dropped", notes, re.MULTILINE)
    mark = None
    if example := re.search(r"^numbers such as (.*) are read as (\S+)\.$", notes, re.MULTILINE):
        mark = _mark_of(example[1], float(example[2])) or options["decimal"] or "."
    elif (options["decimal"], options["separator"]) == (",", ";"):
        mark = ","  # between other separators, a column of plain numbers may have had points
    elif unit and options["decimal"] == ".":
        mark = "."
    reading = {"decimal": mark, "unit": unit and unit[1]}
    return {key: value for key, value in reading.items() if value}


def _mark_of(written: str, number: float) -> str | None:
    """The one decimal mark with which the quoted text is this number."""
    bare = re.sub(r"\\xa0|\\u202f|[^0-9.,eE+-]", "", written)
    marks = []
    for mark, thousands in ((".", ","), (",", ".")):
        try:
            value = abs(float(bare.replace(thousands, "").replace(mark, ".")))
        except ValueError:
            continue
        if f"{value:.15g}" == f"{abs(number):.15g}":
            marks.append(mark)
    return marks[0] if len(marks) == 1 else None


def _add_reading(
    connection: sa.Connection, version_id: str, part: str, shared: Json, own: dict[str, Json]
) -> None:
    this_one = (PARTS.c.version_id == version_id) & (PARTS.c.name == part)
    content: bytes = connection.scalars(sa.select(PARTS.c.content).where(this_one)).one()
    document = orjson.loads(zlib.decompress(content))
    names = (feature["name"] for feature in document["features"])
    features = {name: own[name] for name in names if own.get(name)}
    if not features and not shared["missing"]:
        return
    document |= {"format": 2, "reading": shared | {"features": features}}
    content = zlib.compress(orjson.dumps(document), level=1)
    connection.execute(PARTS.update().where(this_one).values(content=content))
