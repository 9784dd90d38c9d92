"""An upload's form, and the dataset that it makes."""

from typing import Any

import orjson
from flask_smorest.fields import Upload
from marshmallow import Schema, ValidationError, fields, pre_load, validate
from werkzeug.datastructures import FileStorage

from graftwood.ingest.schema import COLUMN_TYPES, FORMATS
from graftwood.web.api.schemas.common import Text, about


def _is_file(part: object) -> None:
    if not isinstance(part, FileStorage):
        raise ValidationError("Must be a file. With curl, put @ before its path: file=@PATH.")


class JsonText(Text):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return orjson.loads(super()._deserialize(value, *args, **kwargs))
        except orjson.JSONDecodeError as error:
            raise ValidationError(f"Must be JSON: {error}.") from None


class UploadSchema(Schema):
    file = Upload(required=True, validate=_is_file, metadata=about("CSV, ARFF or C4.5 data."))
    names = Upload(validate=_is_file, metadata=about("The names file of a C4.5 data file."))
    name = Text(metadata=about("By default, the file's name.", example=""))
    format = fields.String(validate=validate.OneOf(FORMATS))
    separator = Text(metadata=about("A comma, a tab, a semicolon or a bar.", example=""))
    types = JsonText(
        metadata=about('Columns\' types as JSON, such as `{"zip": "categorical"}`.', example="")
    )

    @pre_load
    def drop_blanks(self, parts: dict[str, Any], **_: Any) -> dict[str, Any]:
        """Browsers send the inputs that were left empty, and those say nothing."""
        return {name: part for name, part in parts.items() if not _is_blank(part)}


def _is_blank(part: str | FileStorage) -> bool:
    if isinstance(part, str):
        return not part
    empty = not part.filename and not part.stream.read(1)
    part.stream.seek(0)
    return empty


class ColumnSchema(Schema):
    name = fields.String()
    type = fields.String(validate=validate.OneOf(COLUMN_TYPES))
    missing = fields.Integer(metadata=about("How many cells have no value."))


class DatasetSchema(Schema):
    id = fields.String()
    name = fields.String()
    rows = fields.Integer()
    columns = fields.List(fields.Nested(ColumnSchema))
    warnings = fields.List(fields.String())
    reading = fields.Dict(metadata=about("The reading options, with every guess filled in."))
    created_by = fields.String(allow_none=True, metadata=about("A key's id."))
    created_at = fields.DateTime()
