"""Trying a case, on one version or on whichever is in production."""

from typing import Any, NotRequired, TypedDict

from flask import render_template, request

from graftwood.errors import GraftwoodError
from graftwood.registry import aliases
from graftwood.serving.answerer import Answerer
from graftwood.web.access import caller, requires, visible_signature
from graftwood.web.api.arguments import json_body, read_query
from graftwood.web.context import service

SHOWN_REASONS, SHOWN_PATHS = 5, 12


class Trial(TypedDict):
    row: dict[str, Any]
    reasons_for: NotRequired[str | None]


class ProductionQuery(TypedDict):
    model: str
    shown: int  # the version whose fields the form has


@requires("predict")
def try_version(name: str, number: int) -> str:
    _, answerer = service().catalog.choose(name, number)
    return render_template("version/answer.html", **_answer(answerer))


@requires("predict")
def try_production() -> str:
    query = read_query(ProductionQuery)
    number, answerer = service().catalog.choose(query["model"], aliases.PRODUCTION)
    return render_template("version/answer.html", production=number, **query, **_answer(answerer))


@requires("predict")
def try_alone() -> str:
    """A form to try a row, for a key that may only predict, and so cannot list the models."""
    own, context = sorted(caller().models or ()), dict[str, Any]()
    name = request.args.get("model", "").strip() or next(iter(own), "")
    if name:
        try:
            number, answerer = service().catalog.choose(name, aliases.PRODUCTION)
            context = {"number": number, "features": visible_signature(answerer)["features"]}
            if caller().may_explain:
                context["classes"] = answerer.tree.target.outputs[0].labels
            context["exposure"] = answerer.tree.target.exposure
        except GraftwoodError as error:
            context = {"error": error.detail}
    return render_template("version/try_alone.html", name=name, own=own, **context)


def _answer(answerer: Answerer) -> dict[str, Any]:
    trial = json_body(Trial).read()
    row, towards = dict.fromkeys(answerer.feature_names) | trial["row"], trial.get("reasons_for")
    if caller().may_explain:
        [answer], _ = answerer.uncounted().answer(
            [row], reasons=SHOWN_REASONS, reasons_for=towards, explain_limit=SHOWN_PATHS
        )
    else:
        [answer], _ = answerer.uncounted().answer([row])
    return {"answer": answer, "tree": answerer.tree, "towards": towards}
