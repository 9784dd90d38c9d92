"""Detecting a CSV file's separator and quotes, repairing odd ones, and splitting its records.

Text that is no table at all, such as a web page or a letter, is refused here.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise

from graftwood.errors import InputError
from graftwood.ingest.layout.rows import SAMPLE_ROWS, Row, figure_columns, is_figure, trimmed
from graftwood.trees.reading.record import SPACES

# How some text formats that are not tables begin.

_STARTS = {
    r"(?:<!--.*?-->\s*)?<svg\b": "an SVG picture",
    r"P[1-6]\s+(?:#[^\r\n]*+\s+)*+[0-9]+\s+[0-9]+\s|P7\s+WIDTH": "a Netpbm picture",
    r"/\* XPM \*/|#define \w+_width ": "an X11 picture",
    r"%!": "a PostScript document",
    r"\{\\rtf": "an RTF document",
    r"<(?:[?!]|(?:html|head|body|div|table|p)[\s>])": "a web page or an XML document",
}
# In running text a comma is followed by a space, unless it is within a number.
_TIGHT_SEPARATOR = re.compile(r"\S\t|[;|]\S|[^0-9],\S|,[^0-9\s]")
_PHRASE = re.compile(r"(?:\b[^\W\d]++[-'\u2019.,;:!?]* ++){3}[^\W\d]")


def refuse_if_no_table(head: str, rows: list[Row]) -> None:
    """Raise for a picture, a document or prose. `rows` are `head` split by its separator."""
    for start, kind in _STARTS.items():
        if re.match(start, head.lstrip(), re.DOTALL):
            raise InputError("unreadable_file", f"The file is {kind}, not a table.")
    if _is_prose(head, rows):
        raise InputError(
            "unreadable_file",
            "The file is running text, not a table. If it is a table, name its `separator`.",
        )


def _is_prose(head: str, rows: list[Row]) -> bool:
    """Most of it is phrases, and nothing divides its lines into columns."""
    lines = [line for line in head.splitlines() if line.strip()]
    if 4 * sum(bool(_TIGHT_SEPARATOR.search(line)) for line in lines) > len(lines):
        return False
    has_names = len(rows) > 1 and not rows[0].cells[-1].endswith((".", "!"))
    if has_names and 5 * sum(row.filled > 1 for row in rows) > 4 * len(rows):
        widths = [len(row.cells) for row in rows]
        if 5 * max(map(widths.count, set(widths))) > 4 * len(rows):
            return False
    return 2 * sum(len(line) for line in lines if _PHRASE.search(line)) > sum(map(len, lines))


# Splitting records. Python's `csv` module defines what a file means.

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def records(
    text: str, separator: str, blank_lines: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it starts."""
    lines = (match[0] for match in _LINE.finditer(text))
    if separator == " ":  # any run of spaces and tabs
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if blank_lines or len(cells) > 1 or (cells and cells[0].strip(SPACES)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            "malformed_file",
            f"The row that starts on line {start} is not valid CSV ({error}). Check its quotes.",
        ) from None


# Detecting and repairing the dialect.

SEPARATORS = "\t;,|"
_HEAD_CHARACTERS = 1 << 16
_DOUBLE_QUOTED = r'"(?:[^"]|"")*+"'


def filled_rows(text: str, separator: str) -> Iterator[Row]:
    rows = (Row(line, trimmed(cells)) for line, cells in records(text, separator))
    return (row for row in rows if any(row.cells))


def guess_separator(text: str) -> str:
    """The one of `SEPARATORS` that gives the most rows of one width."""

    def fit(separator: str) -> tuple[int, bool, bool, int]:
        rows = _sample(text, separator)
        width, count = _usual_width(rows)
        if not count or (len(rows[0].cells) == 1 and 2 * count < len(rows)):
            return 0, separator == ",", False, 0
        # In `1,5;2,5` the comma fits as well as the semicolon, but only ever parts digits.
        filled = (row.cells[: row.extent] for row in rows)
        pairs = (pair for cells in filled for pair in pairwise(cells))
        decimal = separator == "," and all(a[-1:].isdigit() and b[:1].isdigit() for a, b in pairs)
        # In `a,b;;;` so does the semicolon, but it only pads the line.
        divides = any(row.extent > 1 for row in rows)
        return count, not decimal, divides, width

    return max(SEPARATORS, key=fit)


def upload_separator(text: str) -> str:
    """As `guess_separator`, but it may be a space. Refuses text that is no table."""
    separator, head = guess_separator(text), _head(text)
    rows = _sample(text, separator)
    spaced = _sample(requote(head, " "), " ")
    if _are_columns(spaced) and not _is_divided(rows, separator):
        separator, rows = " ", spaced
    refuse_if_no_table(head, rows)
    return separator


def tidy(text: str, separator: str, keeps_quotes: bool) -> tuple[str, list[str]]:
    """The text with ordinary quotes and line ends, and a warning for each repair."""
    warnings = ["Runs of spaces are taken to divide the columns."] if separator == " " else []
    if (stripped := _strip_strays(text, separator)) != text:
        warnings.append("Stray separators at the ends of the lines are ignored.")
    requoted = stripped if keeps_quotes else requote(stripped, separator)
    if requoted != stripped:
        warnings.append("Single quotes around cells are taken off.")
    return requoted, warnings


def requote(text: str, separator: str) -> str:
    """Turn single-quoted cells into double-quoted ones, unless one is unclosed, as `'90s` is."""
    head = _head(text)
    if "'" not in head:
        return text
    edge = re.escape(" \t" if separator == " " else separator) + r"\r\n"
    # An apostrophe may stand inside, as in 'O'Brien', but no cell may start there.
    inside = rf"(?:\\'|''(?![{edge}]|\Z)|(?![{edge}] *'[^{edge}])[^\r\n]){{0,1000}}?"
    inside = rf"(?>(?P<inside>{inside})'(?= *+(?:[{edge}]|\Z)|(?<=')[{edge}]))"
    cell = re.compile(
        rf"(?<![^{edge}])(?P<pad> ?+ {{0,40}}+)(?:{_DOUBLE_QUOTED}|(?P<open>'){inside}?)"
    )
    opened = [match for match in cell.finditer(head) if match["open"]]
    if not opened or any(match["inside"] is None for match in opened):
        return text

    def double(match: re.Match[str]) -> str:
        if match["inside"] is None:
            return match[0]
        value = re.sub(r"['\\]'", "'", match["inside"]).replace('"', '""')
        return f'{match["pad"]}"{value}"'

    return cell.sub(double, text)


def _strip_strays(text: str, separator: str) -> str:
    """Remove the commas or semicolons that pad lines if a spreadsheet mistook the separator."""
    strays = ",;".replace(separator, "")
    lines = [line for line in _head(text).splitlines() if separator in line]
    if not lines or not lines[0].endswith(tuple(strays)):
        return text
    last = lines[0].rpartition(separator)[2]
    is_padding = len(last) > 1 and not last.strip(strays)
    if not is_padding and 2 * sum(line.endswith(tuple(strays)) for line in lines) <= len(lines):
        return text
    quoted = rf"(?<![^{re.escape(separator)}\r\n]){_DOUBLE_QUOTED}"
    return re.sub(rf"({quoted})|(?<![{strays}])[{strays}]++(?![^\r\n])", r"\1", text)


def _head(text: str) -> str:
    """The first lines, whole."""
    head = text[:_HEAD_CHARACTERS]
    end = max(head.rfind("\n"), head.rfind("\r"))
    return head[:end] if len(text) > len(head) and end > 0 else head


def _sample(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):  # If it wins all the same, reading the file reports the fault.
        rows.extend(islice(filled_rows(text, separator), SAMPLE_ROWS))
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest width above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))


def _are_columns(spaced: list[Row]) -> bool:
    """Whether spaces really separate columns in these rows.

    Names and dates have spaces too, so most rows must agree on a width, and without figures all.
    """
    width, count = _usual_width(spaced)
    if count < 2 or len(spaced[0].cells) == 1:
        return False
    has_figures = bool(figure_columns([row for row in spaced if len(row.cells) == width]))
    if count == len(spaced):
        return has_figures or (width > 2 and count > 2)
    return has_figures and width > 2 and 3 * count > 2 * len(spaced)


def _is_divided(rows: list[Row], separator: str) -> bool:
    """Whether the separator parts the rows. A tab may be just one more space among figures."""
    _, count = _usual_width(rows)
    if not count:
        return False
    if separator == "\t":
        starts = [row.cells[0].split() for row in rows]
        if all(len(words) > 2 and all(map(is_figure, words[:3])) for words in starts):
            return False
        if count < len(rows) and len({row.filled for row in rows}) == 1:
            return False
    return 2 * count >= len(rows)
