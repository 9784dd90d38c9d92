"""The marker file (the mark) that says which installation owns a storage or spool folder."""

import os
import re
import secrets
from pathlib import Path

from graftwood.settings import Settings

MARK = "installation"
UNMARKED_STREAM = re.compile(r"\d+-[0-9a-f]{16}")
"""The name of a spool file from release 0.2.0, which ignores our longer names."""


def parse_mark(content: bytes) -> str | None:
    return next(iter(content.decode(errors="replace").split()), None)


def mark_folder(folder: Path, installation: str, *, replace: bool) -> None:
    """Write a folder's mark. Without `replace` this appends, and the first line wins a race."""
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
    """Reads and writes the mark of the spool, the folder where log entries wait on disk."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.spool or settings.home / "spool"

    def read_mark(self) -> str | None:
        try:
            return parse_mark((self.path / MARK).read_bytes())
        except FileNotFoundError:
            return None

    def write_mark(self, installation: str, *, replace: bool = False) -> str:
        """Mark the spool as an installation's. Return its owner, who may have won a race."""
        mark_folder(self.path, installation, replace=replace)
        return self.read_mark() or installation

    def has_unmarked_streams(self) -> bool:
        return any(UNMARKED_STREAM.fullmatch(path.name) for path in self.path.glob("*"))
