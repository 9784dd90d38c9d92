"""`graftwood export` of a saved tree."""

from pathlib import Path

import orjson

from graftwood.cli.work.sources import load_tree
from graftwood.errors import InputError
from graftwood.trees.exports.formats import VERSION_FORMATS, export, export_warnings
from graftwood.trees.exports.stopping import saved_count


def export_saved(path: Path, options: dict[str, str]) -> tuple[bytes, list[str]]:
    """The file, and its warnings."""
    if options["format"] in VERSION_FORMATS:
        raise InputError(
            "invalid_option",
            f"A {options['format']} holds a version's options, figures and history, which a saved "
            "tree lacks. Name a model on a server and give --url, or choose svg or json.",
        )
    tree = load_tree(path)
    count = saved_count(orjson.loads(path.read_bytes()), tree)
    return export(tree, count=count, **options), export_warnings(tree, count=count, **options)
