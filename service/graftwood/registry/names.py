"""Making ids, and validating ids, names and labels before they reach a query."""

import re
import secrets
import time

from graftwood.errors import InputError

NAME_PATTERN = r"[a-z0-9][a-z0-9._-]{0,63}"
MAX_LABEL = 255


def new_id(prefix: str) -> str:
    """An id that is never used again and that sorts by age, so lists can page on it."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def is_name(text: str) -> bool:
    """Whether `text` could be a model's name, an alias or an id."""
    return re.fullmatch(NAME_PATTERN, text) is not None


def check_name(what: str, text: str) -> None:
    if not is_name(text):
        raise InputError(
            "invalid_name",
            f"{text[:80]!r} cannot name {what}: use up to 64 lower-case letters, digits, "
            "'.', '_' and '-', starting with a letter or a digit.",
        )


def check_label(what: str, text: str) -> None:
    """Validate a free-text name, such as a dataset's, which must fit on one line."""
    if not text.strip() or len(text) > MAX_LABEL or re.search("[\0-\x1f\x7f\ud800-\udfff]", text):
        raise InputError(
            "invalid_name", f"{what} needs 1 to {MAX_LABEL} characters and no control character."
        )
