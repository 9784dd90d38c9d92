"""The export formats, by name."""

import pkgutil
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.exports.short_rules import RuleSet
from graftwood.trees.predictor import lay_routes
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
    "svg": ExportFormat("pictures:svg", "svg", "image/svg+xml", "a picture"),
    "dot": ExportFormat("pictures:dot", "dot", "text/vnd.graphviz", "for Graphviz"),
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
OPTIONS = {
    "class": ("rules",),
    "leaves": ("svg",),
    "missing": ("rules", "sql", "python", "pmml", "onnx"),
    **dict.fromkeys(("table", "schema", "dialect", "outputs", "prefix"), ("sql",)),
    **dict.fromkeys(("columns", "cells", "reasons", "reasons_for"), ("sql",)),
}
"""The formats that take each option."""


def export(tree: Tree, format: str, other_columns: Collection[str] = (), **options: Any) -> bytes:
    """A tree as a file. `other_columns` are those of its training table that are no features."""
    check_options(format, options)
    write = pkgutil.resolve_name(f"{__package__}.{FORMATS[format].writer}")
    own = tree = tree.without_untested_values()
    if format in OPTIONS["missing"]:
        tree = under_rule(tree, options.pop("missing", tree.missing))
    if "class" in options:
        return RuleSet.of(tree, options["class"]).text().encode()
    given = (tree, own, other_columns) if format == "sql" else (tree,)
    content: str | bytes = write(*given, **options)
    return content.encode() if isinstance(content, str) else content


def check_options(format: str, options: Collection[str]) -> None:
    for option in options:
        if format not in OPTIONS[option]:
            detail = f"`{option}` belongs to {', '.join(OPTIONS[option])}, not to {format}."
            raise InputError("invalid_option", detail)


def under_rule(tree: Tree, missing: str) -> Tree:
    """Copy the tree with this `missing` rule. `most_common` gives every test a `missing_child`."""
    if missing != "most_common":
        return replace(tree, missing=missing)
    common = np.zeros(len(tree), np.bool_)
    common[lay_routes(tree).common[~tree.is_leaf]] = True
    return replace(tree, missing=missing, common=common, routes_missing=True)
