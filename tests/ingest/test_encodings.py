"""Text in any common encoding is read with no option, and one that is not Unicode is named."""
# ruff: noqa: RUF001

from pathlib import Path

import pytest

from graftwood.ingest.formats.unpack import decode, encoding_warnings

FAULTS = Path(__file__).parents[1] / "faults"


def table(words, rows=12):
    words = words.split("|")
    lines = (f"{20 + n},{words[n % len(words)]},{('yes', 'no')[n % 2]}\n" for n in range(rows))
    return "age,city,class\n" + "".join(lines)


@pytest.mark.parametrize(
    ("name", "encoding", "column", "value"),
    [("czech-1250.csv", "cp1250", "věk", "Třebíč"), ("turkish-1254.csv", "cp1254", "yaş", "hayır")],
)
def test_a_file_from_a_regional_windows(read, name, encoding, column, value):
    dataset = read((FAULTS / name).read_bytes())
    assert column in dataset.frame.columns
    assert any(value in each.values for each in dataset.columns)
    assert dataset.reading.encoding == encoding
    assert f"read as {encoding}, which gives {column!r}" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "Zürich|Köln|München|Gießen"),
        ("cp1252", "Besançon|Orléans|Nîmes|Sète"),
        ("cp1252", "São Paulo|Brasília|Maceió"),
        ("cp1252", "Muñoz|Lee"),
        ("cp1252", "€20|€35"),
        ("cp1252", "don’t know|“yes”|no – never"),
        ("cp1250", "Łódź|Kraków|Gdańsk|Poznań"),
        ("cp1251", "Москва|Казань|Пермь"),
        ("cp1253", "Αθήνα|Πάτρα|Λάρισα"),
        ("cp932", "東京|大阪|さいたま"),
        ("gbk", "北京|上海|广州"),
        ("cp949", "서울|부산|대구"),
    ],
)
def test_a_code_page_is_detected_and_shown(encoding, words):
    text, found = decode(table(words).encode(encoding), None)
    assert text == table(words)
    [warning] = encoding_warnings(text, found)
    assert f"read as {found}, which gives '{words.split('|')[0].split()[0]}'" in warning


def test_degree_signs_among_figures_are_not_taken_for_another_script():
    text = "a,b,c\n" + "".join(f"0.{n},1.{7 * n},{n}°\n" for n in range(60))
    assert decode(text.encode("cp1252"), None)[0] == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("words", ["tea", "café|tea", "✓|✗", "a+AGE-b|~{c~}"])
def test_unicode_needs_no_warning(encoding, words):
    text, found = decode(table(words).encode(encoding), None)
    assert (text, found) == (table(words), encoding.removesuffix("-sig"))
    assert not encoding_warnings(text, found)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_in_the_last_row_of_a_large_file(read, encoding):
    content = (table("Rome|Oslo", 80_000) + "1,Zürich,no\n").encode(encoding)
    assert read(content).frame["city"][-1] == "Zürich"


def test_bytes_that_are_not_text_are_refused(refusal):
    assert refusal(bytes(range(256))).startswith("unreadable_file: The file is not text")
