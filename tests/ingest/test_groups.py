"""Putting rows in groups."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from graftwood.ingest.groups import MOST_GROUPS, groupings
from graftwood.ingest.typed import Column, TypedFrame


def group_of_each(cells, kind):
    data = TypedFrame(pl.DataFrame({"^x$": cells}), (Column("^x$", kind),))
    found = groupings(data, ["^x$", "absent"], np.arange(len(cells)))
    assert list(found) == ["^x$"]
    return [found["^x$"].names[code] for code in found["^x$"].codes]


@pytest.mark.parametrize(("kind", "cell"), [("numeric", float), ("ignored", str)])
def test_many_numbers_fall_in_bands(kind, cell):
    bands = [f"{low} to {low + 19}" for low in range(1, 100, 20) for _ in range(20)]
    assert group_of_each([*map(cell, range(1, 101)), None], kind) == [*bands, "(missing)"]


def test_few_values_are_each_a_group():
    days = pl.Series([date(2024, 3, 1), None, date(2024, 1, 1)]).cast(pl.Datetime("ms"))
    assert group_of_each(days, "date") == ["2024-03-01", "(missing)", "2024-01-01"]
    for kind, dtype in (("numeric", pl.Float64), ("categorical", pl.Enum(["a"]))):
        assert group_of_each(pl.Series([None], dtype=dtype), kind) == ["(missing)"]


def test_the_rarest_values_share_a_group():
    groups = group_of_each([f"v{at}" for at in range(200)] + ["z", "z"], "ignored")
    assert (len(set(groups)), groups[-1], groups.count("(all others)")) == (MOST_GROUPS, "z", 152)
