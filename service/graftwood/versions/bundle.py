"""A bundle: a version as one file that moves it to another server.

It names datasets and people, and has no id of either. Anyone may have written one, so reading it
checks all that a page would show.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

import orjson
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Invalid, Option
from graftwood.errors import InputError
from graftwood.registry import versions
from graftwood.registry.contents import (
    UNKNOWN_OVERLAP,
    Assessment,
    Metrics,
    NamedDataset,
    Provenance,
    VersionOptions,
)
from graftwood.registry.evaluations import validation_of
from graftwood.registry.records import Evaluation, Version
from graftwood.resources import Note
from graftwood.schemas import load
from graftwood.trees.document.format import signature_of, to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.evaluation.report import Validation
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.options.request import CLASSIFICATION, Holdout
from graftwood.trees.pruning.records import PruningRecord
from graftwood.trees.tree import Tree
from graftwood.versions.provenance import (
    MOST_EVALUATIONS,
    evaluated_on,
    evaluations_of,
    provenance_of,
    without_untested_groups,
)

FORMAT = 1
"""The newest that this release reads. It is the value of the key `bundle`."""


class BundledEvaluation(TypedDict):
    dataset: NamedDataset | None
    metrics: Assessment
    warnings: list[str]


class Trees(TypedDict):
    """Two tree documents."""

    grown: Any
    pruned: Any


class Bundle(TypedDict):
    """A whole bundle. `evaluations` start with the oldest."""

    bundle: int
    origin: Provenance
    note: Note
    options: VersionOptions
    metrics: Metrics
    warnings: list[str]
    evaluations: Annotated[list[BundledEvaluation], Option(most=MOST_EVALUATIONS)]
    pruning: PruningRecord
    trees: Trees
    validation: NotRequired[Validation]


def is_bundle(document: object) -> bool:
    return isinstance(document, dict) and "bundle" in document and "nodes" not in document


def write_bundle(backend: Backend, version: Version) -> bytes:
    options, metrics = _without_ids(version.options, version.metrics)
    with backend.database.transaction() as session:
        grown, pruned = (
            versions.read_tree(session, version.id, each) for each in ("grown", "pruned")
        )
        grown, pruned = grown.without_untested_values(pruned), pruned.without_untested_values(grown)
        if "edits" in options:
            options["edits"] = without_untested_groups(options["edits"], [grown, pruned])
        later = reversed(evaluations_of(session, version))
        bundle: Bundle = {
            "bundle": FORMAT,
            "origin": provenance_of(session, version, grown, pruned),
            "note": version.note,
            "options": options,
            "metrics": metrics,
            "warnings": version.warnings,
            "evaluations": [_evaluation(session, each) for each in later],
            "pruning": cast(PruningRecord, versions.read_document(session, version.id, "pruning")),
            "trees": {"grown": to_document(grown), "pruned": to_document(pruned)},
        }
        if validation := validation_of(session, version):
            bundle["validation"] = validation
    return orjson.dumps(bundle, option=orjson.OPT_APPEND_NEWLINE)


def _evaluation(session: Session, evaluation: Evaluation) -> BundledEvaluation:
    figures = {
        key: each for key, each in evaluation.metrics.items() if key not in ("dataset", "origin")
    }
    return {
        "dataset": evaluated_on(session, evaluation),
        "metrics": cast(Assessment, figures),
        "warnings": evaluation.warnings,
    }


def _without_ids(options: VersionOptions, metrics: Metrics) -> tuple[VersionOptions, Metrics]:
    """Copies with nothing that points into one server's datasets."""
    options, metrics = options.copy(), metrics.copy()
    if "test_dataset" in options:
        options["test_dataset"] = None
    if "pruning_dataset" in options:
        options["pruning_dataset"] = None
    if test := metrics["test"]:
        metrics["test"] = {**test, "dataset": None}
    metrics.pop("advice", None)  # each is a request to train on that server
    metrics.pop("origin", None)
    return options, metrics


# Reading.


@dataclass(frozen=True)
class CheckedBundle:
    """A bundle that has passed every check, and its trees."""

    bundle: Bundle
    grown: Tree
    pruned: Tree


def read_bundle(document: dict[str, Any]) -> CheckedBundle:
    """Check each part, and that the parts agree. Unknown keys and dataset ids are dropped."""
    number = _load(Annotated[int, Option(least=1)], document["bundle"], "bundle")
    if number > FORMAT:
        raise InputError(
            "newer_format",
            f"The bundle has format {number}, and this release reads up to {FORMAT}. "
            "Upgrade Graftwood to open it.",
        )
    bundle: Bundle = _load(Bundle, document, "bundle")
    _require("\0" not in bundle["note"], "note", "text with no NUL")
    grown, pruned = _tree(bundle, "grown"), _tree(bundle, "pruned")
    is_alike = (grown.target, grown.features) == (pruned.target, pruned.features)
    _require(is_alike, "trees.grown", "a tree with the pruned one's target and features")
    options = _checked_options(bundle["options"], pruned)
    bundle["options"], bundle["metrics"] = _without_ids(options, bundle["metrics"])
    _check_metrics(bundle["metrics"], grown, pruned)
    _check_pruning(bundle, grown, pruned)
    if validation := bundle.get("validation"):
        _check_validation(validation, pruned)
    for at, each in enumerate(bundle["evaluations"]):
        _check_report(report := each["metrics"], pruned, f"evaluations[{at}].metrics")
        # Release 0.1.0 did not measure the overlap. Migration 0014 does this to stored evaluations.
        if report["held_out"] and "overlap" not in report:
            report["held_out"], report["overlap"] = False, None
            each["warnings"].append(UNKNOWN_OVERLAP)
    return CheckedBundle(bundle, grown, pruned)


def _tree(bundle: Bundle, stage: Literal["grown", "pruned"]) -> Tree:
    try:
        return read_untrusted(bundle["trees"][stage])
    except InputError as error:
        raise InputError(error.code, f"bundle.trees.{stage}: {error.detail}") from error


def _checked_options(options: VersionOptions, tree: Tree) -> VersionOptions:
    """The options, checked against the tree and with their defaults filled in."""
    if (growth := options.get("growth") or {}).get("algorithm") == "compact":
        options["growth"] = {"guided": False, **growth}  # as migration 0015 does for stored ones
    _require(options["target"] == tree.target.name, "options.target", "the tree's target")
    task = options.get("task") or CLASSIFICATION
    _require(task == tree.target.task, "options.task", "the tree's task")
    _require(options.get("exposure") == tree.target.exposure, "options.exposure", "the tree's own")
    _require("seed" in options or not options.get("holdout"), "options.seed", "given")
    try:
        recipe = parse_recipe(options, signature_of(tree).get("classes"))
        implied = tree.target.deciding_by(options["decision"]).decision_option  # by class weights
    except InputError as error:
        raise InputError("invalid_bundle", f"bundle.options: {error.detail}") from error
    is_its_own = tree.target.decision_option in (options["decision"], implied)
    _require(is_its_own, "options.decision", "the tree's decision")
    if "growth" not in options and "pruning" not in options:  # it began as a bare tree
        return options
    return {**options, **recipe.as_dict()}


def _check_metrics(metrics: Metrics, grown: Tree, pruned: Tree) -> None:
    sizes = {"grown": grown.size(), "pruned": pruned.size()}
    _require(metrics["size"] == sizes, "metrics.size", "the size of each tree")
    try:
        evaluator_for(pruned.target.task).check_training(metrics["training"])
    except Invalid as error:
        raise InputError("invalid_bundle", f"bundle.metrics.training.{error}.") from None
    features = {feature.name for feature in pruned.features}
    for at, each in enumerate(metrics["importance"]):
        _require(each["feature"] in features, f"metrics.importance[{at}].feature", "a feature")
    if test := metrics["test"]:
        _check_report(test, pruned, "metrics.test")
    if folds := metrics["cross_validation"]:
        _check_report(folds, pruned, "metrics.cross_validation")


def _check_report(report: Assessment, tree: Tree, place: str) -> None:
    if "holdout" in report:
        rule = {key: each for key, each in report["holdout"].items() if key != "seed"}
        _load(Holdout, rule, f"bundle.{place}.holdout")
    for at, leaf in enumerate(report.get("leaves") or []):
        _require((leaf["node"] or 0) < len(tree), f"{place}.leaves[{at}].node", "in the tree")
    try:
        evaluator_for(tree.target.task).check_report(report, tree)
    except Invalid as error:
        raise InputError("invalid_bundle", f"bundle.{place}.{error}.") from None


def _check_validation(validation: Validation, tree: Tree) -> None:
    bootstrap, place = validation["bootstrap"], "validation.bootstrap"
    _require(
        all(each["node"] < len(tree) for each in bootstrap["nodes"]),
        f"{place}.nodes",
        "in the tree",
    )
    for at, each in enumerate(bootstrap["thresholds"]):
        is_test = each["node"] < len(tree) and not tree.is_leaf[each["node"]]
        _require(is_test, f"{place}.thresholds[{at}].node", "a test of the tree")


def _check_pruning(bundle: Bundle, grown: Tree, pruned: Tree) -> None:
    place = "pruning.decisions"
    method = bundle["options"].get("pruning", {}).get("method")
    for at, step in enumerate(bundle["pruning"]["decisions"]):
        is_judged = method not in (None, "none") and None not in (step["keep"], step["leaf"])
        wanted = "a step of the pruner in the options, with its figures"
        _require(is_judged or (method and step.get("for_budget")), f"{place}[{at}]", wanted)
        node, outcome = step["grown_node"], step["pruned_node"]
        is_test = node < len(grown) and not grown.is_leaf[node]
        _require(is_test, f"{place}[{at}].grown_node", "a test of the grown tree")
        is_node = outcome is None or outcome < len(pruned)
        _require(is_node, f"{place}[{at}].pruned_node", "a node of the pruned tree, or null")


def _load(kind: object, given: object, place: str) -> Any:
    return load(kind, given, place, code="invalid_bundle", drop_unknown=True)


def _require(holds: object, place: str, wanted: str) -> None:
    if not holds:
        raise InputError("invalid_bundle", f"bundle.{place} must be {wanted}.")
