"""The target that the train form offers first."""

import pytest

from graftwood.ingest.labelled import default_target
from graftwood.ingest.typed import Column

FLAG, AMOUNT = Column("bad", "numeric", distinct=2), Column("debt", "numeric", distinct=900)
REGION = Column("region", "categorical", distinct=4)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([FLAG, REGION, AMOUNT], "bad"),
        ([FLAG, AMOUNT, REGION], "region"),
        ([Column("class", "categorical", distinct=3), FLAG], "class"),
        ([FLAG, Column("disease", "categorical", distinct=30)], "disease"),
        ([REGION, Column("note", "ignored", distinct=9)], "region"),
        ([AMOUNT, Column("day", "date", distinct=5)], None),
    ],
)
def test_it_is_the_last_column_only_if_that_can_be_meant(columns, expected):
    assert default_target(columns) == expected
