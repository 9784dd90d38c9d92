"""Building responses: JSON, or a file to download."""

import re
from typing import BinaryIO

import orjson
from flask import Response, send_file

JSON = "application/json"


def json_response(content: object, status: int = 200, content_type: str = JSON) -> Response:
    return Response(orjson.dumps(content), status, content_type=content_type)


MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
}


def attachment(file: BinaryIO, name: str, media_type: str = "application/octet-stream") -> Response:
    """Send a file as a download, under a name that is safe in a header and on a disk."""
    name = re.sub(r'[\x00-\x1f\x7f/\\"]', "_", name)
    response = send_file(file, media_type, as_attachment=True, download_name=name)
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response
