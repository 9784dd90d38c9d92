"""What `graftwood train` prints: the tree, then how well it does."""

from pathlib import Path
from typing import Any

import click

from graftwood.cli.terminal import note, show_json, show_table, warn
from graftwood.trees.document.write import to_document
from graftwood.trees.exports import text
from graftwood.trees.tree import Tree

MOST_CLASSES = 20


def show_training(tree: Tree, version: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if output:
        output.write_bytes(text.document(tree))
    warn(version["warnings"])
    if as_json:
        show_json(version | {"tree": to_document(tree)})
        return
    click.echo(text.listing(tree))
    size, metrics = version["size"], version["metrics"]
    training, validation, test = (metrics[k] for k in ("training", "cross_validation", "test"))
    rows = [
        ("Leaves", f"{size['pruned']['leaves']:,}, pruned from {size['grown']['leaves']:,}"),
        ("Training errors", _errors(training)),
        ("Pessimistic estimate", f"{training['pessimistic_error_rate']:.1%}"),
    ]
    if validation:
        rows.append((f"Errors in {validation['folds']} folds", _errors(validation)))
    if test:
        rows.append(("Test errors" + " (not held out)" * (not test["held_out"]), _errors(test)))
    show_table(rows)
    if (report := test or validation) and len(report["classes"]) <= MOST_CLASSES:
        click.echo()
        by_class = zip(report["classes"], report["confusion"], strict=True)
        confusion = [(name, *map(_count, counts)) for name, counts in by_class]
        show_table([("actual \\ answered", *report["classes"]), *confusion])
    if "version" in version:
        note(f"\nStored as {version['model']}@{version['version']}.")
    if output:
        note(f"\nSaved the tree in {output}.")


def _errors(report: dict[str, Any]) -> str:
    figures = f"{report['error_rate']:.1%}"
    if interval := report.get("accuracy_interval"):
        figures += f"; 95% interval {1 - interval[1]:.1%} to {1 - interval[0]:.1%}"
    return f"{_count(report['errors'])} of {_count(report['cases'])} ({figures})"


def _count(weight: float) -> str:
    return f"{weight:,.1f}".removesuffix(".0")
