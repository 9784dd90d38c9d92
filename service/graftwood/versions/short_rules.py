"""A stored version's short rules, measured on the rows that it still has."""

from contextlib import suppress

from graftwood.backend import Backend
from graftwood.errors import ConflictError, InputError, NotFoundError
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.evaluations import HeldOut, held_out_reports
from graftwood.registry.records import Version
from graftwood.trees.exports.formats import under_rule
from graftwood.trees.exports.short_rules import RuleSet, ShortRules, check_class
from graftwood.trees.footprint import tree_bytes
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.versions import stored_cases
from graftwood.versions.page_cache import cached_with_rows


def short_rules_of(backend: Backend, version: Version, class_name: str) -> ShortRules:
    return rule_set(backend, version, class_name).record


def rule_set(
    backend: Backend,
    version: Version,
    class_name: str,
    stage: versions.Part = "pruned",
    missing: str | None = None,
) -> RuleSet:
    """The rules for a class. `missing` overrides the tree's rule for missing values."""
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, stage)
        reports = held_out_reports(session, [version])[version.id]
    check_class(tree, class_name)
    report = next(filter(_has_rows, reports), None)

    def find() -> RuleSet:
        rows = _rows(backend, version, tree, report)
        return RuleSet.of(under_rule(tree, missing or tree.missing), class_name, *rows)

    key = "short rules", version.id, class_name, stage, missing, report and report.dataset
    return cached_with_rows(backend, key, find, lambda _: 4 * tree_bytes(tree))


def _has_rows(held_out: HeldOut) -> bool:
    """Whether it measured this very tree, on the version's own holdout or on a whole dataset."""
    is_own, is_whole = held_out.source == "test", not held_out.holdout
    is_direct = is_own or (held_out.source == "evaluation" and is_whole)
    return is_direct and not held_out.measured_elsewhere


def _rows(
    backend: Backend, version: Version, tree: Tree, report: HeldOut | None
) -> tuple[Table | None, Table | None]:
    """The training and the held-out cases. Either is None if its dataset is gone."""
    from graftwood.versions.edits.editing import edited_cases  # it loads the kernels

    training = test = None
    with suppress(ConflictError, NotFoundError):
        with backend.database.transaction() as session:
            stored_cases.require_training_data(session, backend, version)
        options: VersionOptions = {**version.options, "test_dataset": None, "pruning_dataset": None}
        own = edited_cases(backend, version, tree, None, options)
        training, test = own.table, own.found.test if report and report.holdout else None
    if report and not report.holdout:
        with suppress(ConflictError, InputError, NotFoundError):
            weight = version.options["weight"]
            test = stored_cases.other_cases(backend, "test_dataset", report.dataset, weight, tree)
    return training, test.table if test else None
