"""Scaffolding, to be deleted."""

from typing import Any

from marshmallow import fields, validate

from graftwood.schemas import schema_of
from graftwood.serving.results import Failure, Fallback
from graftwood.trees.inspection.reasons import Reason
from graftwood.web.api.predictions import Feature

FailureSchema, FallbackSchema = schema_of(Failure), schema_of(Fallback)
ReasonSchema, FeatureSchema = schema_of(Reason), schema_of(Feature)


def reason_count(description: str, **options: Any) -> fields.Integer:
    about = {"description": description}
    return fields.Integer(validate=validate.Range(1, 100), metadata=about, **options)
