"""ARFF, with dense or sparse rows."""

import re
from datetime import datetime

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import (
    Declaration,
    Grid,
    declared_grid,
    filled_lines,
    flatten,
    place,
    split_lines,
)
from graftwood.ingest.options import Limits
from graftwood.ingest.types.convert import Place, unnamed
from graftwood.trees.wording import shown

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# Commas and spaces both separate. The last choice catches a quote that is never closed.
_TOKEN = rf"""{_QUOTED}|[^\s,{{}}%'"][^\s,{{}}%]*|%.*|[{{}}'"]"""
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE_PART = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
_JAVA_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f",
    "a": "%p", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z", "%": "%%",
}  # fmt: skip
_BYTES_PER_CELL = 16


def read_arff(text: str, limits: Limits) -> Grid:
    all_lines = split_lines(text).str.strip_chars()
    declarations, date_formats, header_lines = _read_header(all_lines, limits)
    rows = all_lines.slice(header_lines).str.replace(r"^%.*", "")
    rows, lines = filled_lines(rows, header_lines + 1, limits)
    tokens = rows.str.extract_all(_TOKEN)
    if rows.str.contains("%", literal=True).any():
        tokens = tokens.list.filter(~pl.element().str.starts_with("%"))
    if rows.str.contains("{", literal=True).any():
        limits.check("unpacked_bytes", len(rows) * len(declarations) * _BYTES_PER_CELL)
        tokens = _fill_sparse(tokens, lines, declarations)
    cells = flatten(tokens, lines, len(declarations))
    for cell in cells.is_in(["'", '"', "{", "}"]).arg_true().head(1):
        index = cell // len(declarations)
        raise _malformed(place(index, lines[index]), f"{cells[cell]} has no partner")
    cells = cells.set(cells == "?", None)
    quoted = cells.filter(cells.str.starts_with("'") | cells.str.starts_with('"')).unique()
    if len(quoted):
        cells = cells.replace({token: _unquote(token) for token in quoted})
    grid = declared_grid(cells, lines, declarations)
    for index, date_format in date_formats.items():
        where = Place(declarations[index].name, grid.place)
        dates = _iso_dates(unnamed(grid.columns[index]), date_format, where)
        grid.columns[index] = dates.alias(where.column)
    return grid


def _read_header(lines: pl.Series, limits: Limits) -> tuple[list[Declaration], dict[int, str], int]:
    """The attributes, the formats of those that are dates, and the line of `@data`."""
    declarations: list[Declaration] = []
    date_formats: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        tokens = [token for token in re.findall(_TOKEN, line) if token[0] != "%"]
        keyword, where = tokens[0].lower() if tokens else "", f"Line {number}"
        if keyword == "@data" and declarations and len(tokens) == 1:
            return declarations, date_formats, number
        if keyword == "@attribute" and len(tokens) >= 3:
            declaration = _declare(_unquote(tokens[1]), tokens[2:], where)
            if declaration.type == "date" and len(tokens) > 3:
                date_formats[len(declarations)] = " ".join(map(_unquote, tokens[3:]))
            declarations.append(declaration)
            limits.check("columns", len(declarations))
        elif keyword not in ("", "@relation"):
            raise _malformed(where, f"expected `@attribute name type`, but found {shown(line)}")
    raise InputError("malformed_file", "The ARFF file has no `@data` line.")


def _declare(name: str, tokens: list[str], where: str) -> Declaration:
    kind = tokens[0].lower()
    if kind == "{":
        if tokens[-1] != "}" or {"'", '"', "{", "}"} & set(tokens[1:-1]):
            raise _malformed(where, f"a brace or quote in {shown(name)} has no partner")
        return Declaration(name, "categorical", tuple(dict.fromkeys(map(_unquote, tokens[1:-1]))))
    if kind in ("numeric", "real", "integer"):
        return Declaration(name, "numeric")
    if kind == "string":
        return Declaration(name, "categorical")
    if kind == "date":
        return Declaration(name, "date")
    raise _malformed(where, f"{shown(name)} has the type {shown(kind)}, which is not supported")


def _fill_sparse(rows: pl.Series, lines: pl.Series, declarations: list[Declaration]) -> pl.Series:
    """What `{index value, ...}` leaves out is zero, or the first declared value."""
    zeros = [
        _quote(column.values[0]) if column.values else "0" if column.type == "numeric" else "?"
        for column in declarations
    ]
    positions = {str(position): position for position in range(len(zeros))}
    filled = []
    for index, tokens in enumerate(rows.to_list()):
        fault = None
        if "{" in tokens[1:]:
            fault = "a weight in braces is not supported"
        elif tokens[:1] == ["{"]:
            given = dict(zip(tokens[1:-1:2], tokens[2:-1:2], strict=False))
            if tokens[-1] != "}" or 2 * len(given) != len(tokens) - 2:
                fault = "a sparse row must be `{index value, ...}` with each index once"
            tokens = zeros.copy()
            for position, token in given.items():
                if position in positions:
                    tokens[positions[position]] = token
                else:
                    fault = f"{shown(position)} is not an index from 0 to {len(zeros) - 1}"
        if fault:
            raise _malformed(place(index, lines[index]), fault)
        filled.append(tokens)
    return pl.Series(filled, dtype=pl.List(pl.String))


def _iso_dates(column: pl.Series, java_format: str, where: Place) -> pl.Series:
    def translate(part: re.Match[str]) -> str:
        if part[1] is not None:
            return part[1].replace("%", "%%")
        if part[0] not in _JAVA_DATE_FIELDS:
            cause = f"{shown(part[0])} in a date format is not supported"
            raise _malformed(f"Column {shown(where.column)}", cause)
        return _JAVA_DATE_FIELDS[part[0]]

    pattern, dates = _JAVA_DATE_PART.sub(translate, java_format), {}
    for text in column.drop_nulls().unique(maintain_order=True):
        try:
            dates[text] = datetime.strptime(text, pattern).isoformat()  # noqa: DTZ007
        except (ValueError, re.error):
            reason = f"is not a date of the form {shown(java_format)}"
            raise where.bad_cell((column == text).arg_true()[0], text, reason) from None
    return column.replace(dates)


def _quote(value: str) -> str:
    return "'" + value.replace("\\", "\\\\") + "'"


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _malformed(where: str, cause: str) -> InputError:
    return InputError("malformed_file", f"{where}: {cause}.")
