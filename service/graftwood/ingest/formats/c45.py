"""C4.5's format: a names file that declares the columns, and a data file without a header."""

import re
from collections.abc import Iterator

from graftwood.errors import InputError
from graftwood.ingest.grid import (
    LINE_END,
    Declaration,
    Grid,
    declared_grid,
    filled_lines,
    flatten,
    split_lines,
)
from graftwood.ingest.options import Limits
from graftwood.trees.wording import shown

# While a file is split, an escaped character hides as its code between NULs, which no text holds.
_ESCAPED = re.compile(r"\\([^\r\n])")
_HIDDEN = re.compile("\0([0-9]+)\0")
_ENTRY_END = re.compile(r"\.(?:\s+|$)")


def read_c45(data: str, names: str, limits: Limits) -> Grid:
    declarations = _read_names(names)
    limits.check("columns", len(declarations))
    rows = (
        split_lines(_hide(data))
        .str.replace(r"\|.*", "")
        .str.replace_all(r"[ \t]{2,}|\t", " ")
        .str.strip_chars()
        .str.strip_suffix(".")
    )
    rows, lines = filled_lines(rows, 1, limits)
    cells = flatten(rows.str.split(","), lines, len(declarations)).str.strip_chars()
    cells = cells.set(cells == "?", None)
    if "\\" in data:
        escaped = cells.filter(cells.str.contains("\0", literal=True)).unique()
        cells = cells.replace({cell: _reveal(cell) for cell in escaped})
    return declared_grid(cells, lines, declarations)


def _read_names(text: str) -> list[Declaration]:
    entries = _entries(_hide(text))
    line, classes = next(entries, (1, ""))
    if not classes or ":" in classes:
        raise _malformed(line, "the first entry must list the classes")
    declarations = [_declare(line, entry) for line, entry in entries]
    taken, target = {declaration.name for declaration in declarations}, "class"
    while target in taken:
        target += "_"
    return [*declarations, Declaration(target, "categorical", _values(line, classes))]


def _entries(text: str) -> Iterator[tuple[int, str]]:
    entry, start = "", 1
    for number, line in enumerate(LINE_END.split(text), 1):
        parts = _ENTRY_END.split(line.partition("|")[0].strip())
        for index, part in enumerate(parts, 1):
            start = start if entry else number
            entry = " ".join(f"{entry} {part}".split())
            if entry and (index < len(parts) or not entry.endswith((",", ":"))):
                yield start, entry
                entry = ""
    if entry:
        yield start, entry


def _declare(line: int, entry: str) -> Declaration:
    name, _, kind = (part.strip() for part in entry.partition(":"))
    if not name or not kind:
        raise _malformed(line, f"{shown(_reveal(entry))} is not `name: type` or `name: values`")
    name = _reveal(name)
    if kind == "continuous":
        return Declaration(name, "numeric")
    if kind == "ignore":
        return Declaration(name, "ignored")
    if re.fullmatch(r"discrete [0-9]+", kind):
        return Declaration(name, "categorical")
    return Declaration(name, "categorical", _values(line, kind))


def _values(line: int, listed: str) -> tuple[str, ...]:
    values = [value.strip() for value in listed.split(",")]
    if "" in values:
        raise _malformed(line, "a value in the list is empty")
    return tuple(dict.fromkeys(map(_reveal, values)))


def _hide(text: str) -> str:
    return _ESCAPED.sub(lambda match: f"\0{ord(match[1])}\0", text)


def _reveal(text: str) -> str:
    return _HIDDEN.sub(lambda match: chr(int(match[1])), text)


def _malformed(line: int, cause: str) -> InputError:
    advice = "If that file only describes the data, read the data alone, with `format` csv."
    return InputError("malformed_file", f"Line {line} of the names file: {cause}. {advice}")
