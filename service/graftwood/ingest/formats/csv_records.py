"""CSV records as Python's `csv` module reads them, which defines what a file means."""

import csv
import re
from collections.abc import Iterator

from graftwood.errors import InputError
from graftwood.trees.reading.record import SPACES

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
