"""Recognising a file's format by its first bytes, and decompressing and decoding its text."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

import chardet

from graftwood.errors import InputError
from graftwood.ingest.grid import LINE_END
from graftwood.ingest.options import Format, Limits
from graftwood.trees.wording import shown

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
    """The file's binary format, or None if it may be text. Raises for a known non-table."""
    for magic, kind in _NOT_TABLES.items():
        if start.startswith(magic):
            detail = f"The file is {kind}. Send CSV, a workbook, Parquet, JSON, ARFF or C4.5 data."
            raise InputError("unreadable_file", detail)
    form = next((form for magic, form in _BINARY.items() if start.startswith(magic)), None)
    # OpenDocument requires this to be the archive's first part.
    return "ods" if form == "xlsx" and start.startswith(b"mimetype", _FIRST_ZIP_NAME) else form


_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 20
# Unicode, and what spreadsheets commonly write. A table has few words to judge by, so each rarer
# candidate, such as a DOS, Mac, Thai or Baltic code page, would claim some Windows-1252 files.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
    "iso8859-10",  # Nordic. chardet turns a near miss here into Windows-1252, which helps that.
)
_ADVICE = "If it is text in another encoding, name that in `encoding`."
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_BETWEEN_WORDS = re.compile(r'[ \t\r\n,;|"]')
_LONGEST_WORD = 30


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
    """The text, and the name of its encoding, which is detected unless it is given."""
    encoding = encoding or _detect(content, subject)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        detail = f"{subject} is not {encoding} text, from {_place(error, encoding)}. {_ADVICE}"
        raise InputError("unreadable_file", detail) from None
    except (LookupError, UnicodeError):
        raise InputError("invalid_option", f"`encoding`: {encoding} is not for text.") from None
    if (nul := text.find("\0")) >= 0:
        line = 1 + sum(1 for _ in LINE_END.finditer(text, 0, nul))
        detail = f"{subject} is not text: line {line} holds a NUL character. {_ADVICE}"
        raise InputError("unreadable_file", detail)
    return text.removeprefix("\ufeff"), encoding


def encoding_warnings(text: str, encoding: str) -> list[str]:
    """A warning with a sample word for any encoding but Unicode, since it may be wrong."""
    if codecs.lookup(encoding).name.startswith("utf") or not (found := _BEYOND_ASCII.search(text)):
        return []
    at = found.start()
    before, after = text[max(at - _LONGEST_WORD, 0) : at], text[at : at + _LONGEST_WORD]
    word = _BETWEEN_WORDS.split(before)[-1] + _BETWEEN_WORDS.split(after)[0]
    return [
        f"The text is not Unicode, and is read as {encoding}, which gives {shown(word)}. "
        "If that is misspelled, save it as UTF-8, or upload it with the right `encoding`."
    ]


def _detect(content: bytes, subject: str) -> str:
    encoding = chardet.detect(
        content,
        max_bytes=len(content) + 1,  # the only accent may be in the last row
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
        prefer_superset=False,
    )["encoding"]
    if encoding is None:
        raise InputError("unreadable_file", f"{subject} is not text in a known encoding. {_ADVICE}")
    return "utf-8" if encoding in ("ascii", "utf-8-sig") else encoding


def _place(error: UnicodeDecodeError, encoding: str) -> str:
    before = error.object[: error.start].decode(encoding, "replace")
    return f"byte {error.start + 1:,}, on line {1 + sum(1 for _ in LINE_END.finditer(before))}"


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
