"""Evaluating a stored version on stored datasets, and finding the rows that it learned from."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from graftwood.backend import Backend
from graftwood.datasets.stored import find
from graftwood.errors import ConflictError, GraftwoodError, InputError, NotFoundError
from graftwood.registry import versions
from graftwood.registry.contents import (
    Assessment,
)
from graftwood.registry.evaluations import list_evaluations
from graftwood.registry.records import Version
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.request import Holdout, KeepTogether
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.versions import stored_cases
from graftwood.versions.assessment import assess

MOST_REPEATED = 20
"""A saved cutoff repeats this many of its parent's latest evaluations, as the Proof tab offers."""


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
    test = stored_cases.other_cases(backend, "dataset", dataset, weight, tree, together)
    assert test is not None
    if holdout:
        aside = stored_cases.rows_set_aside(
            backend, find(backend, dataset), version.options, holdout
        )
        chosen = np.flatnonzero(np.isin(test.rows, aside))
        test = replace(test, table=test.table.take(chosen), rows=test.rows[chosen])
    grouped = stored_cases.stored_groups(backend, dataset, groups, test)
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
    labelled = stored_cases.other_cases(
        backend, "dataset", dataset, version.options["weight"], tree, together
    )
    assert labelled is not None
    if not is_split:
        return labelled.table
    with backend.database.transaction() as session:
        stored_cases.require_same_rows(session, version)
    kept = stored_cases.training_cases(backend, dataset, version.options).rows
    return labelled.table.take(np.flatnonzero(np.isin(labelled.rows, kept)))
