"""`graftwood export` of a saved tree."""

from pathlib import Path

from graftwood.cli.work.sources import load_tree
from graftwood.errors import InputError
from graftwood.trees.exports.formats import VERSION_FORMATS, export


def export_saved(path: Path, options: dict[str, str]) -> bytes:
    if options["format"] in VERSION_FORMATS:
        raise InputError(
            "invalid_option",
            f"A {options['format']} holds a version's options, figures and history, which a saved "
            "tree lacks. Name a model on a server and give --url, or choose svg or json.",
        )
    return export(load_tree(path), **options)
