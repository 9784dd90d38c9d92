"""Text that holds no table at all: a picture, a document or a letter."""

import re

from graftwood.errors import InputError
from graftwood.ingest.layout.rows import Row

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
    """`rows` are the first of `head`, divided by the separator that suits it best."""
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
