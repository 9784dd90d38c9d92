"""An upload's form, and the dataset that it makes."""

from typing import Any

import orjson
from flask_smorest.fields import Upload
from marshmallow import Schema, ValidationError, fields, pre_load, validate
from werkzeug.datastructures import FileStorage

from graftwood.ingest.options import CHOICES, COLUMN_TYPES
from graftwood.registry.datasets import origin_of, reading_of
from graftwood.registry.records import Dataset
from graftwood.web.api.schemas.common import LARGEST_INTEGER, Text, about


def _is_file(part: object) -> None:
    if not isinstance(part, FileStorage):
        raise ValidationError("Must be a file. With curl, put @ before its path: file=@PATH.")


class JsonText(Text):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return orjson.loads(super()._deserialize(value, *args, **kwargs))
        except orjson.JSONDecodeError as error:
            raise ValidationError(f"Must be JSON: {error}.") from None


class Header(fields.Raw):
    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        is_digits = isinstance(value, str) and value.isdecimal() and len(value) < 10
        return int(value) if is_digits else value


def _text(description: str) -> Text:
    return Text(allow_none=True, metadata=about(description, example=""))


def _choice(option: str) -> fields.String:
    return fields.String(allow_none=True, validate=validate.OneOf(CHOICES[option]))


class ReadingSchema(Schema):
    name = _text("By default, the file's name.")
    format = _choice("format")
    encoding = _text("Such as cp1251. By default it is detected.")
    separator = _text("A comma, a tab, a semicolon, a bar, or a space for runs of spaces.")
    decimal = _choice("decimal")
    header = Header(allow_none=True, metadata=about("The header's line, or none.", example=""))
    sheet = _text("A workbook's sheet, by name.")
    date_order = _choice("date_order")
    unreadable = _choice("unreadable")
    keep_spellings = fields.Boolean(allow_none=True, metadata=about("Keep Yes and yes apart."))
    missing: fields.Field[Any] = fields.List(Text(), allow_none=True)
    types: fields.Field[Any] = fields.Dict(Text(), Text(), allow_none=True)


class UploadSchema(ReadingSchema):
    file = Upload(required=True, validate=_is_file, metadata=about("The table."))
    names = Upload(validate=_is_file, metadata=about("The names file of a C4.5 data file."))
    missing = JsonText(metadata=about('More missing tokens as JSON: `["-999"]`.', example=""))
    types = JsonText(
        metadata=about('Columns\' types as JSON, such as `{"zip": "categorical"}`.', example="")
    )

    @pre_load
    def drop_blanks(self, parts: dict[str, Any], **_: Any) -> dict[str, Any]:
        """Browsers send the inputs that were left empty, and those say nothing."""
        return {name: part for name, part in parts.items() if not _is_blank(part)}


class UploadWithRequestSchema(UploadSchema):
    request = JsonText(metadata=about("The JSON body, without `dataset`.", example=""))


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


class OriginSchema(Schema):
    file_name = fields.String(metadata=about("The name by which the upload is read."))
    parent = fields.String(allow_none=True, metadata=about("The dataset that was read again."))
    changes = fields.List(fields.String(), metadata=about("How this reading differs, for people."))


class DatasetSchema(Schema):
    id = fields.String()
    name = fields.String()
    rows = fields.Integer()
    columns = fields.List(fields.Nested(ColumnSchema))
    warnings = fields.List(fields.String())
    reading = fields.Dict(metadata=about("The reading options, with every guess filled in."))
    created_by = fields.String(allow_none=True, metadata=about("A key's id."))
    created_at = fields.DateTime()
    origin = fields.Nested(OriginSchema)

    def get_attribute(self, obj: Dataset, attr: str, default: Any) -> Any:
        if attr == "origin":
            return origin_of(obj)
        return reading_of(obj) if attr == "reading" else super().get_attribute(obj, attr, default)


class DatasetNameSchema(Schema):
    name = Text(required=True)


class UsingVersionSchema(Schema):
    model = fields.String()
    version = fields.Integer(attribute="number")


class UsingJobSchema(Schema):
    id = fields.String()
    kind = fields.String()
    model = fields.String()


class UsesSchema(Schema):
    grown = fields.List(fields.Nested(UsingVersionSchema))
    tested = fields.List(fields.Nested(UsingVersionSchema))
    pruned = fields.List(fields.Nested(UsingVersionSchema))
    scores = fields.List(fields.Nested(UsingJobSchema), metadata=about("Their files go with it."))
    unfinished = fields.List(fields.Nested(UsingJobSchema))


class ColumnProfileSchema(ColumnSchema):
    distinct = fields.Integer()
    min = fields.Raw(allow_none=True, metadata=about("Of numbers or dates."))
    max = fields.Raw(allow_none=True)
    commonest = fields.List(fields.Dict(), allow_none=True, metadata=about("Of text."))


class ProfileSchema(Schema):
    rows = fields.Integer()
    columns = fields.List(fields.Nested(ColumnProfileSchema))


class RowsQuerySchema(Schema):
    limit = fields.Integer(load_default=20, validate=validate.Range(1, 1000))
    cursor = fields.Integer(load_default=0, validate=validate.Range(0, LARGEST_INTEGER))


class RowsSchema(Schema):
    columns = fields.List(fields.String())
    items = fields.List(fields.List(fields.Raw(allow_none=True)))
    next = fields.String(allow_none=True)


class DownloadQuerySchema(Schema):
    part = fields.String(load_default="file", validate=validate.OneOf(["file", "names"]))


class DeletionQuerySchema(Schema):
    force = fields.Boolean(load_default=False, metadata=about("Even if versions grew on it."))
