"""Declaring a route once, to get its access check, its argument parsing and its OpenAPI entry."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import lru_cache, wraps
from http import HTTPStatus
from typing import Any, TypeVar

from flask import Response, request
from flask_smorest import Blueprint

from graftwood.schemas import dump, schema_of
from graftwood.web.access import Access, requires
from graftwood.web.api.arguments import MULTIPART, Body, NoOptions, read_query, refuse_body
from graftwood.web.bounds import take_turn
from graftwood.web.responses import JSON, json_response

View = TypeVar("View", bound=Callable[..., Any])


class RouteGroup:
    """A group of routes. `blueprint` is what an application registers."""

    def __init__(
        self, name: str, description: str, prefix: str = "/api/v1", refusal: str = ""
    ) -> None:
        """`refusal` names the documented response of every failure, for another protocol."""
        self._refusal = refusal
        self.blueprint = Blueprint(name, __name__, url_prefix=prefix, description=description)

    def add(
        self,
        method: str,
        rule: str,
        *,
        role: Access,
        query: type | None = None,
        headers: type | None = None,
        body: Body | None = None,
        returns: type | None = None,
        also_returns: Mapping[str, dict[str, str]] | None = None,
        status: int = 200,
        refuses: Iterable[int] = (),
        operation: str = "",
    ) -> Callable[[View], View]:
        """Declare a route.

        The view is called with the rule's variables, and with `query` and `body` where they are
        declared, as their records. What it returns is dumped as the record `returns`, unless it is
        a finished `Response`. `headers` and `also_returns` (by content type) are for the docs.
        `refuses` lists the statuses that are the route's own, beside those that follow from its
        role, rule and body. `operation` names a view's second route.
        """
        # Callers send the same query again and again, and checking it costs more than a row does.
        checked_query: Callable[[bytes], object] = lru_cache(256)(
            lambda _text: read_query(query or NoOptions)
        )

        def declare(view: View) -> View:
            @wraps(view)
            def handle(**arguments: Any) -> Response:
                given = checked_query(request.query_string)
                if query:
                    arguments["query"] = copy(given)
                if body:
                    arguments["body"] = body.read()
                else:
                    refuse_body()
                take_turn()
                result = view(**arguments)
                if isinstance(result, Response):
                    return result
                if returns is None:
                    return Response(status=status, content_type=JSON)
                return json_response(dump(returns, result), status)

            refusals = {422, *refuses}
            refusals.update([404] if "<" in rule else [], [400, 413, 415] if body else [])
            refusals.update([] if role == "open" else [401, 403, 429, 503])
            places = {"query": query, "header": headers}
            responses = _responses(status, returns, refusals)
            if self._refusal:
                responses = {status: responses[status], "default": self._refusal}
            for kind, schema in (also_returns or {}).items():
                responses[status].setdefault("content", {})[kind] = {"schema": schema}
            handle.__name__ = operation or view.__name__
            handle.__dict__["takes_own_turn"] = True
            described = {
                "operationId": handle.__name__,
                "x-role": role,
                "security": [] if role == "open" else [{"bearer": []}],
                "parameters": [
                    {"in": at, "schema": _schema(each, text=True)}
                    for at, each in places.items()
                    if each
                ],
                "responses": responses,
            }
            if body:
                content = {
                    kind: {"schema": _schema(each, text=kind == MULTIPART)}
                    for kind, each in body.schemas.items()
                }
                described["requestBody"] = {"required": body.required, "content": content}
            documented = self.blueprint.doc(**described)(requires(role)(handle))
            self.blueprint.route(rule, methods=[method])(documented)
            return view

        return declare


def _schema(record: type | dict[str, str], *, text: bool = False) -> object:
    return record if isinstance(record, dict) else schema_of(record, text=text)


def _responses(status: int, returns: type | None, refusals: set[int]) -> dict[Any, Any]:
    success: dict[str, Any] = {"description": HTTPStatus(status).phrase}
    if returns:
        success["content"] = {JSON: {"schema": _schema(returns)}}
    return {status: success} | {refusal: f"Problem{refusal}" for refusal in sorted(refusals)}
