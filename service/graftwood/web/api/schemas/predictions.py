"""Scaffolding, to be deleted."""

from typing import Any

from marshmallow import fields, validate

from graftwood.schemas import schema_of
from graftwood.serving.results import Failure, Fallback
from graftwood.trees.document.records import FeatureJson
from graftwood.trees.inspection.reasons import Reason

FailureSchema, FallbackSchema = schema_of(Failure), schema_of(Fallback)
ReasonSchema, FeatureSchema = schema_of(Reason), schema_of(FeatureJson)


def reason_count(description: str, **options: Any) -> fields.Integer:
    about = {"description": description}
    return fields.Integer(validate=validate.Range(1, 100), metadata=about, **options)
