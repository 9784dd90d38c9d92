"""Numbers, dates and categories as people write them."""

from datetime import datetime

import pytest


def column(*cells, separator=";", name="x"):
    return "\n".join([f"{name}{separator}y", *(f"{cell}{separator}a" for cell in cells)])


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["1,5", "2", "-0,25"], {}, [1.5, 2, -0.25]),
        (["1.234,5", "12.000"], {}, [1234.5, 12000]),
        (["1,234.5", "1,000,000"], {}, [1234.5, 1e6]),
        (["1 234,5", "1'000"], {}, [1234.5, 1000]),
        (["1,234", "5"], {"decimal": ","}, [1.234, 5]),
        (["1.234", "5"], {"decimal": ","}, [1234, 5]),
        (["$1,200.50", "$3"], {}, [1200.5, 3]),
        (["1e-9", "1e300", "3.0"], {}, [1e-9, 1e300, 3]),
        (["1,5", "NA", "n/a", "NaN", "null", "-", "#DIV/0!", "?"], {}, [1.5, *[None] * 7]),
        (["4", "-999", "-999.0", "gone"], {"missing": ["-999", "gone"]}, [4, None, None, None]),
    ],
)
def test_numbers(read, cells, options, numbers):
    assert read(column(*cells), **options).frame["x"].to_list() == numbers


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_doubtful_mark_is_asked_for_unless_another_column_settles_it(read, refusal, cell):
    assert "Row 2 (line 3), column 'x'" in (message := refusal(column("5", cell)))
    assert "`decimal`" in message
    dataset = read(f"x;z;y\n5;0,5;a\n{cell};1;b")
    assert dataset.frame["x"][1] == (1.234 if "," in cell else 1234)
    assert dataset.reading.decimal == ","


def test_a_column_with_both_marks_is_refused_by_row(refusal):
    assert "Row 3 (line 4)" in refusal(column("1,5", "2,25", "3.75"))


@pytest.mark.parametrize(
    ("cells", "options", "first"),
    [
        (["01/02/2024", "13/02/2024"], {}, "2024-02-01"),
        (["01/02/2024", "2/13/2024"], {}, "2024-01-02"),
        (["1.2.2024", "3.4.2024"], {"date_order": "day_first"}, "2024-02-01"),
        (["2024/02/01", "NA"], {}, "2024-02-01"),
        (["1-Feb-24", "March 5, 2024"], {}, "2024-02-01"),
        (["2/13/2024 12:05 AM", "2/14/2024 1:00 PM"], {}, "2024-02-13T00:05"),
    ],
)
def test_dates(read, cells, options, first):
    assert read(column(*cells), **options).frame["x"][0] == datetime.fromisoformat(first)


def test_the_order_of_day_and_month_is_never_guessed(refusal):
    assert "`date_order`" in refusal(column("01/02/2024", "03/04/2024"))
    assert "Row 3 (line 4)" in refusal(column("13/02/2024", "14/02/2024", "02/15/2024"))


def test_spellings_of_a_value_are_one_unless_kept_apart(read):
    text = column("Yes", "yes", " yes ", "no", "3", "3.0", "3")
    merged = read(text)
    assert merged.columns[0].values == ("3", "no", "yes")
    assert "`keep_spellings`" in merged.warnings[-1]
    assert read(text, keep_spellings=True).columns[0].values == ("3", "3.0", "Yes", "no", "yes")


def test_na_and_none_are_values_in_text(read):
    text = column("NA", "None", "DE", "?")
    assert read(text).columns[0].values == ("DE", "NA", "None")
    assert "`missing`" in read(text).warnings[0]
    assert read(text, missing=["NA"]).columns[0].missing == 2


def test_identifiers_are_left_out_unless_given_a_type(read):
    rows = (f"{i + 1},C{i * 37},{900 - i * 7},{1990 + i},{i % 2}" for i in range(12))
    text = "\n".join(["n,code,customer_id,year,y", *rows])
    kinds = [each.type for each in read(text).columns]
    assert kinds == ["ignored", "ignored", "ignored", "numeric", "numeric"]
    assert all("identifier" in warning for warning in read(text).warnings)
    forced = read(text, types={"n": "numeric", "code": "categorical"})
    assert [each.type for each in forced.columns[:2]] == ["numeric", "categorical"]
