"""Requests for the jobs that read a log."""

from marshmallow import Schema

from graftwood.web.api.schemas.common import Text, about, version_number


class SpanSchema(Schema):
    since = Text(
        allow_none=True,
        metadata=about("Only entries from this ISO 8601 date or time on, in UTC.", example=None),
    )
    until = Text(allow_none=True, metadata=about("Only entries before this.", example=None))


class ReplayRequestSchema(SpanSchema):
    version = version_number(required=True, strict=True, metadata=about("The version to try."))
    against = version_number(
        allow_none=True,
        strict=True,
        metadata=about("The version to compare with. By default, production's.", example=None),
    )


class LogDatasetRequestSchema(SpanSchema):
    name = Text(allow_none=True, metadata=about("What to call the dataset.", example=None))
