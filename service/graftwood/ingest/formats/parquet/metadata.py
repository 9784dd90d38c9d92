"""What Arrow and pandas note in a Parquet file's metadata."""

import base64
import json

from graftwood.ingest.formats.flatbuffers import FlatTable

_CONTINUATION = b"\xff" * 4
_HEADER = 2  # its slot in Arrow's Message.fbs


def index_columns(metadata: dict[str, str]) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    try:
        listed = json.loads(metadata["pandas"])["index_columns"]
        return [name for name in listed if isinstance(name, str)]  # a range is not stored
    except (KeyError, RecursionError, TypeError, ValueError):
        return []


def arrow_schema(encoded: str) -> FlatTable:
    """Arrow's own types for the columns. To Parquet itself a duration is only an integer."""
    message = base64.b64decode(encoded)
    return FlatTable(message, 8 if message.startswith(_CONTINUATION) else 4).table(_HEADER)
