"""A date in a tree is whole milliseconds since 1970 in UTC; people read it as ISO 8601."""

import math
from datetime import datetime, timedelta, timezone

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)  # noqa: UP017 - the Python export runs on 3.9
MILLISECOND = timedelta(milliseconds=1)


def format_date(milliseconds: float) -> str:
    """The shortest of a day, a second and a millisecond that says it all."""
    whole = math.floor(milliseconds)
    moment = (EPOCH + whole * MILLISECOND).replace(tzinfo=None)
    if whole % 86_400_000 == 0:
        return moment.date().isoformat()
    return moment.isoformat(timespec="milliseconds" if whole % 1000 else "seconds")


def parse_date(text: str) -> float:
    """Read ISO 8601, or raise ValueError. A time with no zone is in UTC."""
    moment = datetime.fromisoformat(text)
    return float((moment.replace(tzinfo=moment.tzinfo or EPOCH.tzinfo) - EPOCH) // MILLISECOND)
