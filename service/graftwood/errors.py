"""Refusals that a user can act on. The web layer and the command line each render them once."""


class GraftwoodError(Exception):
    """`code` is stable for programs; `detail` names the cause and the place for people."""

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
