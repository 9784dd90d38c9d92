"""Models, versions and aliases, with their tree documents and their history."""

from typing import Any

from marshmallow import Schema, fields, validate

from graftwood.resources import VersionJson
from graftwood.schemas import schema_of
from graftwood.trees.document.records import TreeJson
from graftwood.trees.evaluation.report import Sizes
from graftwood.web.api.schemas.common import Text, about, version_number
from graftwood.web.api.schemas.datasets import RowsQuerySchema

# The tree document and the pruning record. Both are sent as stored; these describe them.


class StageQuerySchema(Schema):
    stage = fields.String(load_default="pruned", validate=validate.OneOf(["pruned", "grown"]))


SizesSchema: Any = schema_of(Sizes)
TreeSchema: Any = schema_of(TreeJson)
VersionSchema: Any = VersionJson


class DiffQuerySchema(RowsQuerySchema):
    old = version_number(required=True, data_key="from")
    new = version_number(required=True, data_key="to")
    dataset = Text(metadata=about("Also find the rows of this dataset whose class changes."))


class DiffSchema(Schema):
    model = fields.String()
    old = fields.Integer(data_key="from")
    new = fields.Integer(data_key="to")
    options = fields.List(fields.Dict(), metadata=about("Those that differ: `{name, from, to}`."))
    metrics = fields.List(fields.Dict())
    held_out = fields.Dict(
        metadata=about("Each one's held-out figures, and whether they are from the `same_rows`.")
    )
    structure = fields.Dict(metadata=about("Where the two trees part ways."))
    rows = fields.Dict(allow_none=True, metadata=about("A page of the rows that change class."))
    paired = fields.Dict(
        allow_none=True, metadata=about("Which is right more often on the dataset's labelled rows.")
    )
    why_unpaired = fields.String(
        allow_none=True, metadata=about("Why `paired` is null, although a dataset was given.")
    )
