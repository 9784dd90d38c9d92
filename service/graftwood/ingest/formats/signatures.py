"""What a file is by its first bytes."""

from graftwood.errors import InputError
from graftwood.ingest.options import Format

_BINARY: dict[bytes, Format] = {
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xls",  # or another Office file, which its survey refuses
    b"PAR1\x15": "parquet",
}
_FIRST_ZIP_NAME = 30
_NOT_TABLES = {
    b"\x89PNG": "a PNG picture",
    b"\xff\xd8\xff": "a JPEG picture",
    b"GIF87a": "a GIF picture",
    b"GIF89a": "a GIF picture",
    b"%PDF-": "a PDF document",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "an XML document",
}


def binary_format(start: bytes) -> Format | None:
    """None for what may be text. Refuses a file that is known to be no table."""
    for magic, kind in _NOT_TABLES.items():
        if start.startswith(magic):
            detail = f"The file is {kind}. Send CSV, a workbook, Parquet, JSON, ARFF or C4.5 data."
            raise InputError("unreadable_file", detail)
    form = next((form for magic, form in _BINARY.items() if start.startswith(magic)), None)
    # OpenDocument requires this to be the archive's first part.
    return "ods" if form == "xlsx" and start.startswith(b"mimetype", _FIRST_ZIP_NAME) else form
