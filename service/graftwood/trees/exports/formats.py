"""The export formats, by name."""

import pkgutil
from collections.abc import Collection
from typing import NamedTuple

from graftwood.errors import InputError
from graftwood.trees.evaluation.report import StoppingCount
from graftwood.trees.exports.stopping import missing_note, stopping_warning
from graftwood.trees.tree import Tree


class ExportFormat(NamedTuple):
    """A way to write a tree. `writer` is `module:function` in this folder, loaded when used."""

    writer: str
    suffix: str
    media_type: str
    about: str


class VersionFormat(NamedTuple):
    suffix: str
    media_type: str
    about: str


FORMATS = {
    "text": ExportFormat("text:listing", "txt", "text/plain", "the indented listing"),
    "rules": ExportFormat("text:rules", "rules.txt", "text/plain", "if-then rules"),
    "json": ExportFormat("text:document", "json", "application/json", "the tree alone"),
    "svg": ExportFormat("pictures.svg:write", "svg", "image/svg+xml", "a picture"),
    "dot": ExportFormat("pictures.dot:write", "dot", "text/vnd.graphviz", "for Graphviz"),
    "sql": ExportFormat("sql.query:write", "sql", "application/sql", "one SELECT"),
    "python": ExportFormat("python:write", "py", "text/x-python", "a module with no dependencies"),
    "pmml": ExportFormat("pmml:write", "pmml", "application/xml", "a PMML 4.4 TreeModel"),
    "onnx": ExportFormat("onnx:write", "onnx", "application/octet-stream", "for ONNX Runtime"),
}
VERSION_FORMATS = {
    "report": VersionFormat("html", "text/html", "one file for a committee, laid out for A4"),
    "bundle": VersionFormat(
        "bundle.json", "application/json", "for another server, with options, figures and notes"
    ),
}
"""The formats that hold more than the tree, so that only a server can write them."""
STOPPING = ("rules", "sql", "pmml", "onnx")
"""The formats that stop at a missing value. Their writers take a `note` that says so."""


def export(tree: Tree, format: str, count: StoppingCount | None = None, **options: str) -> bytes:
    """A tree as a file. `count` is what stopping changes, if known; `options` are those of sql."""
    check_options(format, options)
    write = pkgutil.resolve_name(f"{__package__}.{FORMATS[format].writer}")
    content: str | bytes
    if format in STOPPING:
        warnings = export_warnings(tree, format, count, **options)
        note = " ".join([missing_note(tree, options.get("missing", "stop")), *warnings])
        content = write(tree, note, **options)
    else:
        content = write(tree)
    return content.encode() if isinstance(content, str) else content


def check_options(format: str, options: Collection[str]) -> None:
    if options and format != "sql":
        detail = f"`{next(iter(options))}` belongs to the format sql, not to {format}."
        raise InputError("invalid_option", detail)


def export_warnings(
    tree: Tree, format: str, count: StoppingCount | None = None, **options: str
) -> list[str]:
    """What whoever takes this export should be told."""
    stops = format in STOPPING and options.get("missing", "stop") == "stop"
    warning = stopping_warning(tree, count)
    return [warning] if stops and warning else []
