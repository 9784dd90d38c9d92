"""An uploaded list of JSON objects, or JSON Lines. Each object is a row."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid, may_be_numbers, place, split_lines
from graftwood.ingest.layout.header import name_columns
from graftwood.ingest.layout.rows import trimmed
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.wording import shown
from graftwood.trees.reading.categories import EXACT_INTEGERS

_BYTES_PER_CELL = 8


def read_json(text: str, options: ReadOptions, limits: Limits) -> Grid:
    rows, warnings = _parse(text, None), []
    if isinstance(rows, dict) and len(keys := list(_lists_of_rows(rows))) == 1:
        rows = rows[keys[0]]
        warnings.append(f"The rows are those under {shown(keys[0])}; all else is left out.")
    if not isinstance(rows, list):
        detail = 'The JSON must be a list of objects, one for each row: [{"age": 31}, {"age": 47}].'
        raise InputError("malformed_file", detail)
    return _grid(rows, None, warnings, options, limits)


def read_json_lines(text: str, options: ReadOptions, limits: Limits) -> Grid:
    texts = split_lines(text).str.strip_chars()
    lines = (texts != "").arg_true() + 1
    limits.check("rows", len(lines))
    rows = [_parse(*pair) for pair in zip(texts.filter(texts != ""), lines, strict=True)]
    return _grid(rows, lines, [], options, limits)


def is_json_lines(text: str) -> bool:
    """Whether the first line is a whole row."""
    line, _, rest = text.lstrip().replace("\r", "\n").partition("\n")
    try:
        first = line.startswith("{") and json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(first, dict) and bool(rest.strip() or not any(_lists_of_rows(first)))


def _lists_of_rows(document: dict[str, Any]) -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield key


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {shown(key)} twice")
    return row


# Unlike orjson, this takes the NaN that Python writes and keeps long integers whole.
_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _parse(text: str, line: int | None) -> Any:
    where = f"Line {line}" if line else "The file"
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        where = f"Line {line or error.lineno}, character {error.colno},"
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        found = f"{error.msg}, found {shown(text[error.pos : error.pos + 12])}"
        cause = "it is cut short" if cut else found
    except ValueError as error:
        cause = str(error)
    except RecursionError:
        cause = "it is nested too deeply"
    raise InputError("malformed_file", f"{where} is not valid JSON: {cause}.")


def _grid(
    rows: list[Any],
    lines: pl.Series | None,
    warnings: list[str],
    options: ReadOptions,
    limits: Limits,
) -> Grid:
    limits.check("rows", len(rows))
    keys: dict[str, Any] = {}
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            where = place(index, None if lines is None else lines[index])
            raise InputError("malformed_file", f"{where} is not an object of names and values.")
        keys |= row
    limits.check("columns", len(keys))
    limits.check("unpacked_bytes", len(rows) * len(keys) * _BYTES_PER_CELL)
    names, renamed = name_columns(trimmed(list(keys)), range(len(keys)))
    columns = []
    for key, name in zip(keys, names, strict=True):
        values = [row.get(key) for row in rows]
        kinds = set(map(type, values)) - {type(None)}
        if kinds & {list, dict}:
            warnings.append(f"Column {shown(name)} holds lists or objects, read as JSON text.")
        numeric = bool(kinds) and kinds <= {int, float} and may_be_numbers(name, options)
        numeric = numeric and all(value is None or abs(value) < EXACT_INTEGERS for value in values)
        try:
            cells = values if numeric else list(map(_spell, values))
            columns.append(pl.Series(name, cells, pl.Float64 if numeric else pl.String))
        except UnicodeEncodeError:
            detail = f"Column {shown(name)} holds a \\u escape that is only half of a character."
            raise InputError("malformed_file", detail) from None
    return Grid(columns, lines, warnings=warnings + renamed)


def _spell(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    return json.dumps(value, ensure_ascii=False)
