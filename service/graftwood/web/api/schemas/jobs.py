"""Moved to `web.api.jobs`."""

from marshmallow import Schema

from graftwood.web.api.jobs import JobJson, SubmissionHeaders
from graftwood.web.api.schemas.common import Text, about

JobSchema, SubmissionHeadersSchema = JobJson, SubmissionHeaders


class SubmissionSchema(Schema):
    promote = Text(
        allow_none=True,
        metadata=about("An alias to point at the new version.", example="staging"),
    )
