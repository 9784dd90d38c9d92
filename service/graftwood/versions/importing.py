"""Importing a tree document as a new version. It has no training data, so it cannot be pruned."""

from typing import Any

from graftwood.backend import Backend
from graftwood.registry import aliases, versions
from graftwood.registry.contents import Metrics, SeenRows, VersionOptions
from graftwood.registry.records import Version
from graftwood.trees.document.validate import class_warnings, read_untrusted
from graftwood.trees.estimate import training_figures
from graftwood.trees.evaluation.training import feature_importance, leaf_error_bounds, leaf_records
from graftwood.trees.tree import Tree

WARNING = (
    "This tree was imported, so its training figures come from its own counts, and no test dataset "
    "can be checked against the rows that it was grown on."
)


def import_tree(
    backend: Backend, model: str, document: Any, promote: str | None, by: str | None
) -> Version:
    tree = read_untrusted(document)
    check_size(backend, tree)
    leaves = leaf_records(tree, leaf_error_bounds(tree))
    cases = sum(leaf["cases"] for leaf in leaves)
    errors = sum(leaf["errors"] for leaf in leaves)
    estimated = sum(leaf["cases"] * leaf["upper_error_rate"] for leaf in leaves)
    metrics: Metrics = {
        "size": {"grown": tree.size(), "pruned": tree.size()},
        "training": training_figures(cases, errors, estimated),
        "importance": feature_importance(tree),
        "cross_validation": None,
        "test": None,
    }
    decision = tree.decision.as_dict() if tree.decision else None
    parts = imported_parts(tree, tree, {"decisions": [], "leaves": leaves})
    options: VersionOptions = {"target": tree.target.name, "weight": None, "decision": decision}
    warnings = [WARNING, *class_warnings(document, tree)]
    draft = versions.Draft(None, options, metrics, warnings, parts)
    with backend.database.transaction() as session:
        version = versions.add_version(session, model, draft, created_by=by, action="imported")
        aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return version


def check_size(backend: Backend, tree: Tree) -> None:
    backend.settings.limits.check("classes", len(tree.classes), "The tree")
    backend.settings.limits.check("columns", len(tree.features), "The tree")


def imported_parts(
    grown: Tree, pruned: Tree, pruning: dict[str, Any]
) -> dict[versions.Part, bytes]:
    """What is stored of two trees and a pruning record that came without their rows."""
    return versions.pack_parts(grown, pruned, pruning, SeenRows(training=None, pruning=None))
