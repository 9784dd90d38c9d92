import polars as pl

from graftwood.cli.work.demo_table import EXAMPLE, ROWS, demo_csv


def test_the_table_depends_on_its_seed_alone():
    assert demo_csv() == demo_csv()
    assert demo_csv(1001) != demo_csv(1002)


def test_it_has_numbers_categories_and_gaps():
    loans = pl.read_csv(demo_csv())
    assert loans.height == ROWS
    assert loans.columns == [*EXAMPLE, "outcome"]
    assert {column.dtype for column in loans if column.has_nulls()} == {pl.Int64, pl.String}
    assert set(loans["outcome"]) == {"repaid", "defaulted"}
