"""JSON answers."""

import orjson
from flask import Response

JSON = "application/json"


def json_response(content: object, status: int = 200, content_type: str = JSON) -> Response:
    return Response(orjson.dumps(content), status, content_type=content_type)
