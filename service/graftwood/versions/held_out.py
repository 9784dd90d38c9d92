"""Evaluating a version on test rows, and saying whether it learned from any of them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError
from graftwood.ingest.labelled import LabelledRows
from graftwood.registry import versions
from graftwood.registry.contents import UNKNOWN_OVERLAP, Assessment, SeenRows
from graftwood.registry.records import Version
from graftwood.trees.evaluation.overlap import shared_cases
from graftwood.trees.evaluation.proof import Grouping, evaluate
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.versions import cases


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
        equal, expected = int(shared.cases.sum()), round(shared.expected, 1)
        report["overlap"] = {"rows": equal, "share": equal / rows, "expected_by_chance": expected}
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


def learned_cases(backend: Backend, version: Version, tree: Tree) -> list[Table] | None:
    """What a version and its ancestors learned from, by the features of `tree`. None if unknown.

    Ancestors count since an edited tree keeps their tests, even when refitted on other rows.
    """
    tables: dict[tuple[str, str], Table] = {}
    try:
        for each in _shaping_versions(backend, version):
            if each.dataset is None:
                return None
            sources = [(each.dataset, each.options.get("holdout"))]
            if pruned_by := each.options.get("pruning_dataset"):
                sources.append((pruned_by, None))
            for dataset, holdout in sources:
                if (key := (dataset, repr(holdout))) not in tables:
                    tables[key] = _read(backend, each, dataset, bool(holdout), tree)
    except GraftwoodError:  # a dataset is gone, or can no longer be read
        return None
    return list(tables.values())


def _shaping_versions(backend: Backend, version: Version) -> list[Version]:
    """The version, then those of its ancestors that shaped it and are still stored."""
    with backend.database.transaction() as session:
        line = versions.with_ancestors(session, version)
    return [version, *(parent for child, parent in pairwise(line) if _shaped(parent, child))]


def _shaped(parent: Version, child: Version) -> bool:
    """Whether the child keeps something that was learned from the parent's rows alone."""
    if _is_retrained(child):
        return not _is_retrained(parent)  # it keeps nothing that the last retraining grew
    # Pruning again starts from the grown tree, and so undoes the parent's own pruning.
    return parent.dataset != child.dataset or bool(child.options.get("edits"))


def _is_retrained(version: Version) -> bool:
    return version.parent is not None and version.options.get("retrained_from") == version.parent


def _read(backend: Backend, version: Version, dataset: str, is_split: bool, tree: Tree) -> Table:
    labelled = cases.other_cases(backend, "dataset", dataset, version.options["weight"], tree)
    assert labelled is not None
    if not is_split:
        return labelled.table
    with backend.database.transaction() as session:
        cases.require_same_rows(session, version)
    kept = cases.training_cases(backend, dataset, version.options).rows
    return labelled.table.take(np.flatnonzero(np.isin(labelled.rows, kept)))
