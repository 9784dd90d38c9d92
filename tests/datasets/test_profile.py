import polars as pl
import pytest

from graftwood.datasets.stored import profile
from graftwood.ingest.typed import Column


@pytest.mark.parametrize(("kind", "hours"), [("time", 18), ("duration", 36)])
def test_the_range_of_times_is_shown_as_people_write_it(kind, hours):
    cells = pl.Series([hours * 3_600_000.0 + 5000, None, 36_005_000.0])
    figures = profile(Column("x", kind, 1, (), 2), cells)
    assert (figures["min"], figures["max"]) == ("10:00:05", f"{hours}:00:05")
