"""An uploaded file to a dataset: bytes to text, text to a grid, the grid to typed columns."""

import re
from dataclasses import replace
from pathlib import Path, PurePath

from charset_normalizer import from_bytes

from graftwood.errors import InputError
from graftwood.ingest.arff import read_arff
from graftwood.ingest.c45 import read_c45
from graftwood.ingest.columns import type_columns
from graftwood.ingest.delimited import guess_separator, read_delimited
from graftwood.ingest.schema import Dataset, Format, Limits, ReadOptions

_ARFF_START = re.compile(r"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)


def read_upload(
    path: Path,
    file_name: str,
    names_path: Path | None = None,
    options: ReadOptions | None = None,
    limits: Limits | None = None,
) -> Dataset:
    """`file_name` is the user's name for the file; `names_path` is a C4.5 names file."""
    options, limits = options or ReadOptions(), limits or Limits()
    text = _read_text(path, "The file", limits)
    form = options.format or _guess_format(text, file_name, names_path is not None)
    if (form == "c45") != (names_path is not None):
        raise InputError(
            "invalid_option",
            "A C4.5 data file needs its names file, sent as `names`. "
            "If this is a CSV file with a header, set `format` to csv."
            if form == "c45"
            else f"`names` goes with a C4.5 data file, but `format` is {form}.",
        )
    if form != "csv" and options.separator:
        raise InputError("invalid_option", f"`separator` is for CSV, but this file is {form}.")
    if names_path is not None:
        grid = read_c45(text, _read_text(names_path, "The names file", limits), limits)
    elif form == "arff":
        grid = read_arff(text, limits)
    else:
        separator = options.separator or guess_separator(text)
        options = replace(options, separator=separator)
        grid = read_delimited(text, separator, limits)
    del text
    return type_columns(grid, replace(options, format=form), limits)


def _read_text(path: Path, subject: str, limits: Limits) -> str:
    limits.check("upload_bytes", path.stat().st_size, subject)
    match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(
            "unreadable_file", f"{subject} is not text in UTF-8, UTF-16 or Windows-1252."
        )
    if not text or text.isspace():
        raise InputError("empty_file", f"{subject} is empty.")
    return text


def _guess_format(text: str, file_name: str, has_names: bool) -> Format:
    suffix = PurePath(file_name).suffix.lower()
    if has_names:
        return "c45"
    if suffix == ".arff" or _ARFF_START.match(text):
        return "arff"
    # These have no header: read as CSV, their first row would be lost.
    return "c45" if suffix in (".data", ".test", ".names") else "csv"
