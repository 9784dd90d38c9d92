"""Validating a version: its rows, and how to learn its tree again. This loads the kernels."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypedDict

import numpy as np

from graftwood.backend import Backend
from graftwood.errors import ConflictError, InputError
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Dataset, Version
from graftwood.trees.editing.regrowing import hand_made, regrow
from graftwood.trees.editing.steering import default_recipe
from graftwood.trees.evaluation import yardsticks
from graftwood.trees.evaluation.bootstrap import Refit, RefitComparer, resample
from graftwood.trees.evaluation.report import Comparison
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import MOST_COMPACT_LEAVES, Recipe, parse_recipe
from graftwood.trees.table import Table
from graftwood.trees.training import train
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted
from graftwood.versions import stored_cases
from graftwood.versions.edits.editing import edited_cases
from graftwood.versions.edits.request import learned_with

USUAL_FOLDS, MOST_FOLDS = 5, 10

WITHOUT_ROWS = (
    "This version's training rows are not here, so the yardsticks and the refits learned from this "
    "dataset. Whether the tree itself learned from these rows is not known."
)
WITHOUT_OPTIONS = (
    "This tree came without its options, so the refits used the default ones. Part of what changes "
    "is the method, and not the sample."
)
EDITS_SAW_FOLDS = (
    "The edits were made with every fold's rows in view, so the folds may flatter the tree. "
    "Validate it on another dataset for held-out figures."
)
CHOSEN_ON_FOLDS = (
    "A comparison chose this version's options on these rows, so the folds flatter the tree a "
    "little. Validate it on another dataset for a fair figure."
)


class Refits(TypedDict):
    """Some bootstrap refits. `edits_lost` counts those that could not keep the hand-made nodes."""

    refits: list[Refit]
    edits_lost: int


class Validator:
    """A version with its rows in memory.

    `dataset` holds rows to test on. If the version's own rows are not here, it stands in for them.
    """

    def __init__(self, backend: Backend, version: Version, dataset: str | None) -> None:
        options: VersionOptions = {**version.options, "groups": None, "test_dataset": None}
        with backend.database.transaction() as session:
            tree, learned = versions.read_tree(session, version.id), learned_with(session, version)
            try:
                stored_cases.require_training_data(session, backend, version)
                self._has_rows = True
            except ConflictError:
                if dataset is None:
                    raise
                self._has_rows = False
            pruned_by = options.get("pruning_dataset")
            if not (self._has_rows and pruned_by and session.get(Dataset, pruned_by)):
                options["pruning_dataset"] = None
            measured = session.get(Dataset, dataset or version.dataset)
        if not self._has_rows:
            options["refitted"], options["holdout"] = True, None
        elif dataset != version.dataset:
            options["test_dataset"] = dataset
        stand_in = None if self._has_rows else dataset
        self._rows = edited_cases(backend, version, tree, stand_in, options)
        self._table = self._rows.found.training.table
        self._version, self._dataset_name = version, measured.name if measured else None
        # A name decides no answer, so it must not hold a node still in the refits.
        self.tree = replace(tree, features=self._table.features, names={})
        self._recipe = parse_recipe({**options, **learned}) if learned else _guessed_recipe(tree)
        self._edits_lost = 0

    def compare(self, monitor: Monitor) -> Comparison:
        """Measure the tree beside its yardsticks: on test rows if it has any, or else by folds."""
        tree, table, seed, test = self.tree, self._table, self._recipe.seed, self._rows.found.test
        if test is None:
            return self._compare_by_folds(monitor)
        report, warnings = self._rows.measure_test(tree)
        assert report is not None
        return {
            "method": "holdout" if "holdout" in report else "test_dataset",
            "dataset_name": self._dataset_name,
            "folds": None,
            "rows": len(test.table),
            "held_out": report["held_out"],
            "optimistic": report["optimistic"],
            "yardsticks": yardsticks.on_test(tree, table, test.table, seed, monitor),
            "warnings": [each.replace("`test_dataset`", "`dataset`", 1) for each in warnings],
        }

    def _compare_by_folds(self, monitor: Monitor) -> Comparison:
        table, version = self._table, self._version
        folds = min(version.options.get("folds") or USUAL_FOLDS, MOST_FOLDS, table.group_count())
        if folds < 2:
            detail = "Folds need at least 2 rows that may be parted. Give a `dataset` to test on."
            raise InputError("too_few_rows", detail)
        own_folds = version.metrics["cross_validation"]
        if not self._has_rows:
            warnings = [WITHOUT_ROWS]
        elif hand_made(self.tree):
            warnings = [EDITS_SAW_FOLDS]
        else:
            warnings = [CHOSEN_ON_FOLDS] if own_folds and own_folds["optimistic"] else []
        learn = self._learn if self._has_rows else lambda *_: self.tree
        return {
            "method": "cross_validation" if self._has_rows else "tree_as_given",
            "dataset_name": self._dataset_name,
            "folds": folds,
            "rows": len(table),
            "held_out": self._has_rows and not hand_made(self.tree),
            "optimistic": self._has_rows and bool(warnings),
            "yardsticks": yardsticks.on_folds(learn, table, folds, self._recipe.seed, monitor),
            "warnings": warnings,
        }

    def refit(self, samples: range, monitor: Monitor) -> Refits:
        """Learn the tree again from each of these numbered resamples of its training rows."""
        test, refits = self._rows.found.test, []
        comparer = RefitComparer(self.tree, test.table if test else self._table)
        for done, sample in enumerate(samples):
            drawn = resample(self._table, np.random.default_rng([self._recipe.seed, sample]))
            part = monitor.part(done / len(samples), (done + 1) / len(samples))
            refits.append(comparer.compare(self._learn(drawn, part)))
        return {"refits": refits, "edits_lost": self._edits_lost}

    def _learn(self, table: Table, monitor: Monitor) -> Tree:
        """Learn as the version was learned, around any hand-made nodes that these rows allow."""
        tree, recipe, pruning = self.tree, self._recipe, self._rows.found.pruning
        if hand_made(tree):
            try:
                return regrow(tree, table, recipe, monitor)
            except InputError:
                self._edits_lost += 1
        target = (
            tree.target.deciding_by(None) if isinstance(recipe.class_weights, Mapping) else None
        )
        holdout = pruning.table if pruning and recipe.sets_aside else None
        return train(table, recipe, monitor, holdout, target).pruned


def _guessed_recipe(tree: Tree) -> Recipe:
    """The recipe for a tree that came with none. A compact one keeps its size."""
    recipe = default_recipe(tree)
    leaves = min(tree.size()["leaves"], MOST_COMPACT_LEAVES)
    return replace(recipe, max_leaves=leaves) if recipe.max_leaves else recipe


def refit_warnings(version: Version, tree: Tree, parts: Iterable[Refits]) -> list[str]:
    warnings = [] if "growth" in version.options else [WITHOUT_OPTIONS]
    if made := hand_made(replace(tree, names={})):
        lost = sum(part["edits_lost"] for part in parts)
        but = f" {counted(lost, 'resample')} could not keep them, and grew without." if lost else ""
        warnings.append(
            f"The refits keep the {counted(len(made), 'hand-made node')} and the tests above, so "
            f"those cannot move.{but}"
        )
    return warnings
