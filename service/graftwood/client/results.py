"""What the client returns, beside the API's own records."""

from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from graftwood import notebook
from graftwood.client.transport import path_of
from graftwood.errors import GraftwoodError

if TYPE_CHECKING:
    from graftwood.client.client import Client
    from graftwood.resources import VersionJson
    from graftwood.web.api.jobs import JobJson


class GraftwoodWarning(UserWarning):
    """Something that the server noticed, and that did not stop it."""


class Version:
    """A version of a model. Each field of its `record` is also an attribute, and a key.

    `job` is the finished job that made it, if this client waited for one.
    """

    def __init__(
        self, server: "Client", record: "VersionJson", job: "JobJson | None" = None
    ) -> None:
        self.server, self.record = server, record
        self.model, self.version = record["model"], record["version"]
        self.job = job

    @cached_property
    def tree(self) -> dict[str, Any]:
        """Its tree document."""
        path = path_of(self.model, "versions", self.version, "tree")
        document: dict[str, Any] = self.server.call("GET", path)
        return document

    def __getitem__(self, field: str) -> Any:
        return dict(self.record)[field]

    def __getattr__(self, field: str) -> Any:
        if field not in vars(self).get("record", ()):
            raise AttributeError(f"A version has no {field!r}.")
        return self[field]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.record]

    def __repr__(self) -> str:
        return f"<Version {self.model}@{self.version}>"

    def _repr_html_(self) -> str:
        """What a notebook shows: the version's name and its tree, or why that cannot be drawn."""
        try:
            picture = self.server.export(self, "svg", leaves=notebook.LEAVES).decode()
        except GraftwoodError as error:
            return f"<p>{escape(repr(self))} cannot be drawn. {escape(error.detail)}</p>"
        return f"<p>{escape(self.model)}, version {self.version}</p>{notebook.in_cell(picture)}"
