"""`graftwood export` of a saved tree."""

from pathlib import Path

import orjson

from graftwood.cli.work.sources import load_tree
from graftwood.trees.exports.formats import export, export_warnings
from graftwood.trees.exports.stopping import saved_count


def export_saved(path: Path, options: dict[str, str]) -> tuple[bytes, list[str]]:
    """The file, and its warnings."""
    tree = load_tree(path)
    count = saved_count(orjson.loads(path.read_bytes()), tree)
    return export(tree, count=count, **options), export_warnings(tree, count=count, **options)
