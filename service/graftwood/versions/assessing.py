"""Evaluating a tree on a dataset, and saying whether the figures are held-out ones."""

from collections.abc import Mapping
from typing import Any

from graftwood.ingest.labelled import LabelledRows
from graftwood.trees.evaluation.report import evaluate
from graftwood.trees.tree import Tree
from graftwood.versions import cases


def assess(
    tree: Tree, test: LabelledRows, rows: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The figures and their warnings. `rows` is the version's `rows_document`."""
    report, fingerprint = evaluate(tree, test.table), cases.fingerprint(test.table)
    for use in ("training", "pruning"):
        if rows[use] == fingerprint:
            warning = (
                f"These are the tree's own {use} rows, so the figures are not held-out ones "
                "and flatter it. Use `folds` or other rows."
            )
            labels = {"method": f"{use}_dataset", "held_out": False, "optimistic": True}
            return report | labels, [*test.warnings, warning]
    return report | {"held_out": True, "optimistic": False}, test.warnings


def mark_optimistic(metrics: dict[str, Any]) -> None:
    """For a version whose options were chosen by cross-validating on its own dataset."""
    if metrics["cross_validation"]:
        metrics["cross_validation"]["optimistic"] = True
