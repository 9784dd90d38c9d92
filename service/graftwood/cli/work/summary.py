"""What `graftwood train` prints: the tree, then how well it does."""

from pathlib import Path
from typing import Any

import click

from graftwood.cli.terminal import note, printable, show_json, show_table, warn
from graftwood.registry.contents import Assessment, CrossValidationAssessment
from graftwood.trees.document.write import to_document
from graftwood.trees.evaluation.report import Report, Sizes, TrainingErrors
from graftwood.trees.exports import text
from graftwood.trees.tree import Tree

MOST_CLASSES = 20


def show_training(tree: Tree, version: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if output:
        output.write_bytes(
            text.document(tree, version["metrics"].get("stopping", {}).get("pruned"))
        )
    warn(version["warnings"])
    if as_json:
        show_json(version | {"tree": to_document(tree)})
        return
    click.echo(text.listing(tree))
    size: Sizes = version["size"]
    training: TrainingErrors = version["metrics"]["training"]
    validation: CrossValidationAssessment | None = version["metrics"]["cross_validation"]
    test: Assessment | None = version["metrics"]["test"]
    leaves, grown = size["pruned"]["leaves"], size["grown"]["leaves"]
    rows = [
        ("Leaves", f"{leaves:,}" + (f", pruned from {grown:,}" if leaves < grown else "")),
        ("Training errors", _errors(training)),
        ("Pessimistic estimate", f"{training['pessimistic_error_rate']:.1%}"),
    ]
    if validation:
        label = f"Errors in {validation['folds']} folds"
        rows.append((label, _errors(validation, validation["accuracy_interval"])))
    if test:
        label = "Test errors" if test["held_out"] else "Test errors (not held out)"
        rows.append((label, _errors(test, test["accuracy_interval"])))
    show_table(rows)
    if (report := test or validation) and len(report["classes"]) <= MOST_CLASSES:
        click.echo()
        by_class = zip(report["classes"], report["confusion"], strict=True)
        confusion = [(name, *map(_count, counts)) for name, counts in by_class]
        show_table([("actual \\ answered", *report["classes"]), *confusion])
    for flags in dict.fromkeys(_flags(each["request"]) for each in version.get("advice", [])):
        note(f"\nTo follow the advice above, grow and prune with just these flags: {flags}")
    if "version" in version:
        note(f"\nStored as {version['model']}@{version['version']}.")
    if output:
        note(f"\nSaved the tree in {output}.")


def _flags(request: dict[str, Any]) -> str:
    """What advice changes in a request, as the flags of `train`."""
    changes = request["growth"] | {"max_leaves": request["max_leaves"]}
    return printable(" ".join(f"--{name.replace('_', '-')} {to}" for name, to in changes.items()))


def _errors(report: TrainingErrors | Report, accuracy_interval: list[float] | None = None) -> str:
    figures = f"{report['error_rate']:.1%}"
    if accuracy_interval:
        low, high = accuracy_interval
        figures += f"; 95% interval {1 - high:.1%} to {1 - low:.1%}"
    return f"{_count(report['errors'])} of {_count(report['cases'])} ({figures})"


def _count(weight: float) -> str:
    return f"{weight:,.1f}".removesuffix(".0")
