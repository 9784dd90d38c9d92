"""Times of day and durations as a grid holds them: as text."""

import polars as pl

DAY = 86_400_000
"""In milliseconds."""


def time_text(milliseconds: pl.Series) -> pl.Series:
    """HH:MM:SS, and milliseconds if there are any."""
    return duration_text(milliseconds).str.replace(r"^(\d):", "0${1}:")


def duration_text(milliseconds: pl.Series) -> pl.Series:
    """H:MM:SS with hours past 24 and a sign if need be, and milliseconds if there are any."""
    length = pl.first().abs()
    text = pl.format(
        "{}{}:{}:{}.{}",
        pl.when(pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        length // 3_600_000,
        (length // 60_000 % 60).cast(pl.String).str.zfill(2),
        (length // 1000 % 60).cast(pl.String).str.zfill(2),
        (length % 1000).cast(pl.String).str.zfill(3),
    )
    return milliseconds.to_frame("cells").select(text.str.strip_suffix(".000")).to_series()
