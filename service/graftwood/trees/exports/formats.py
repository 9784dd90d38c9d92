"""The export formats, by name."""

import pkgutil
from typing import NamedTuple

from graftwood.errors import InputError
from graftwood.trees.tree import Tree


class ExportFormat(NamedTuple):
    writer: str
    suffix: str
    media_type: str
    about: str


FORMATS = {
    "text": ExportFormat("text:listing", "txt", "text/plain", "the indented listing"),
    "rules": ExportFormat("text:rules", "rules.txt", "text/plain", "if-then rules"),
    "json": ExportFormat(
        "text:document", "json", "application/json", "to import on another server"
    ),
    "svg": ExportFormat("svg:write", "svg", "image/svg+xml", "a picture"),
    "dot": ExportFormat("dot:write", "dot", "text/vnd.graphviz", "for Graphviz"),
    "sql": ExportFormat("sql:write", "sql", "application/sql", "one SELECT"),
    "python": ExportFormat("python:write", "py", "text/x-python", "a module with no dependencies"),
    "pmml": ExportFormat("pmml:write", "pmml", "application/xml", "a PMML 4.4 TreeModel"),
    "onnx": ExportFormat("onnx:write", "onnx", "application/octet-stream", "for ONNX Runtime"),
}


def export(tree: Tree, format: str, **options: str) -> bytes:
    """`options` are those of `sql`."""
    if options and format != "sql":
        detail = f"`{next(iter(options))}` belongs to the format sql, not to {format}."
        raise InputError("invalid_option", detail)
    content: str | bytes = pkgutil.resolve_name(f"{__package__}.{FORMATS[format].writer}")(
        tree, **options
    )
    return content.encode() if isinstance(content, str) else content
