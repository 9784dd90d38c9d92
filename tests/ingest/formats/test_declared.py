from datetime import date

import pytest

from graftwood.ingest.options import Limits

ARFF = r"""% a comment
@RELATION 'a test'
@attribute 'the size' REAL % another
@attribute kind{ z, '?', 'it\'s, 5%', "b c"}
@attribute class {yes,no}
@data
"""
NAMES = r"""| a comment
Play,
  Don't   Play.  | the classes
size: continuous. id: ignore
colour:
  discrete 5
class: z, a\,b, 1.5, \?.
"""


def test_arff_dense_and_sparse(read):
    rows = "1.5, '?', no % why\n\n% no row\n?,?,yes\n007\t'it\\'s, 5%'\tno\n{}\n{1 'b c', 2 ?}\n"
    dataset = read(ARFF + rows, "unnamed")
    assert dataset.columns[1].values == ("z", "?", "it's, 5%", "b c")
    assert dataset.frame.columns == ["the size", "kind", "class"]
    assert dataset.frame.rows() == [
        (1.5, "?", "no"),
        (None, None, "yes"),
        (7, "it's, 5%", "no"),
        (0, "z", "yes"),
        (0, "b c", None),
    ]


def test_arff_strings_and_dates(read, refusal):
    head = "@relation r\n@attribute s string\n@attribute d date 'dd/MM/yyyy'\n@data\n"
    dataset = read(head + "b,02/03/2024\na,?\n")
    assert dataset.columns[0].values == ("a", "b")
    assert dataset.frame["d"].dt.date().to_list() == [date(2024, 3, 2), None]
    assert "Row 1 (line 5), column 'd'" in refusal(head + "a,13/13/2024\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (ARFF, "empty_file"),
        (ARFF + "1,z\n", "Row 1 (line 7) is too short"),
        (ARFF + "1,z,no,no\n", "Row 1 (line 7) is too long"),
        (ARFF + "1,z,no\nbig,z,no\n", "Row 2 (line 8), column 'the size': 'big' is not a number"),
        (ARFF + "1,y,no\n", "column 'kind': 'y' is not among the declared values"),
        (ARFF + "1,z,'\n", "Row 1 (line 7): ' has no partner"),
        (ARFF + "{3 1}\n", "'3' is not an index from 0 to 2"),
        (ARFF + "{0 1, 0 2}\n", "each index once"),
        (ARFF + "{0 1\n", "a sparse row must be"),
        (ARFF + "1,z,no,{5}\n", "a weight"),
        ("@relation r\n@attribute a real\n", "no `@data`"),
        ("@relation r\n@attribute a relational\n@data\n", "Line 2: 'a' has the type"),
        ("@relation r\n@attribute a {x,y\n@data\n", "Line 2: a brace"),
        ("a,b\n1,2\n", "Line 1: expected"),
    ],
)
def test_arff_refusals(refusal, content, expected):
    assert expected in refusal(content, "table.arff")


def test_sparse_rows_count_as_unpacked(refusal):
    assert "unpacked bytes" in refusal(ARFF + "{}\n" * 9, limits=Limits(unpacked_bytes=100))


def test_c45(read):
    data = "|note\n01, a1, red, a\\,b, Don't  Play.|7\r\n\n?,a2,blue,\\?,Play\n2.,?,?,1.5,? .\n"
    dataset = read(data, "t.data", NAMES)
    assert [(column.name, column.type, column.values) for column in dataset.columns] == [
        ("size", "numeric", ()),
        ("id", "ignored", ()),
        ("colour", "categorical", ("blue", "red")),
        ("class", "categorical", ("z", "a,b", "1.5", "?")),
        ("class_", "categorical", ("Play", "Don't Play")),
    ]
    assert dataset.frame.rows() == [
        (1, "a1", "red", "a,b", "Don't Play"),
        (None, "a2", "blue", "?", "Play"),
        (2, None, None, "1.5", None),
    ]


@pytest.mark.parametrize(
    ("data", "names", "expected"),
    [
        ("| nothing\n", NAMES, "empty_file"),
        ("|x\n1,a,red,Play\n", NAMES, "Row 1 (line 2) is too short"),
        ("1,a,red,z,Stop\n", NAMES, "'Stop' is not among the declared values"),
        ("1,a\n", "x: continuous\n", "Line 1 of the names file: the first entry"),
        ("1,a\n", "a, b.\n\nx continuous\n", "Line 3 of the names file"),
        ("1,a\n", " ", "The names file is empty"),
    ],
)
def test_c45_refusals(refusal, data, names, expected):
    assert expected in refusal(data, "t.data", names)
