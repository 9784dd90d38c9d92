"""What a caller may give as a table, and the form that uploads it."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from tempfile import TemporaryFile
from typing import Any, TypeAlias

Table: TypeAlias = Any
"""A pandas or Polars frame, a file's path, or a stored dataset's record or id."""
FRAME_FILE = "frame.parquet"


def to_json(value: object) -> str:
    """JSON, in which NumPy's numbers and pandas' lists of names are as good as Python's."""

    def plain(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"An option cannot be a {type(other).__name__}.")
        return other.tolist()

    return json.dumps(value, default=plain)


def is_path(data: Table) -> bool:
    return isinstance(data, str | os.PathLike)


def suffix_of(data: Table) -> str:
    return PurePath(data if is_path(data) else FRAME_FILE).suffix.lower()


def stored_id(data: Table) -> str | None:
    if isinstance(data, Mapping) and "origin" in data and isinstance(data.get("id"), str):
        return str(data["id"])
    is_id = isinstance(data, str) and data.startswith("ds_") and not Path(data).suffix
    return data if is_id and not Path(data).exists() else None


def _names_file(path: Path, reading: Mapping[str, Any]) -> Path | None:
    """The names file that is given or, as in C4.5, the one beside a data file."""
    if names := reading.get("names"):
        return Path(names).expanduser()
    is_c45 = path.suffix in (".data", ".test") and not reading.get("format")
    return beside if is_c45 and (beside := path.with_suffix(".names")).is_file() else None


def read_file(path: Path, reading: Mapping[str, Any]) -> Any:
    from graftwood.ingest.options import NO_LIMITS, ReadOptions
    from graftwood.ingest.read import read_grid
    from graftwood.schemas import load

    options = load(ReadOptions, {k: v for k, v in reading.items() if k != "names"})
    return read_grid(path, path.name, _names_file(path, reading), options, NO_LIMITS)


@contextmanager
def upload_form(
    data: Table, fields: dict[str, Any], only: Collection[str] = ()
) -> Iterator[dict[str, Any]]:
    """A table as the `data` and `files` of an upload. A frame goes as Parquet."""
    with ExitStack() as stack:
        files: dict[str, Any]
        if is_path(data):
            path = Path(data).expanduser()
            parts = {"file": path, "names": _names_file(path, fields)}
            files = {k: (p.name, stack.enter_context(p.open("rb"))) for k, p in parts.items() if p}
        else:
            from graftwood.client.frames import declared_types, to_polars

            rows = to_polars(data, only, only=bool(only))
            if not only:
                fields["types"] = declared_types(data, rows) | (fields.get("types") or {})
            rows.write_parquet(file := stack.enter_context(TemporaryFile()))
            files = {"file": (FRAME_FILE, file)}
        form = {
            name: value if isinstance(value, str) else to_json(value)
            for name, value in fields.items()
            if name != "names" and value not in (None, {})
        }
        yield {"data": form, "files": files}


def digest(form: Mapping[str, Any]) -> str | None:
    """What tells one upload from another. A pipe has none, since it can be read only once."""
    parts = [form["data"]]
    for name, file in form["files"].values():
        if not file.seekable():
            return None
        file.seek(0)
        parts += [name, hashlib.file_digest(file, "sha256").hexdigest()]
    return to_json(parts)
