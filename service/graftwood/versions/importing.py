"""Importing a tree document or a bundle as a new version. It has no rows, so cannot be pruned."""

from typing import Any, TypeVar, cast

from graftwood.backend import Backend
from graftwood.registry import aliases, versions
from graftwood.registry.contents import Assessment, Metrics, NamedDataset, SeenRows, VersionOptions
from graftwood.registry.names import new_id
from graftwood.registry.records import Evaluation, Version
from graftwood.trees.counting import feature_importance
from graftwood.trees.document.validate import import_warnings, read_untrusted
from graftwood.trees.options.request import Task
from graftwood.trees.pruning.records import PruningRecord
from graftwood.trees.tree import Tree
from graftwood.versions.bundle import Bundle, BundledEvaluation, is_bundle, read_bundle

R = TypeVar("R", bound=Assessment)

TREE_WARNING = (
    "This tree was imported, so its training figures come from its own counts, and no test dataset "
    "can be checked against the rows that it was grown on."
)
BUNDLE_WARNING = (
    "This version came in a bundle. The figures that it brought were measured elsewhere, and "
    "cannot be checked here without its rows."
)
EVALUATION_WARNING = "This evaluation came in a bundle, and was measured elsewhere."


def import_version(
    backend: Backend, model: str, document: Any, promote: str | None, by: str | None
) -> Version:
    if is_bundle(document):
        checked = read_bundle(document)
        bundle = checked.bundle
        parts = _parts(backend, checked.grown, checked.pruned, bundle["pruning"])
        if validation := bundle.get("validation"):
            parts["validation"] = versions.pack({**validation, "measured_elsewhere": True})
        warnings = list(dict.fromkeys([BUNDLE_WARNING, *bundle["warnings"]]))
        draft = versions.Draft(None, bundle["options"], _metrics(bundle), warnings, parts)
        note, evaluations = bundle["note"], bundle["evaluations"]
    else:
        draft, note, evaluations = _tree_draft(backend, document), "", []
    with backend.database.transaction() as session:
        version = versions.add_version(session, model, draft, created_by=by, action="imported")
        version.note = note
        session.add_all(_evaluation(each, version) for each in evaluations)
        aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return version


def _tree_draft(backend: Backend, document: Any) -> versions.Draft:
    tree = read_untrusted(document)
    parts = _parts(backend, tree, tree, {"decisions": [], "leaves": []})
    metrics: Metrics = {
        "size": {"grown": tree.size(), "pruned": tree.size()},
        "training": tree.target.learning.training_figures(tree, None),
        "importance": feature_importance(tree),
        "cross_validation": None,
        "test": None,
    }
    target = tree.target
    options = VersionOptions(target=target.name, weight=None, decision=target.decision_option)
    options["task"] = cast(Task, target.task)
    if target.exposure:
        options["exposure"] = target.exposure
    warnings = [TREE_WARNING, *import_warnings(document, tree)]
    return versions.Draft(None, options, metrics, warnings, parts)


def _parts(
    backend: Backend, grown: Tree, pruned: Tree, pruning: PruningRecord
) -> dict[versions.Part, bytes]:
    """What is stored of two trees and a pruning record, if the trees are within the limits."""
    backend.settings.limits.check("classes", len(pruned.target.outputs[0].labels), "The tree")
    backend.settings.limits.check("columns", len(pruned.features), "The tree")
    record = {**pruning, "leaves": pruned.target.learning.leaf_records(pruned)}
    return versions.pack_parts(grown, pruned, record, SeenRows(training=None, pruning=None))


def _metrics(bundle: Bundle) -> Metrics:
    """A bundle's figures, which say that they were measured elsewhere."""
    metrics, origin = bundle["metrics"].copy(), bundle["origin"]
    for event in (*origin["lineage"], *origin["history"]):
        event["elsewhere"] = True
    metrics["origin"], datasets = origin, origin["datasets"]
    if test := metrics["test"]:
        metrics["test"] = _from_elsewhere(test, datasets["test"] or datasets["training"])
    if folds := metrics["cross_validation"]:
        metrics["cross_validation"] = _from_elsewhere(folds, datasets["training"])
    return metrics


def _evaluation(given: BundledEvaluation, version: Version) -> Evaluation:
    """A bundled evaluation's row. It has no dataset here, and its own id stands for its job."""
    return Evaluation(
        id=(own := new_id("eval")),
        version_id=version.id,
        dataset="",
        job=own,
        metrics=_from_elsewhere(given["metrics"], given["dataset"]),
        warnings=list(dict.fromkeys([EVALUATION_WARNING, *given["warnings"]])),
        created_by=version.created_by,
    )


def _from_elsewhere(report: R, dataset: NamedDataset | None) -> R:
    return cast(R, {**report, "origin": {"dataset": dataset}})
