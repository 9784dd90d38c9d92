"""Events."""

from marshmallow import Schema, fields

from graftwood.web.api.schemas.common import PageQuerySchema, Text, about, page_of


class HistoryQuerySchema(PageQuerySchema):
    model = Text()


class EventSchema(Schema):
    id = fields.String()
    action = fields.String()
    actor = fields.String(allow_none=True, metadata=about("A key's id; null for a command."))
    model = fields.String(allow_none=True)
    version = fields.Integer(allow_none=True)
    previous = fields.Integer(
        allow_none=True, metadata=about("Where the alias pointed before, or the version's parent.")
    )
    subject = fields.String(allow_none=True, metadata=about("An alias, dataset or key, by name."))
    text = fields.String(allow_none=True, metadata=about("What was written, such as a note."))
    created_at = fields.DateTime()


EventPageSchema = page_of(EventSchema)
