"""An uploaded JSON table: a list of objects, JSON Lines, or a layout that pandas writes."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid, may_be_numbers, place, split_lines, wrong_width
from graftwood.ingest.layout.header import name_columns, starts_with_data
from graftwood.ingest.layout.rows import SAMPLE_ROWS, Row, is_figure, trimmed
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.trees.reading.categories import EXACT_INTEGERS
from graftwood.trees.wording import shown

_BYTES_PER_CELL = 8


def read_json(text: str, options: ReadOptions, limits: Limits) -> Grid:
    rows, warnings = _parse(text, None), []
    if isinstance(rows, list) and rows and all(isinstance(row, list) for row in rows):
        return _from_lists(None, rows, None, options, limits)
    if isinstance(rows, dict):
        if key := _key_of_lists(rows):
            return _from_lists(rows["columns"], rows[key], rows.get("index"), options, limits)
        if _holds_columns(rows):
            return _from_columns(rows, options, limits)
        if len(keys := list(_lists_of_rows(rows))) == 1:
            warnings.append(f"The rows are those under {shown(keys[0])}; all else is left out.")
            rows = _without_numbering(rows[keys[0]], rows.get("schema"))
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
    if not isinstance(first, dict):
        return False
    return bool(rest.strip()) or not (
        any(_lists_of_rows(first)) or _key_of_lists(first) or _holds_columns(first)
    )


def _without_numbering(rows: list[Any], schema: object) -> list[Any]:
    """With a schema, pandas writes a frame's unnamed index as one more column."""
    if isinstance(schema, dict) and schema.get("primaryKey") == ["index"]:
        for row in rows:
            if isinstance(row, dict) and isinstance(row.get("index"), int):
                del row["index"]
    return rows


def _key_of_lists(document: dict[str, Any]) -> str | None:
    """Where the rows are, if they are lists and their names stand apart under `columns`."""
    if isinstance(document.get("columns"), list):
        for key, rows in document.items():
            is_table = isinstance(rows, list) and rows and all(isinstance(r, list) for r in rows)
            if is_table and key not in ("columns", "index"):
                return key
    return None


def _holds_columns(document: dict[str, Any]) -> bool:
    """Whether it holds only lists of one length, or only objects that share keys."""
    parts = list(document.values())
    if parts and all(isinstance(part, dict) for part in parts):
        return all(not part.keys().isdisjoint(parts[0]) for part in parts)
    lengths = {len(part) if isinstance(part, list) else 0 for part in parts}
    return len(lengths) == 1 and lengths != {0} and not any(_lists_of_rows(document))


def _from_columns(document: dict[str, Any], options: ReadOptions, limits: Limits) -> Grid:
    """A list for each column, or an object for each column or for each row."""
    outer, parts = list(document), list(document.values())
    if isinstance(parts[0], list):
        return _from_lists(outer, list(zip(*parts, strict=True)), None, options, limits)
    inner = list({key: None for part in parts for key in part})
    limits.check("unpacked_bytes", len(outer) * len(inner) * _BYTES_PER_CELL)
    across = [[part.get(key) for key in inner] for part in parts]
    down = list(zip(*across, strict=True))

    def likeness(columns: Sequence[Sequence[Any]], index: list[str]) -> tuple[bool, bool, int]:
        """A column has one type, while rows are often numbered and are mostly the more numerous."""
        kinds = ({isinstance(v, str) for v in column if v is not None} for column in columns)
        return all(len(each) < 2 for each in kinds), all(map(is_figure, index)), len(index)

    if likeness(across, inner) >= likeness(down, outer):
        return _from_lists(outer, down, inner, options, limits)
    return _from_lists(inner, across, outer, options, limits)


def _from_lists(
    names: list[Any] | None,
    rows: Sequence[Sequence[Any]],
    index: object,
    options: ReadOptions,
    limits: Limits,
) -> Grid:
    """Without `names`, the first row may hold them. An `index` is kept unless it is of numbers."""
    limits.check("rows", len(rows) - (names is None))
    if names is None:
        first = [Row(0, trimmed(list(map(_spell, row)))) for row in rows[:SAMPLE_ROWS]]
        if all(isinstance(cell, str) for cell in rows[0]) and not starts_with_data(first):
            names, rows = list(rows[0]), rows[1:]
        else:
            names = [None] * len(rows[0])
    limits.check("columns", len(names))
    for at, row in enumerate(rows):
        if len(row) != len(names):
            raise wrong_width(place(at, None), len(row), len(names))
    keys = [_spell(name.get("name") if isinstance(name, dict) else name) for name in names]
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [()] * len(keys)
    labels = index if isinstance(index, list) and len(index) == len(rows) else []
    if not all(str(label).isdecimal() for label in labels):
        keys, columns = [None, *keys], [labels, *columns]
    return _typed_grid(keys, columns, None, [], options)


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
    values = ([row.get(key) for row in rows] for key in keys)
    return _typed_grid(list(keys), values, lines, warnings, options)


def _typed_grid(
    keys: Sequence[str | None],
    cells_by_column: Iterable[Sequence[Any]],
    lines: pl.Series | None,
    warnings: list[str],
    options: ReadOptions,
) -> Grid:
    names, renamed = name_columns(trimmed(keys), range(len(keys)))
    columns = []
    for name, values in zip(names, cells_by_column, strict=True):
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
