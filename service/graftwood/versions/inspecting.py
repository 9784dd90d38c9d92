"""Explaining a version's splits and previewing other prunings, from its training rows.

Nothing is stored, and no job is needed. Importing this loads the kernels, so the web layer does so
only when it is first asked.
"""

from dataclasses import dataclass
from typing import Literal

from graftwood.backend import Backend
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Version
from graftwood.trees import training
from graftwood.trees.document.format import to_document
from graftwood.trees.evaluation.report import Preview
from graftwood.trees.footprint import table_bytes, tree_bytes
from graftwood.trees.inspection import splits
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.pruning import path
from graftwood.trees.pruning.records import PathJson
from graftwood.trees.table import Table
from graftwood.versions import stored_cases
from graftwood.versions.edits.editing import restore_edited
from graftwood.versions.edits.request import is_edited
from graftwood.versions.page_cache import cached_with_rows
from graftwood.versions.training.drafts import restore


@dataclass(frozen=True)
class _Opened:
    """A version with its grown tree and training cases in memory."""

    version: Version
    grown: training.GrownTree

    def recipe(self, **changes: object) -> Recipe:
        return parse_recipe({**self.version.options, **changes})


def explain_split(
    backend: Backend,
    model: str,
    number: int,
    node: int,
    stage: Literal["grown", "pruned"] = "pruned",
) -> splits.SplitJson:
    """How each feature would split a node, and why the test there was chosen."""
    opened = _open(backend, model, number)
    tree = opened.grown.tree
    if stage == "pruned":
        with backend.database.transaction() as session:
            tree = versions.read_tree(session, opened.version.id, stage)
    table = opened.grown.grown_on
    return {"stage": stage, **splits.explain_split(tree, node, table, opened.recipe())}


def pruning_path(backend: Backend, model: str, number: int, method: str | None = None) -> PathJson:
    """Size and estimated error across confidence levels (`ebp`), alphas (`ccp`) or `size`s."""
    opened = _open(backend, model, number)
    recipe = opened.recipe()
    if method == "size" or (method is None and opened.grown.has_sizes):
        report = opened.version.metrics["cross_validation"]
        validated = report.get("by_size", []) if report else []
        return path.size_path(
            opened.grown, recipe, validated, _pruning_table(backend, opened, recipe)
        )
    if method not in (None, recipe.pruning.method):
        recipe = opened.recipe(pruning={"method": method})
    return path.pruning_path(opened.grown, recipe)


def preview(
    backend: Backend, model: str, number: int, max_leaves: int | None = None, **setting: float
) -> Preview:
    """The tree that a prune job would make at a `confidence`, an `alpha` or a `max_leaves`.

    What is not given stays the version's own.
    """
    opened = _open(backend, model, number)
    pruning = opened.version.options["pruning"]
    if "confidence" in setting:  # with the version's own bound and grafting, as on its path
        pruning = (pruning if pruning["method"] == "ebp" else {"method": "ebp"}) | setting
    elif setting:
        pruning = {"method": "ccp"} | setting
    budget = {} if max_leaves is None else {"max_leaves": max_leaves}
    recipe = opened.recipe(pruning=pruning, **budget)
    learned = training.prune_again(
        opened.grown, recipe, holdout=_pruning_table(backend, opened, recipe)
    )
    metrics = learned.metrics()
    return {
        "pruning": recipe.pruning.as_dict(),
        "max_leaves": recipe.max_leaves,
        "size": metrics["size"],
        "training": metrics["training"],
        "warnings": learned.warnings,
        "tree": to_document(learned.pruned),
    }


def _pruning_table(backend: Backend, opened: _Opened, recipe: Recipe) -> Table | None:
    """The cases of the version's `pruning_dataset`, if this recipe prunes by them too."""
    options = opened.version.options
    dataset = options.get("pruning_dataset") if recipe.pruning.method == "rep" else None
    table = opened.grown.table
    labelled = stored_cases.other_cases(
        backend, "pruning_dataset", dataset, options["weight"], table
    )
    return labelled.table if labelled else None


def _open(backend: Backend, model: str, number: int) -> _Opened:
    with backend.database.transaction() as session:
        version = versions.get_version(session, model, number)
        stored_cases.require_training_data(session, backend, version)
    key = "inspected", version.id
    return _Opened(
        version, cached_with_rows(backend, key, lambda: _restore(backend, version), _size)
    )


def _size(grown: training.GrownTree) -> int:
    """Bytes in memory, with the copies that pruning makes for class weights or set-aside rows."""
    trees = 1 + grown.tree.target.is_weighted + (grown.edited is not None)
    tables = 1 + (len(grown.cases) < len(grown.table))
    return trees * tree_bytes(grown.tree) + tables * table_bytes(grown.table)


def _restore(backend: Backend, version: Version) -> training.GrownTree:
    if not is_edited(version):
        return restore(backend, version)[1]
    untested: VersionOptions = {**version.options, "test_dataset": None, "pruning_dataset": None}
    return restore_edited(backend, version, untested)[1]
