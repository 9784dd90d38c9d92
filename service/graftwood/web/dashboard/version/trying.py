"""Trying a case, on one version or on whichever is in production."""

from typing import Any

import numpy as np
from flask import render_template, request
from marshmallow import Schema, fields

from graftwood.errors import GraftwoodError
from graftwood.registry import aliases
from graftwood.serving.answerer import Answerer
from graftwood.web.access import caller, requires, visible_signature
from graftwood.web.api.arguments import json_body, read_query
from graftwood.web.context import service
from graftwood.web.dashboard.wording import step_label, why_class

SHOWN_REASONS, SHOWN_PATHS = 5, 12


class TrialSchema(Schema):
    row = fields.Dict(required=True)


class ProductionQuerySchema(Schema):
    model = fields.String(required=True)
    shown = fields.Integer(required=True)  # the version whose fields the form has


@requires("predict")
def try_version(name: str, number: int) -> str:
    _, answerer = service().catalog.choose(name, number)
    return render_template("version/answer.html", **_answer(answerer))


@requires("predict")
def try_production() -> str:
    query = read_query(ProductionQuerySchema())
    number, answerer = service().catalog.choose(query["model"], aliases.PRODUCTION)
    return render_template("version/answer.html", production=number, **query, **_answer(answerer))


@requires("predict")
def try_alone() -> str:
    """A form to try a row, for a key that may only predict, and so cannot list the models."""
    name, context = request.args.get("model", "").strip(), dict[str, Any]()
    if name:
        try:
            number, answerer = service().catalog.choose(name, aliases.PRODUCTION)
            context = {"number": number, "features": visible_signature(answerer)["features"]}
        except GraftwoodError as error:
            context = {"error": error.detail}
    return render_template("version/try_alone.html", name=name, **context)


def _answer(answerer: Answerer) -> dict[str, Any]:
    row = dict.fromkeys(answerer.feature_names) | json_body(TrialSchema).read()["row"]
    if not caller().may_explain:
        [answer], _ = answerer.uncounted().answer([row])
        return {"answer": answer}
    [answer], _ = answerer.uncounted().answer(
        [row], reasons=SHOWN_REASONS, explain_limit=SHOWN_PATHS
    )
    label = answerer.tree.classes.index(answer["class"])
    probabilities = np.array(list(answer["probabilities"].values()))
    return {
        "answer": answer,
        "reason": why_class(answerer.tree, label, probabilities),
        "path": [step_label(step, answerer.tree) for step in answer["explain"]["path"]],
    }
