"""Evaluating a tree on a dataset, and saying whether the figures are held-out ones."""

from collections.abc import Mapping, Sequence
from typing import cast

from graftwood.ingest.labelled import LabelledRows
from graftwood.registry.contents import UNKNOWN_OVERLAP, Assessment, SeenRows
from graftwood.trees.evaluation.proof import Grouping
from graftwood.trees.evaluation.validation import evaluate
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.versions import cases
from graftwood.versions.held_out.overlap import shared_cases


def assess(
    tree: Tree,
    test: LabelledRows,
    seen: SeenRows,
    learned: Sequence[Table] | None,
    groups: Mapping[str, Grouping] | None = None,
    is_random_split: bool = False,
) -> tuple[Assessment, list[str]]:
    """Evaluate a tree on test rows, with a warning if they overlap its training rows.

    `learned` holds the cases that the tree was learned from, or is None if they are unknown. With
    `is_random_split`, any overlap is put down to chance.
    """
    doubted = {"held_out": False, "optimistic": True, "overlap": None}
    report = cast(Assessment, {**evaluate(tree, test.table, groups or None), **doubted})
    rows, shared = len(test.table), shared_cases(test.table, learned) if learned else None
    if shared:
        report["overlap"] = shared.as_overlap()
    if not is_random_split and (use := cases.use_of(test.table, seen)):
        report["method"] = f"{use}_dataset"
        if not shared:
            report["overlap"] = {"rows": rows, "share": 1.0, "expected_by_chance": None}
        warning = (
            f"These are the tree's own {use} rows, so the figures are not held-out ones "
            "and flatter it. Use `folds` or other rows."
        )
    elif not shared:
        report["optimistic"], warning = False, UNKNOWN_OVERLAP
    elif shared.beyond_chance and not is_random_split:
        warning = (
            f"{shared.cases.sum():,} of these {rows:,} rows ({shared.cases.mean():.1%}) equal rows "
            f"that the tree learned from, where chance would explain about {shared.expected:,.0f}. "
            "So the figures are not held-out ones and flatter it. Use rows that are new to it."
        )
    else:
        return {**report, "held_out": True, "optimistic": False}, test.warnings
    return report, [*test.warnings, warning]
