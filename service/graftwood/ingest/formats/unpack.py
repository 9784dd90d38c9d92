"""A file's text, unpacked and decoded."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from graftwood.errors import InputError
from graftwood.ingest.formats.signatures import binary_format
from graftwood.ingest.grid import LINE_END
from graftwood.ingest.limits import Limits

_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 20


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
            detail = f"{subject} is not {encoding} text, from {_place(error, encoding)}. {advice}"
            raise InputError("unreadable_file", detail) from None
        except (LookupError, UnicodeError):
            raise InputError("invalid_option", f"`encoding`: {encoding} is not for text.") from None
    elif not (where := _first_odd_byte(content)):
        # The guesser takes UTF-8 for Windows-1252 where a symbol such as a tick is common.
        text, encoding = content.decode(), "utf-8"
    else:
        match = from_bytes(content, cp_isolation=["utf_16", "cp1252"]).best()
        if match is None:
            detail = f"{subject} is not text in UTF-8, UTF-16 or Windows-1252{where}. {advice}"
            raise InputError("unreadable_file", detail)
        text, encoding = str(match), match.encoding.replace("_", "-")
    if (nul := text.find("\0")) >= 0:
        line = 1 + sum(1 for _ in LINE_END.finditer(text, 0, nul))
        detail = f"{subject} is not text: line {line} holds a NUL character. {advice}"
        raise InputError("unreadable_file", detail)
    return text.removeprefix("\ufeff"), encoding


def _first_odd_byte(content: bytes) -> str:
    try:
        content.decode()
    except UnicodeDecodeError as error:
        return f": it stops being UTF-8 at {_place(error, 'utf-8')}"
    return ""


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
