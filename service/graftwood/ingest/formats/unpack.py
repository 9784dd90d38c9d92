"""What a file is by its first bytes, and its text if it has any."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from graftwood.errors import InputError
from graftwood.ingest.grid import LINE_END
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import Format

_GZIP = b"\x1f\x8b"
_BINARY: dict[bytes, Format] = {b"PK\x03\x04": "xlsx", b"PAR1\x15": "parquet"}
_NOT_TABLES = {
    b"\x89PNG": "a PNG picture",
    b"\xff\xd8\xff": "a JPEG picture",
    b"GIF87a": "a GIF picture",
    b"GIF89a": "a GIF picture",
    b"%PDF-": "a PDF document",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "an XML document",
}
_BLOCK_BYTES = 1 << 20


def binary_format(start: bytes) -> Format | None:
    """None for what may be text. Refuses a file that is known to be no table."""
    for magic, kind in _NOT_TABLES.items():
        if start.startswith(magic):
            detail = f"The file is {kind}. Send CSV, xlsx, Parquet, JSON, ARFF or C4.5 data."
            raise InputError("unreadable_file", detail)
    return next((form for magic, form in _BINARY.items() if start.startswith(magic)), None)


def is_gzip(start: bytes) -> bool:
    return start.startswith(_GZIP)


def read_text(path: Path, encoding: str | None, subject: str, limits: Limits) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    limits.check("upload_bytes", path.stat().st_size, subject)
    content = path.read_bytes()
    if is_gzip(content):
        content = _gunzip(path, subject, limits)
    text, encoding = decode(content, encoding, subject)
    if not text or text.isspace():
        raise InputError("empty_file", f"{subject} is empty.")
    return text, encoding


def decode(content: bytes, encoding: str | None, subject: str = "The file") -> tuple[str, str]:
    advice = "If it is text in another encoding, name that in `encoding`."
    if encoding:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError as error:
            detail = f"{subject} is not {encoding} text, from byte {error.start + 1:,}. {advice}"
            raise InputError("unreadable_file", detail) from None
        except (LookupError, UnicodeError):
            raise InputError("invalid_option", f"`encoding`: {encoding} is not for text.") from None
    else:
        match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if match is None:
            detail = f"{subject} is not text in UTF-8, UTF-16 or Windows-1252. {advice}"
            raise InputError("unreadable_file", detail)
        text, encoding = str(match), match.encoding.replace("_", "-")
    if (nul := text.find("\0")) >= 0:
        line = 1 + sum(1 for _ in LINE_END.finditer(text, 0, nul))
        detail = f"{subject} is not text: line {line} holds a NUL character. {advice}"
        raise InputError("unreadable_file", detail)
    return text.removeprefix("\ufeff"), encoding


def _gunzip(path: Path, subject: str, limits: Limits) -> bytes:
    try:
        with gzip.open(path) as file:
            # Measured before any is kept, since the size that gzip records may be false.
            while file.read(_BLOCK_BYTES):
                limits.check("unpacked_bytes", file.tell(), subject)
            file.seek(0)
            content = file.read()
    except (EOFError, gzip.BadGzipFile, zlib.error):
        detail = f"{subject} is a gzip archive that is cut short or damaged."
        raise InputError("malformed_file", detail) from None
    if binary_format(content) or is_gzip(content):
        detail = f"{subject} is a gzip archive of something other than text. Send it unpacked."
        raise InputError("unreadable_file", detail)
    return content
