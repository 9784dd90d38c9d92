import pytest

MEASURES = [f"{n}.5" for n in range(200)]


def table(cells):
    return "x,y\n" + "".join(f"{cell},k\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "kind", "expected", "warning"),
    [
        (["3", " 3.0 ", '"3"', "1e-9", "1e300"], "numeric", [3, 3, 3, 1e-9, 1e300], None),
        (["0", "0.5", "", "?"], "numeric", [0, 0.5, None, None], None),
        (["1", "NA", "NaN", "#DIV/0!"], "numeric", [1, None, None, None], "3 cells"),
        (["12", "007"], "categorical", ["12", "007"], "codes such as '007'"),
        (["12", " 007"], "categorical", ["12", "007"], "codes such as '007'"),
        (["DE", "NA", " ? ", " DE"], "categorical", ["DE", "NA", None, "DE"], "kept as a value"),
        (["2", "4", "5more"], "categorical", ["2", "4", "5more"], "row 3 (line 4)"),
        (['"1,5"', "2"], "numeric", [1.5, 2], "read as 1.5"),
        (["TRUE", "FALSE"], "categorical", ["TRUE", "FALSE"], None),
        (["", "?"], "ignored", [None, None], "is empty"),
    ],
)
def test_guesses(read, cells, kind, expected, warning):
    dataset = read(table(cells))
    assert (dataset.columns[0].type, dataset.columns[0].missing) == (kind, expected.count(None))
    assert dataset.frame["x"].to_list() == expected
    assert [warning in text for text in dataset.warnings] == ([True] if warning else [])


def test_the_whole_column_decides(read):
    assert read(table([""] * 200 + ["1"])).columns[0].type == "numeric"
    assert read(table([*range(200), "007"])).columns[0].type == "categorical"


def test_values_sort_as_numbers_or_by_code_point(read):
    assert read(table(["10", "9", "007"])).columns[0].values == ("007", "9", "10")
    assert read(table(["c", "é", "B", "a"])).columns[0].values == ("B", "a", "c", "é")


@pytest.mark.parametrize("stray", ["oops", "1e999"])
def test_a_stray_among_numbers_is_refused_until_the_type_is_given(read, refusal, stray):
    text = table([*MEASURES, stray])
    assert f"Row 201 (line 202), column 'x': '{stray}' is not a number" in refusal(text)
    assert "Row 201" in refusal(text, types={"x": "numeric"})
    assert len(read(text, types={"x": "categorical"}).columns[0].values) == 201
    assert read(text, types={"x": "ignored"}).frame["x"][-1] == stray


def test_dates(read, refusal):
    dataset = read(table(["1970-01-02", "1970-01-01T02:00:00+01:00", ""]))
    assert dataset.frame["x"].to_physical().to_list() == [86_400_000, 3_600_000, None]
    assert "Row 2 (line 3), column 'x'" in refusal(table(["2024-02-01", "2024-02-30"]))


def test_bad_options(refusal):
    assert "no column 'X'. Did you mean 'x'?" in refusal(table([1]), types={"X": "numeric"})
    assert "invalid_option: types['x'] must" in refusal(table([1]), types={"x": "float"})
    assert "invalid_option: separator must" in refusal(table([1]), separator="ab")
    assert "invalid_option: format must" in refusal(table([1]), format="doc")
