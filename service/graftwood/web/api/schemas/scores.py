"""The request that starts a score job."""

from marshmallow import Schema, fields, validate

from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.web.api.downloads import MEDIA_TYPES
from graftwood.web.api.schemas.common import Flag, Text, about, version_number
from graftwood.web.api.schemas.predictions import reason_count


class ScoreRequestSchema(Schema):
    dataset = Text(required=True, metadata=about("A dataset with the model's features."))
    version = version_number(strict=True, allow_none=True)
    alias = Text(allow_none=True, metadata=about("By default, production.", example=None))
    format = fields.String(allow_none=True, validate=validate.OneOf(MEDIA_TYPES))
    missing = fields.String(allow_none=True, validate=validate.OneOf(MISSING_RULES))
    reasons = reason_count("Add columns for this many reasons.", strict=True, allow_none=True)
    node = Flag(allow_none=True, metadata=about("Add the deciding node.", example=False))
    log = Flag(
        allow_none=True,
        metadata=about(
            "Log the answers, if the log is on. By default, only if production serves the version.",
            example=None,
        ),
    )
    segment = Flag(allow_none=True, metadata=about("Add the segment's name.", example=False))
