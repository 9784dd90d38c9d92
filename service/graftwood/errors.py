"""Refusals that a user can act on. The web layer and the command line each render them once."""

import errno
import os


class GraftwoodError(Exception):
    """A refusal. `code` is stable for programs; `detail` names the cause and place for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InputError(GraftwoodError, ValueError):
    """A file, a cell or an option cannot be used as given."""


class LimitError(GraftwoodError):
    """The input is past a limit, which the detail names."""


class NotFoundError(GraftwoodError):
    """Nothing has that name or id."""


class ConflictError(GraftwoodError):
    """The request is sound, but the present state forbids it."""


class UnavailableError(GraftwoodError):
    """A part that the request needs is down; trying again later may work."""


class BusyError(GraftwoodError):
    """The caller must slow down; trying again later may work."""


def out_of_room(error: BaseException) -> UnavailableError | None:
    """The refusal for a failure to write, if a full disk caused it."""
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        # By its words, since Polars and XlsxWriter pass on the message and not the number.
        if (reason := os.strerror(number)) in str(error):
            return UnavailableError("storage_unavailable", f"A file cannot be written: {reason}.")
    return None
