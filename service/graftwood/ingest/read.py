"""An uploaded file to a dataset: bytes to a grid by the file's format, then to typed columns."""

import codecs
import re
from dataclasses import replace
from pathlib import Path, PurePath

from graftwood.errors import InputError
from graftwood.ingest.formats.arff import read_arff
from graftwood.ingest.formats.c45 import read_c45
from graftwood.ingest.formats.csv import LARGE_BYTES, read_clean_csv, read_csv
from graftwood.ingest.formats.json import is_json_lines, read_json, read_json_lines
from graftwood.ingest.formats.parquet import read_parquet
from graftwood.ingest.formats.unpack import (
    binary_format,
    decode,
    encoding_warnings,
    is_gzip,
    read_text,
)
from graftwood.ingest.formats.workbook.read import read_workbook
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import WORKBOOKS, Format, Limits, ReadOptions
from graftwood.ingest.typed import TypedFrame
from graftwood.ingest.types.columns import type_columns

_ARFF_START = re.compile(r"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
# Past a comment or a code fence too, so that the refusal speaks of JSON.
_JSON_START = re.compile(r'(?:\s|(?://|```)[^\r\n]*+)*+(?:\[\s*[\[\]{]|\{\s*["}])')
_FORMATS_BY_OPTION = {
    "separator": ("csv",),
    "header": ("csv", *WORKBOOKS),
    "sheet": WORKBOOKS,
    "encoding": ("csv", "json", "jsonl", "arff", "c45"),
}


def read_upload(
    path: Path,
    file_name: str,
    names_path: Path | None = None,
    options: ReadOptions | None = None,
    limits: Limits | None = None,
) -> TypedFrame:
    """Read a file as a typed table.

    `file_name` is the user's name for the file; `names_path` is a C4.5 names file.
    """
    limits = limits or Limits()
    grid, options = read_grid(path, file_name, names_path, options or ReadOptions(), limits)
    return type_columns(grid, options, limits)


def read_grid(
    path: Path, file_name: str, names_path: Path | None, options: ReadOptions, limits: Limits
) -> tuple[Grid, ReadOptions]:
    """The file's cells, and the options with every guess about the file filled in."""
    limits.check("upload_bytes", path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(LARGE_BYTES)
    form = binary_format(start)
    if options.format not in (None, form) and (form or options.format in (*WORKBOOKS, "parquet")):
        detail = f"`format` is {options.format}, but this file is {form or 'not'}."
        raise InputError("invalid_option", detail)
    if form:
        options = _settle(options, form, names_path)
        if form in WORKBOOKS:
            grid, options = read_workbook(path, options, limits)
        else:
            grid = read_parquet(path, options, limits)
    else:
        clean = None if names_path else _read_clean(path, start, file_name, options, limits)
        grid, options = clean or _read_text(path, file_name, names_path, options, limits)
    limits.check("columns", len(grid.columns))
    limits.check("rows", len(grid.columns[0]) if grid.columns else 0)
    return grid, options


def _read_clean(
    path: Path, start: bytes, file_name: str, options: ReadOptions, limits: Limits
) -> tuple[Grid, ReadOptions] | None:
    """Try to read a large CSV file without decoding all of it. Polars checks that it is UTF-8."""
    if len(start) < LARGE_BYTES or is_gzip(start):
        return None
    try:
        head, encoding = decode(start[: start.rfind(b"\n") + 1], options.encoding)
    except InputError:
        return None
    form = options.format or _guess_format(head, file_name)
    if form != "csv" or codecs.lookup(encoding).name != "utf-8":
        return None
    options = _settle(replace(options, encoding=encoding), form, None)
    return read_clean_csv(path, head, options, limits, _often_headerless(file_name))


def _read_text(
    path: Path, file_name: str, names_path: Path | None, options: ReadOptions, limits: Limits
) -> tuple[Grid, ReadOptions]:
    text, encoding = read_text(path, options.encoding, "The file", limits)
    form = options.format or ("c45" if names_path else _guess_format(text, file_name))
    settled = _settle(replace(options, encoding=encoding), form, names_path)
    warnings = encoding_warnings(text, encoding)
    if names_path:
        names, other = read_text(names_path, options.encoding, "The names file", limits)
        warnings = warnings or encoding_warnings(names, other)
        # One name cannot stand for two encodings when the files are read again.
        settled = settled if other == encoding else replace(settled, encoding=None)
        grid = read_c45(text, names, limits)
    elif form == "arff":
        grid = read_arff(text, limits)
    elif form == "csv":
        grid, settled = read_csv(text, settled, limits, _often_headerless(file_name))
    else:
        grid = (read_json if form == "json" else read_json_lines)(text, settled, limits)
    grid.warnings[:0] = warnings
    return grid, settled


def _settle(options: ReadOptions, form: Format, names_path: Path | None) -> ReadOptions:
    if (form == "c45") != (names_path is not None):
        raise InputError(
            "invalid_option",
            "A C4.5 data file needs its names file, sent as `names`. "
            "If this is a CSV file, set `format` to csv."
            if form == "c45"
            else f"`names` goes with a C4.5 data file, but `format` is {form}.",
        )
    for option, forms in _FORMATS_BY_OPTION.items():
        if getattr(options, option) is not None and form not in forms:
            detail = f"`{option}` is for {', '.join(forms)}, but this file is {form}."
            raise InputError("invalid_option", detail)
    return replace(options, format=form)


def _guess_format(text: str, file_name: str) -> Format:
    suffix = _suffix(file_name)
    if suffix == ".arff" or _ARFF_START.match(text):
        return "arff"
    if _JSON_START.match(text):
        return "jsonl" if is_json_lines(text) else "json"
    # A names file looks like CSV, but only describes the table in another file.
    return "c45" if suffix == ".names" else "csv"


def _often_headerless(file_name: str) -> bool:
    """Whether it is named as the UCI repository names its tables, which have no header."""
    return _suffix(file_name) in (".data", ".test")


def _suffix(file_name: str) -> str:
    return PurePath(file_name.lower().removesuffix(".gz")).suffix
