"""The commands' use of `graftwood.client`, with `train`, `edit` and `export` on a server.

--help loads this module, so it imports the tree's code late.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

from graftwood.cli import flags
from graftwood.cli.terminal import printable, warn
from graftwood.client import Client
from graftwood.client.transport import path_of
from graftwood.errors import GraftwoodError

if TYPE_CHECKING:
    from graftwood.cli.work.sources import Source
    from graftwood.trees.tree import Tree


@contextmanager
def connect(url: str) -> Iterator[Client]:
    """A client whose warnings and refusals are fit to show on a terminal."""
    try:
        with Client(url, warn=lambda warning: warn([warning])) as server:
            yield server
    except GraftwoodError as error:
        error.detail = printable(error.detail)
        raise


def pass_server(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flag --url, and call it with `server`, a client of that address."""

    @flags.url
    @wraps(command)
    def run(url: str, **given: Any) -> None:
        with connect(url) as server:
            command(server=server, **given)

    return run


def upload(server: Client, source: "Source") -> str:
    """Store a table as a dataset, and give its id."""
    reading = {name: value for name, value in source.options.as_dict().items() if value}
    return server.upload(source.path, names=source.names, **reading)["id"]


def train(
    url: str, model: str, source: "Source", test: "Source | None", request: dict[str, Any]
) -> tuple["Tree", dict[str, Any]]:
    with connect(url) as server:
        request = request | {"dataset": upload(server, source)}
        if test:
            request["test_dataset"] = upload(server, test)
        return _make_version(server, path_of(model, "train"), request, "Training")


def edit(
    url: str, choice: str, source: "Source | None", test: "Source | None", request: dict[str, Any]
) -> tuple["Tree", dict[str, Any]]:
    from graftwood.trees.editing.edits import parse_edits

    parse_edits(request["edits"])  # a mistake should not leave a dataset behind
    with connect(url) as server:
        parent = server.signature(choice)
        files = {"dataset": source, "test_dataset": test}
        request = request | {name: upload(server, each) for name, each in files.items() if each}
        path = path_of(parent["model"], "versions", parent["version"], "edit")
        return _make_version(server, path, request, "Editing")


def _make_version(
    server: Client, path: str, request: dict[str, Any], label: str
) -> tuple["Tree", dict[str, Any]]:
    from graftwood.trees.document.validate import read_untrusted

    version = server.version(server.submit(path, request, label)["result"] or {})
    return read_untrusted(version.tree), dict(version.record)


def export(url: str, choice: str, options: dict[str, Any]) -> bytes:
    with connect(url) as server:
        content: str | bytes = server.export(choice, **options)
    return content.encode() if isinstance(content, str) else content
