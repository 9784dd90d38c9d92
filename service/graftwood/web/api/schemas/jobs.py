"""Requests that start jobs, and the jobs themselves."""

from collections.abc import Mapping
from typing import Any

from marshmallow import Schema, fields, post_dump, validate

from graftwood.jobs.kinds.checks import WARNINGS, as_asked
from graftwood.jobs.ledger import STATES
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.trees.options.choices import MAX_LEAVES
from graftwood.trees.options.comparison import FOLDS, METRIC
from graftwood.trees.options.declaration import Option
from graftwood.trees.options.growth import GROWTH_OPTIONS
from graftwood.trees.options.pruning import PRUNING_OPTIONS
from graftwood.trees.options.recipe import SEED
from graftwood.web.api.schemas.common import Flag, PageQuerySchema, Text, about, version_number
from graftwood.web.api.schemas.predictions import FailureSchema, reason_count
from graftwood.web.responses import MEDIA_TYPES

PRUNING_DATASET = about("rep: a dataset to prune by, new to the tree.", example=None)
GROUPS = about("Columns to break the report down by. The tree need not use them.", example=None)


def _option(option: Option, **more: Any) -> fields.Raw:
    """A field for a declared option, which checks the value when the job is submitted."""
    # The type is given bare, since `allow_none` adds null to it in the document.
    return fields.Raw(allow_none=True, metadata=option.json_schema() | {"type": option.type} | more)


def _options(options: Mapping[str, Option], example: object, **more: Any) -> fields.Dict:
    """A field for an object of declared options, such as `growth`."""
    properties = {name: option.json_schema() for name, option in options.items()}
    return fields.Dict(
        metadata={"properties": properties, "additionalProperties": False, "example": example},
        error_messages={"invalid": "Must be an object."},
        **more,
    )


class SubmissionHeadersSchema(Schema):
    idempotency_key = fields.String(
        data_key="Idempotency-Key",
        metadata=about("Send the same text with a retry to get the same job, not a second one."),
    )


class SubmissionSchema(Schema):
    promote = Text(
        allow_none=True,
        metadata=about("An alias to point at the new version.", example="staging"),
    )


class VersionRequestSchema(SubmissionSchema):
    decision = fields.Raw(
        allow_none=True,
        metadata=about(
            "How probabilities become a class: `{class, cutoff}`, or `{costs}` with the cost of "
            "each mistake by actual class. By default, the most probable class.",
            example=None,
        ),
    )
    folds = _option(FOLDS, example=10)
    max_leaves = _option(MAX_LEAVES, example=None)
    test_dataset = Text(allow_none=True, metadata=about("A dataset to evaluate on.", example=None))


class DataRequestSchema(VersionRequestSchema):
    dataset = Text(required=True, metadata=about("A dataset's id."))
    target = Text(allow_none=True, metadata=about("By default, the last column.", example="play"))
    ignore = fields.List(
        Text(), allow_none=True, metadata=about("Columns to leave out.", example=[])
    )
    weight = Text(allow_none=True, metadata=about("A numeric column of row weights.", example=None))
    class_weights = fields.Raw(
        allow_none=True, metadata=about("`balanced`, or a weight by class.", example=None)
    )
    holdout = fields.Raw(
        allow_none=True,
        metadata=about(
            "Rows to set aside and report on as `metrics.test`: `{fraction}` at random, "
            "the `{last}` fraction, or those from a date or number on, as `{column, from}`.",
            example=None,
        ),
    )
    groups = fields.List(Text(), allow_none=True, metadata=GROUPS)
    seed = fields.Integer(
        strict=True,
        allow_none=True,
        validate=validate.Range(SEED.least, SEED.most),
        metadata=about(SEED.description),
    )


class TrainRequestSchema(DataRequestSchema):
    growth = _options(GROWTH_OPTIONS, {"min_cases": 2}, allow_none=True)
    pruning = _options(PRUNING_OPTIONS, {"confidence": 0.25}, allow_none=True)
    pruning_dataset = Text(allow_none=True, metadata=PRUNING_DATASET)
    retrain = fields.Integer(
        strict=True,
        allow_none=True,
        metadata=about(
            "A version to train again: its options are repeated, and its edits by hand are kept.",
            example=None,
        ),
    )


class PruneRequestSchema(VersionRequestSchema):
    pruning = _options(PRUNING_OPTIONS, {"confidence": 0.1}, required=True)
    pruning_dataset = Text(allow_none=True, metadata=PRUNING_DATASET)


class CompareRequestSchema(DataRequestSchema):
    candidates = fields.List(
        fields.Dict(error_messages={"invalid": "Must be an object."}),
        allow_none=True,
        metadata=about(
            "Each is `{growth, pruning, class_weights, max_leaves}`. By default, a grid that suits "
            "the metric.",
            example=None,
        ),
    )
    metric = _option(METRIC)


class EvaluateRequestSchema(Schema):
    dataset = Text(required=True, metadata=about("A dataset with the features and the target."))
    holdout = fields.Raw(
        allow_none=True,
        metadata=about(
            "Measure only the rows that training on the dataset with this `holdout`, and with the "
            "version's target, weight and seed, would set aside.",
            example=None,
        ),
    )
    groups = fields.List(Text(), allow_none=True, metadata=GROUPS)


class JobQuerySchema(PageQuerySchema):
    state = fields.String(validate=validate.OneOf(STATES))
    model = Text()


class JobSchema(Schema):
    id = fields.String()
    kind = fields.String()
    model = fields.String()
    state = fields.String(validate=validate.OneOf(STATES))
    progress = fields.Float(metadata=about("From 0 to 1."))
    result = fields.Dict(
        allow_none=True,
        metadata=about("What it made.", example={"model": "golf", "version": 1}),
    )
    error = fields.Nested(FailureSchema, allow_none=True)
    request = fields.Dict(metadata=about("What was asked, with every default filled in."))
    warnings = fields.List(
        fields.String(),
        attribute=f"request.{WARNINGS}",
        metadata=about("Why it may be slow, and what to ask for in its place.", example=[]),
    )
    attempt = fields.Integer(metadata=about("How many times a worker has taken it."))
    cancel_requested = fields.Boolean()
    created_by = fields.String(
        attribute="submitted_by", allow_none=True, metadata=about("A key's id.")
    )
    created_at = fields.DateTime()
    started_at = fields.DateTime(allow_none=True)
    finished_at = fields.DateTime(allow_none=True)

    @post_dump
    def _set_warnings_apart(self, job: dict[str, Any], **_: object) -> dict[str, Any]:
        return job | {"request": as_asked(job["request"]), "warnings": job.get("warnings") or []}


# The request that starts a score job.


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
