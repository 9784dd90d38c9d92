"""Evaluating a version on test rows, and saying whether it learned from any of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from graftwood.backend import Backend
from graftwood.datasets.stored import find
from graftwood.errors import ConflictError, GraftwoodError, InputError, NotFoundError
from graftwood.ingest.labelled import LabelledRows
from graftwood.registry import versions
from graftwood.registry.contents import (
    UNKNOWN_OVERLAP,
    Assessment,
    PartFigures,
    Returning,
    SeenRows,
)
from graftwood.registry.evaluations import list_evaluations
from graftwood.registry.records import Version
from graftwood.trees.evaluation.metrics import evaluator_for, measure
from graftwood.trees.evaluation.overlap import shared_cases
from graftwood.trees.evaluation.proof import Grouping, evaluate
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.request import Holdout, KeepTogether
from graftwood.trees.table import Flags, Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted, shown
from graftwood.versions import cases

MOST_REPEATED = 20
"""A saved cutoff repeats this many of its parent's latest evaluations, as the Proof tab offers."""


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


class Evaluated(NamedTuple):
    """What an evaluation stores."""

    dataset: str
    report: Assessment
    warnings: list[str]


def evaluate_on(
    backend: Backend,
    version: Version,
    tree: Tree,
    dataset: str,
    holdout: Holdout | None,
    groups: list[str] | None,
) -> Evaluated:
    """Measure a version's tree on a stored dataset, or on the part that `holdout` sets aside."""
    with backend.database.transaction() as session:
        seen = versions.read_seen_rows(session, version.id)
    weight, together = version.options["weight"], version.options.get("keep_together")
    test = cases.other_cases(backend, "dataset", dataset, weight, tree, together)
    assert test is not None
    if holdout:
        aside = cases.rows_set_aside(backend, find(backend, dataset), version.options, holdout)
        chosen = np.flatnonzero(np.isin(test.rows, aside))
        test = replace(test, table=test.table.take(chosen), rows=test.rows[chosen])
    grouped = cases.stored_groups(backend, dataset, groups, test)
    learned = learned_cases(backend, version, tree)
    report, warnings = assess(tree, test, seen, learned, grouped, keep_together=together)
    if holdout:
        seed = {"seed": version.options.get("seed", 0)} if "fraction" in holdout else {}
        report["holdout"] = {**holdout, **seed}
    return Evaluated(dataset, report, warnings)


def repeat_evaluations(
    backend: Backend, version: Version, tree: Tree, monitor: Monitor
) -> tuple[list[Evaluated], int]:
    """Repeat a version's evaluations with `tree`, which has its tests and another decision.

    Returns them, the oldest first, and how many could not be repeated for lack of their rows.
    """
    with backend.database.transaction() as session:
        latest = list_evaluations(session, version.model, version.number, limit=MOST_REPEATED).items
    repeated, lost = dict[str, Evaluated](), 0
    for at, each in enumerate(latest):
        monitor.report(at / len(latest))
        holdout = {k: x for k, x in each.metrics.get("holdout", {}).items() if k != "seed"}
        groups = [breakdown["column"] for breakdown in each.metrics.get("groups", [])]
        if (key := repr((each.dataset, holdout, groups))) not in repeated:
            try:
                part = cast(Holdout, holdout)
                repeated[key] = evaluate_on(backend, version, tree, each.dataset, part, groups)
            except (InputError, NotFoundError, ConflictError):
                lost += 1
    return list(repeated.values())[::-1], lost


def learned_cases(backend: Backend, version: Version, tree: Tree) -> list[Table] | None:
    """What a version and its ancestors learned from, by the features of `tree`. None if unknown.

    Ancestors count since an edited tree keeps their tests, even when refitted on other rows.
    """
    tables: dict[tuple[str, str], Table] = {}
    together = version.options.get("keep_together")
    try:
        for each in _shaping_versions(backend, version):
            if each.dataset is None:
                return None
            sources = [(each.dataset, each.options.get("holdout"))]
            if pruned_by := each.options.get("pruning_dataset"):
                sources.append((pruned_by, None))
            for dataset, holdout in sources:
                if (key := (dataset, repr(holdout))) not in tables:
                    tables[key] = _read(backend, each, dataset, bool(holdout), tree, together)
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


def _read(
    backend: Backend,
    version: Version,
    dataset: str,
    is_split: bool,
    tree: Tree,
    together: KeepTogether,
) -> Table:
    labelled = cases.other_cases(
        backend, "dataset", dataset, version.options["weight"], tree, together
    )
    assert labelled is not None
    if not is_split:
        return labelled.table
    with backend.database.transaction() as session:
        cases.require_same_rows(session, version)
    kept = cases.training_cases(backend, dataset, version.options).rows
    return labelled.table.take(np.flatnonzero(np.isin(labelled.rows, kept)))
