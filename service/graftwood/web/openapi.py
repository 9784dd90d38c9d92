"""The OpenAPI document, and interactive docs that need nothing but this server."""

import re
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from apispec.ext.marshmallow import MarshmallowPlugin, resolver
from flask import Blueprint, Flask, Response, render_template, send_from_directory
from flask_smorest import Api

from graftwood.resources import Problem
from graftwood.schemas import describe_field, schema_of
from graftwood.web.access import csrf_token, requires
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.responses import JSON, PROBLEM_JSON, STATUSES, json_response

DESCRIPTION = """\
Upload a table, train a decision tree on it, and ask that tree for predictions.

To try the routes here, sign in to the dashboard, or press **Authorize** and give a key.
Each route's `x-role` is the least role that may call it: `predict`, then `edit`, then `admin`.
"""
SWAGGER_UI = Path(str(files("flask_swagger_ui"))) / "dist"
STATIC = Path(__file__).with_name("static")
POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"


def register_api(app: Flask, groups: tuple[RouteGroup, ...]) -> None:
    """Add the routes to the application, with the pages that describe them."""
    for group in groups:
        app.register_blueprint(group.blueprint)
    app.register_blueprint(_pages(groups))


@cache
def _specification(groups: tuple[RouteGroup, ...]) -> dict[str, Any]:
    """It is made when first asked for, since that would be a sixth of a server's start."""
    about = {"title": "Graftwood", "version": version("graftwood"), "openapi_version": "3.1.0"}
    plugin = MarshmallowPlugin(lambda schema: resolver(schema).removesuffix("Json"))
    info = {"description": DESCRIPTION}
    api = Api(Flask(__name__), spec_kwargs={**about, "info": info, "marshmallow_plugin": plugin})
    api.ma_plugin.converter.add_attribute_function(describe_field)
    api.spec.components.security_scheme("bearer", {"type": "http", "scheme": "bearer"})
    for status in STATUSES.values():
        content = {PROBLEM_JSON: {"schema": schema_of(Problem)}}
        problem = {"description": HTTPStatus(status).phrase, "content": content}
        api.spec.components.response(f"Problem{status}", problem)
    error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    refusal = {"description": "A refusal", "content": {JSON: {"schema": error}}}
    api.spec.components.response("InferenceError", refusal)
    api.DEFAULT_ERROR_RESPONSE_NAME = None  # It describes flask-smorest's errors, not ours.
    for group in groups:
        api.register_blueprint(group.blueprint)
    specification = _with_open_answers(api.spec.to_dict())
    # An example made from the schema would have both `rows` and `columns`, which is refused.
    predict = specification["paths"]["/api/v1/models/{name}/predict"]["post"]
    rows = specification["components"]["schemas"]["PredictionRequest"]["properties"]["rows"]
    predict["requestBody"]["content"][JSON]["example"] = {"rows": rows["example"]}
    return specification


def _with_open_answers(specification: dict[str, Any]) -> dict[str, Any]:
    """Answers may gain fields, so a client made from the document must not refuse new ones."""
    schemas, seen = specification["components"]["schemas"], set[str]()
    pending = [specification["components"]["responses"]]
    for item in specification["paths"].values():
        pending += [each["responses"] for each in item.values() if "responses" in each]
    while pending:
        for name in set(re.findall(r"#/components/schemas/(\w+)", str(pending.pop()))) - seen:
            if schemas[name].get("additionalProperties") is False:
                del schemas[name]["additionalProperties"]
            seen.add(name)
            pending.append(schemas[name])
    return specification


def _pages(groups: tuple[RouteGroup, ...]) -> Blueprint:
    pages = Blueprint("docs", __name__)

    @pages.get("/openapi.json")
    @requires("open")
    def document() -> Response:
        return json_response(_specification(groups))

    @pages.get("/docs")
    @requires("open")
    def page() -> Response:
        headers = {"Content-Security-Policy": POLICY, "Cache-Control": "no-store"}
        return Response(render_template("docs.html", csrf=csrf_token()), headers=headers)

    @pages.get("/docs/docs.css")
    @requires("open")
    def styles() -> Response:
        return send_from_directory(STATIC, "docs.css")

    @pages.get("/docs/docs.js")
    @requires("open")
    def script() -> Response:
        return send_from_directory(STATIC, "docs.js")

    @pages.get("/docs/assets/<name>")
    @requires("open")
    def asset(name: str) -> Response:
        return send_from_directory(SWAGGER_UI, name)

    return pages
