"""Evaluating a tree on a dataset, and saying whether the figures are held-out ones."""

from graftwood.ingest.labelled import LabelledRows
from graftwood.registry.contents import Assessment, SeenRows
from graftwood.trees.evaluation.validation import evaluate
from graftwood.trees.tree import Tree
from graftwood.versions import cases


def assess(tree: Tree, test: LabelledRows, seen: SeenRows) -> tuple[Assessment, list[str]]:
    """A report on a version's tree, and its warnings."""
    report, fingerprint = evaluate(tree, test.table), cases.fingerprint(test.table)
    if fingerprint not in (seen["training"], seen["pruning"]):
        return {**report, "held_out": True, "optimistic": False}, test.warnings
    use = "training" if fingerprint == seen["training"] else "pruning"
    report["method"] = f"{use}_dataset"
    warning = (
        f"These are the tree's own {use} rows, so the figures are not held-out ones "
        "and flatter it. Use `folds` or other rows."
    )
    return {**report, "held_out": False, "optimistic": True}, [*test.warnings, warning]
