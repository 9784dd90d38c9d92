"""The times between which a job reads a log."""

from dataclasses import dataclass
from datetime import UTC, datetime

from graftwood.errors import InputError
from graftwood.ingest.wording import shown
from graftwood.jobs.kinds.kind import Body
from graftwood.registry.log.span import Span


@dataclass(frozen=True, kw_only=True)
class SpanRequest:
    """Each is ISO 8601 in UTC, or None for the log's own end."""

    since: str | None = None
    until: str | None = None

    def span(self, model: str, *, only_with_outcome: bool = False) -> Span:
        since, until = _moment("since", self.since), _moment("until", self.until)
        return Span(model, since, until, only_with_outcome)


def check_span(body: Body) -> tuple[str | None, str | None]:
    """A body's `since` and `until`, as a request stores them."""
    since, until = _moment("since", body.get("since")), _moment("until", body.get("until"))
    if since and until and since >= until:
        raise InputError("invalid_option", "`since` must be earlier than `until`.")
    return since.isoformat() if since else None, until.isoformat() if until else None


def _moment(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        detail = f"`{option}` must be like 2024-03-31 or 2024-03-31T14:30Z, not {shown(text)}."
        raise InputError("invalid_option", detail) from None
