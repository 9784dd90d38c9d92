"""Routes that replay logged rows with another version, or make a dataset of them."""

from flask import Response
from marshmallow import Schema

from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.jobs import accept_job
from graftwood.web.api.schemas.common import Text, about, version_number
from graftwood.web.api.schemas.jobs import JobSchema, SubmissionHeadersSchema
from graftwood.web.context import service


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


routes = RouteGroup("Challengers", "Trying another version on logged rows, and training on them.")


@routes.add(
    "POST",
    "/models/<name>/replay",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(ReplayRequestSchema),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def replay(name: str, body: Arguments) -> Response:
    """Replay a version over the logged rows

    The job's `result` says where it answers otherwise than production's version does on the same
    rows and, where outcomes are known, which was right and whether that could be chance.
    """
    return _accept_after_shipping("replay", name, body)


@routes.add(
    "POST",
    "/models/<name>/log/dataset",
    role="edit",
    headers=SubmissionHeadersSchema,
    body=json_body(LogDatasetRequestSchema, optional=True),
    returns=JobSchema,
    status=202,
    refuses=[409],
)
def make_log_dataset(name: str, body: Arguments) -> Response:
    """Make a dataset of the logged rows that have an outcome

    The job's `result` names it. Erasing an id reaches it, but expiry does not.
    """
    return _accept_after_shipping("log_dataset", name, body)


def _accept_after_shipping(kind: str, model: str, body: Arguments) -> Response:
    service().shipper.catch_up()  # so that the job reads what this process has just answered
    return accept_job(kind, model, body)
