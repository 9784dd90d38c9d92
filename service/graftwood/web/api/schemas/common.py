"""Fields and shapes that several resources share."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, validate

LARGEST_INTEGER = 2**31 - 1


def about(description: str, **more: Any) -> dict[str, Any]:
    """A field's documentation."""
    return {"description": description, **more}


class Text(fields.String):
    """Text that every database can store and compare."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> str:
        text: str = super()._deserialize(value, *args, **kwargs)
        if "\0" in text:
            raise ValidationError("Must not hold a NUL character.")
        return text


class Flag(fields.Boolean):
    """JSON's true or false, and nothing that only resembles one."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> bool:
        if not isinstance(value, bool):
            raise ValidationError("Must be true or false.")
        return value


def version_number(**options: Any) -> fields.Integer:
    return fields.Integer(validate=validate.Range(1, LARGEST_INTEGER), **options)


class PageQuerySchema(Schema):
    limit = fields.Integer(
        load_default=100, validate=validate.Range(1, 1000), metadata=about("Items on a page.")
    )
    cursor = Text(metadata=about("The `next` of the page before."))


def page_of(item: type[Schema]) -> type[Schema]:
    page: dict[str, fields.Field[Any]] = {
        "items": fields.List(fields.Nested(item)),
        "next": fields.String(
            allow_none=True, metadata=about("Give it as `cursor` for more. Null on the last page.")
        ),
    }
    return Schema.from_dict(page, name=item.__name__.removesuffix("Schema") + "PageSchema")
