"""The file that says which installation a folder belongs to."""

import os
import re
import secrets
from pathlib import Path

from graftwood.settings import Settings

MARK = "installation"
UNMARKED_STREAM = re.compile(r"\d+-[0-9a-f]{16}")
"""As release 0.2.0 names the streams of a spool. It ignores today's, whose names are longer."""


def parse_mark(content: bytes) -> str | None:
    return next(iter(content.decode(errors="replace").split()), None)


def mark_folder(folder: Path, installation: str, *, replace: bool) -> None:
    """Unless it replaces the mark, this adds a line. The first counts, which settles any race."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / (f"{secrets.token_hex(8)}.partial" if replace else MARK)
    with path.open("a") as file:
        file.write(f"{installation}\n")
    sync(path)
    if replace:
        path.replace(folder / MARK)
    sync(folder)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class SpoolFolder:
    """The spool, as far as its owner is concerned."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.spool or settings.home / "spool"

    def read_mark(self) -> str | None:
        try:
            return parse_mark((self.path / MARK).read_bytes())
        except FileNotFoundError:
            return None

    def write_mark(self, installation: str, *, replace: bool = False) -> str:
        """Returns the owner, which is another if that came first."""
        mark_folder(self.path, installation, replace=replace)
        return self.read_mark() or installation

    def has_unmarked_streams(self) -> bool:
        return any(UNMARKED_STREAM.fullmatch(path.name) for path in self.path.glob("*"))
