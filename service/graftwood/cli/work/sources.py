"""The files that a command is given: tables, and saved trees."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import orjson

from graftwood.cli.terminal import warn
from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.schemas import load
from graftwood.settings import Settings
from graftwood.trees.document.validate import import_warnings, read_untrusted
from graftwood.trees.tree import Tree


@dataclass(frozen=True)
class Source:
    """A table's file, and how to read it. `names` is a C4.5 names file."""

    path: Path
    names: Path | None
    options: ReadOptions

    @classmethod
    def of(cls, path: Path, names: Path | None, reading: dict[str, Any]) -> Self:
        """A C4.5 data file finds its names file beside it, as it does in C4.5."""
        beside = path.with_suffix(".names")
        if path.suffix in (".data", ".test") and "format" not in reading and beside.is_file():
            names = names or beside
        return cls(path, names, load(ReadOptions, reading, whole="flag --read"))

    def companion(self, path: Path) -> Self:
        """The source for a test file. It shares these options if it is the same kind of file."""
        is_alike = path.suffix == self.path.suffix or (self.names and path.suffix == ".test")
        options = replace(self.options, types={}) if is_alike else ReadOptions()
        return type(self)(path, self.names if is_alike else None, options)

    def read(self) -> tuple[Grid, ReadOptions]:
        return read_grid(self.path, self.path.name, self.names, self.options, limits())


def limits() -> Limits:
    return Settings.from_environment().limits


def load_tree(path: Path) -> Tree:
    if not path.is_file():
        detail = f"There is no file {str(path)!r}. For a model on a server, give --url."
        raise InputError("invalid_tree", detail)
    try:
        document = orjson.loads(path.read_bytes())
    except orjson.JSONDecodeError as error:
        raise InputError("invalid_tree", f"{str(path)!r} is not a saved tree: {error}.") from None
    tree = read_untrusted(document)
    warn(import_warnings(document, tree))
    return tree
