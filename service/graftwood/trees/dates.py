"""A date in a tree is whole milliseconds since 1970 in UTC; people read it as ISO 8601."""

import math
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


def format_date(milliseconds: float) -> str:
    """The shortest of a day, a second and a millisecond that says it all."""
    whole = math.floor(milliseconds)
    moment = (EPOCH + whole * MILLISECOND).replace(tzinfo=None)
    if whole % 86_400_000 == 0:
        return moment.date().isoformat()
    return moment.isoformat(timespec="milliseconds" if whole % 1000 else "seconds")


def parse_date(text: str) -> float:
    """A time with no zone is in UTC. Raises ValueError for anything but ISO 8601."""
    moment = datetime.fromisoformat(text)
    return float((moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MILLISECOND)
