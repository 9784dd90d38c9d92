"""Log lines, as text or JSON, each with the id of the request that led to it."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

from graftwood.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(as_json=settings.log_format == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("graftwood").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


class _Lines(logging.Formatter):
    """A record's `facts`, given in `extra`, become fields of their own."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message, level = record.getMessage(), record.levelname.lower()
        trace = _trace(record.exc_info[1]) if record.exc_info else ""
        if not self._as_json:
            cause = f" [{request_id.get()}]" if request_id.get() else ""
            return f"{time} {level} {message}{cause}\n{trace}".rstrip()
        line = {"time": time, "level": level, "logger": record.name, "message": message}
        more = {"request_id": request_id.get(), **getattr(record, "facts", {}), "traceback": trace}
        return json.dumps(line | {name: x for name, x in more.items() if x not in (None, "")})


def _trace(error: BaseException | None) -> str:
    """Where it was raised and its type, but not its message, which may quote a user's row."""
    parts: list[str] = []
    while error is not None and len(parts) < 5:
        parts.append("".join(traceback.format_tb(error.__traceback__)) + type(error).__qualname__)
        error = error.__cause__
    return "\nwhich came from\n".join(parts)
