"""The checks that several kinds of job make before a request is queued."""

from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.orm import Session

from graftwood.errors import InputError
from graftwood.jobs.kinds import kind
from graftwood.jobs.kinds.kind import Body
from graftwood.log.store.span import Span
from graftwood.registry.records import Dataset
from graftwood.trees.wording import shown

WARNINGS = "warnings"
"""The field of a stored request that holds the checks' warnings. A caller cannot set it."""


def refuse_unknown(body: Body, record: Any, *others: str) -> None:
    """Refuse an option that is neither a field of the kind's request nor one of `others`."""
    known = [*(field.name for field in fields(record) if field.name != WARNINGS), *others]
    for name, value in body.items():
        if name not in known and value is not None:
            detail = f"`{name}` is not an option of this job, which takes {', '.join(known)}."
            raise InputError("unknown_option", detail)


def dataset_with(session: Session, body: Body, option: str, needed: list[str]) -> Dataset:
    return kind.dataset_with(session, option, body[option], needed)


# The times between which a job reads a log.


@dataclass(frozen=True, kw_only=True)
class SpanRequest:
    """A time range of the log. Each end is ISO 8601 in UTC, or None for no limit."""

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
