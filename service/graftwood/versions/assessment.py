"""Evaluating a tree on test rows, and saying whether it learned from any of them."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from graftwood.ingest.labelled import LabelledRows
from graftwood.registry.contents import (
    UNKNOWN_OVERLAP,
    Assessment,
    PartFigures,
    Returning,
    SeenRows,
)
from graftwood.trees.evaluation.metrics import evaluator_for, measure
from graftwood.trees.evaluation.overlap import shared_cases
from graftwood.trees.evaluation.proof import Grouping, evaluate
from graftwood.trees.options.request import KeepTogether
from graftwood.trees.table import Flags, Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted, shown
from graftwood.versions import cases


def assess(
    tree: Tree,
    test: LabelledRows,
    seen: SeenRows,
    learned: Sequence[Table] | None,
    groups: Mapping[str, Grouping] | None = None,
    is_random_split: bool = False,
    keep_together: KeepTogether = None,
) -> tuple[Assessment, list[str]]:
    """Evaluate a tree on test rows, with a warning if they overlap its training rows.

    `learned` holds the cases that the tree was learned from, or is None if they are unknown. With
    `is_random_split`, any overlap is put down to chance. `keep_together` is the version's.
    """
    doubted = {"held_out": False, "optimistic": True, "overlap": None}
    report = cast(Assessment, {**evaluate(tree, test.table, groups or None), **doubted})
    rows, shared = len(test.table), shared_cases(test.table, learned) if learned else None
    if shared:
        equal, expected = int(shared.cases.sum()), round(shared.expected, 1)
        report["overlap"] = {"rows": equal, "share": equal / rows, "expected_by_chance": expected}
    warnings = list(test.warnings)
    column = None if is_random_split else keep_together
    if column and (returning := _returning(tree, test.table, learned or (), str(column))):
        report["returning"] = returning
        warnings += _returning_warnings(tree, returning, rows)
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
        return {**report, "held_out": True, "optimistic": False}, warnings
    return report, [*warnings, warning]


def _returning(tree: Tree, test: Table, learned: Sequence[Table], column: str) -> Returning | None:
    """Measure the old customers and the new ones apart. None unless both sides have the column."""
    known = [table.group_ids for table in learned if table.group_ids is not None]
    if test.group_ids is None or not known:
        return None
    is_old = (test.group_ids >= 0) & np.isin(test.group_ids, np.concatenate(known))
    own = evaluator_for(tree.target.task)

    def figures(chosen: Flags) -> PartFigures | None:
        if not len(rows := np.flatnonzero(chosen)):
            return None
        part = test.take(rows)
        found = measure(own.grade(tree, part), (own.headline, own.loss, *own.further))
        return cast(PartFigures, {"rows": len(part), "distinct": part.group_count(), **found})

    return {
        "column": column,
        "rows": int(is_old.sum()),
        "share": float(is_old.mean()),
        "old": figures(is_old),
        "new": figures(~is_old),
    }


def _returning_warnings(tree: Tree, returning: Returning, rows: int) -> list[str]:
    old, new, metric = returning["old"], returning["new"], evaluator_for(tree.target.task).headline
    if old is None:
        return []
    met = (
        f"{old['rows']:,} of these {counted(rows, 'row')} ({returning['share']:.1%}) have a "
        f"{shown(returning['column'])} that the tree also learned from"
    )
    if new is None:
        return [f"{met}, so the figures say nothing of new ones."]
    return [
        f"{met}. Its {metric.title} is {metric.written(metric.of(old))} on those, and "
        f"{metric.written(metric.of(new))} on the {counted(new['rows'], 'row')} of "
        f"{counted(new['distinct'], 'new one')}."
    ]
