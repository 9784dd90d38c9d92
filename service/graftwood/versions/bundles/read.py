"""Importing a bundle that anyone may have written, with its figures checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict, TypeVar, cast

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.registry import aliases, versions
from graftwood.registry.contents import (
    UNKNOWN_OVERLAP,
    Assessment,
    Metrics,
    VersionOptions,
    recipe_options,
)
from graftwood.registry.names import new_id
from graftwood.registry.records import Evaluation, Version
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.evaluation.report import ClassPerformance, Report
from graftwood.trees.evaluation.training import leaf_error_bounds, leaf_records
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions.bundles.shapes import conform, refuse, require
from graftwood.versions.bundles.write import (
    FORMAT,
    Bundle,
    BundledEvaluation,
    PruningStep,
    without_ids,
)
from graftwood.versions.importing import check_size, imported_parts
from graftwood.versions.provenance import MOST_EVALUATIONS, NamedDataset

# Checking that a bundle's figures fit its trees. Their types and ranges are checked already.


def check_metrics(metrics: Metrics, grown: Tree, pruned: Tree) -> None:
    place = "bundle.metrics"
    sizes = {"grown": grown.size(), "pruned": pruned.size()}
    require(metrics["size"] == sizes, f"{place}.size", "the size of each tree")
    features = {feature.name for feature in pruned.features}
    for at, each in enumerate(metrics["importance"]):
        require(
            each["feature"] in features, f"{place}.importance[{at}].feature", "one of the features"
        )
    for name, report in (
        ("test", metrics["test"]),
        ("cross_validation", metrics["cross_validation"]),
    ):
        if report:
            check_report(report, pruned, f"{place}.{name}")
    if metrics["test"] and "holdout" in metrics["test"]:
        check_holdout(metrics["test"]["holdout"], f"{place}.test.holdout")


def check_holdout(holdout: Mapping[str, Any], place: str) -> None:
    if holdout.keys() in ({"fraction"}, {"fraction", "seed"}, {"last"}):
        share = holdout.get("fraction", holdout.get("last"))
        require(type(share) is float and 0 < share < 1, place, "a share between 0 and 1")
    else:
        is_split = holdout.keys() == {"column", "from"} and isinstance(holdout["column"], str)
        is_split = is_split and type(holdout["from"]) in (str, int, float)
        require(is_split, place, "{fraction}, {last} or {column, from}")


def check_report(report: Report, tree: Tree, place: str) -> None:
    classes = report["classes"]
    # Rows to test with may hold further classes, which the tree never saw.
    has_classes = tuple(classes[: len(tree.classes)]) == tree.classes
    require(has_classes, f"{place}.classes", "the tree's classes, and then any others")
    require(report["rows"] and report["cases"] > 0, f"{place}.rows and cases", "above 0")
    _check_interval(report["accuracy_interval"], f"{place}.accuracy_interval")
    sizes = {len(report["confusion"]), *map(len, report["confusion"])}
    require(sizes == {len(classes)}, f"{place}.confusion", "a row and a column for each class")
    named = [each["class"] for each in report["per_class"]]
    require(named == classes, f"{place}.per_class", "an entry for each class, in order")
    for at, each in enumerate(report["per_class"]):
        _check_curves(each, f"{place}.per_class[{at}]")
    _check_proof_is_whole(report, place)
    _check_leaves(report, tree, f"{place}.leaves")
    _check_groups(report, f"{place}.groups")


def _check_proof_is_whole(report: Report, place: str) -> None:
    """A report has all of these figures or, if release 0.1.0 made it, none."""
    given = [key in report for key in ("brier", "leaves", "stability", "groups")]
    given += ["ks" in each for each in report["per_class"]]
    wanted = "a report with all of brier, leaves, stability, groups and each class's ks, or none"
    require(all(given) or not any(given), place, wanted)


def _check_curves(figures: ClassPerformance, place: str) -> None:
    if roc := figures["roc"]:
        points = len(roc["cutoff"])
        is_even = points == len(roc["false_positive_rate"]) == len(roc["true_positive_rate"])
        require(points and is_even, f"{place}.roc", "three lists of one length")
    for at, each in enumerate(figures.get("calibration") or []):
        _check_interval(each["interval"], f"{place}.calibration[{at}].interval")


def _check_leaves(report: Report, tree: Tree, place: str) -> None:
    for at, leaf in enumerate(report.get("leaves") or []):
        node, classes = leaf["node"], report["classes"]
        require(node is None or node < len(tree), f"{place}[{at}].node", "a node of the tree")
        require(len(leaf["counts"]) == len(classes), f"{place}[{at}].counts", "one for each class")
        is_class = leaf["class"] in tree.classes or (leaf["class"] is None and node is None)
        require(is_class, f"{place}[{at}].class", "one of the tree's classes")
        if leaf["interval"] is not None:
            _check_interval(leaf["interval"], f"{place}[{at}].interval")


def _check_groups(report: Report, place: str) -> None:
    for column, breakdown in enumerate(report.get("groups", [])):
        for at, group in enumerate(breakdown["groups"]):
            is_known = {each["class"] for each in group["per_class"]} <= set(report["classes"])
            require(
                is_known, f"{place}[{column}].groups[{at}].per_class", "of the report's classes"
            )


def _check_interval(interval: Sequence[float], place: str) -> None:
    require(len(interval) == 2, place, "its lower and its upper end")


# Reading a bundle that anyone may have written, so that every page can show what it holds.

MOST_NOTE_CHARACTERS = 4000


@dataclass(frozen=True)
class CheckedBundle:
    """A bundle that has passed every check, and its trees."""

    bundle: Bundle
    grown: Tree
    pruned: Tree


def read_bundle(document: dict[str, Any]) -> CheckedBundle:
    """Check each part, and that the parts agree. Unknown keys and dataset ids are dropped."""
    _check_format(document["bundle"])
    bundle: Bundle = conform(document, Bundle, "bundle")
    grown, pruned = _tree(bundle, "grown"), _tree(bundle, "pruned")
    signatures = [(tree.target.name, tree.classes, tree.features) for tree in (grown, pruned)]
    wanted = "a tree with the pruned one's target, classes and features"
    require(signatures[0] == signatures[1], "bundle.trees.grown", wanted)
    is_note = len(bundle["note"]) <= MOST_NOTE_CHARACTERS and "\0" not in bundle["note"]
    require(is_note, "bundle.note", f"at most {MOST_NOTE_CHARACTERS:,} characters, with no NUL")
    options, metrics = without_ids(_options(bundle["options"], pruned), bundle["metrics"])
    bundle["options"], bundle["metrics"] = options, metrics
    check_metrics(metrics, grown, pruned)
    wanted = f"at most {MOST_EVALUATIONS:,}"
    require(len(bundle["evaluations"]) <= MOST_EVALUATIONS, "bundle.evaluations", wanted)
    for at, each in enumerate(bundle["evaluations"]):
        place = f"bundle.evaluations[{at}].metrics"
        check_report(each["metrics"], pruned, place)
        if "holdout" in each["metrics"]:
            check_holdout(each["metrics"]["holdout"], f"{place}.holdout")
    _check_pruning(bundle, grown, pruned)
    _convert_old_evaluations(bundle)
    return CheckedBundle(bundle, grown, pruned)


def _convert_old_evaluations(bundle: Bundle) -> None:
    """Do not call rows held out when their overlap with the training rows was never measured.

    Release 0.1.0 did not measure it. Migration 0014 does the same for stored evaluations.
    """
    for each in bundle["evaluations"]:
        report = each["metrics"]
        if report["held_out"] and "overlap" not in report:
            report["held_out"], report["overlap"] = False, None
            each["warnings"].append(UNKNOWN_OVERLAP)


def _check_format(number: Any) -> None:
    require(type(number) is int and number > 0, "bundle", "a format number of 1 or more")
    if number > FORMAT:
        raise InputError(
            "newer_format",
            f"The bundle has format {number}, and this release reads up to {FORMAT}. "
            "Upgrade Graftwood to open it.",
        )


def _tree(bundle: Bundle, stage: Literal["grown", "pruned"]) -> Tree:
    try:
        return read_untrusted(bundle["trees"][stage])
    except InputError as error:
        raise InputError(error.code, f"bundle.trees.{stage}: {error.detail}") from error


def _options(options: VersionOptions, tree: Tree) -> VersionOptions:
    """The options, checked as a request's are."""
    require(options["target"] == tree.target.name, "bundle.options.target", "the tree's target")
    decision = tree.decision.as_dict() if tree.decision else None
    require(options["decision"] == decision, "bundle.options.decision", "the tree's decision")
    if (holdout := options.get("holdout")) is not None:
        check_holdout(holdout, "bundle.options.holdout")
        require("seed" in options, "bundle.options.seed", "given with a holdout")
    for at, edit in enumerate(options.get("edits", [])):
        _check_edit(edit, f"bundle.options.edits[{at}]")
    try:
        recipe = recipe_options(parse_recipe(options, tree.classes))
    except InputError as error:
        refuse(f"bundle.options: {error.detail}")
    if "growth" not in options and "pruning" not in options:  # it began as a bare tree
        return options
    return {**options, **recipe}


BundledEdit = TypedDict(
    "BundledEdit",
    {
        "op": str,
        "node": int,
        "feature": NotRequired[str | None],
        "groups": NotRequired[list[list[str]] | None],
        "missing_child": NotRequired[int | None],
        "children": NotRequired[list[int]],
        "child": NotRequired[int],
        "max_leaves": NotRequired[int | None],
        "class": NotRequired[str | None],
        "text": NotRequired[str | None],
    },
)
NEEDED_BY_OP = {
    "split": "feature",
    "merge": "children",
    "graft": "child",
    "set_class": "class",
    "name": "text",
}


def _check_edit(edit: dict[str, Any], place: str) -> None:
    """Check just enough to put an edit in words, since one from a bundle is never applied."""
    conform(edit, BundledEdit, place)
    if needed := NEEDED_BY_OP.get(edit["op"]):
        require(needed in edit, f"{place}.{needed}", "given")


def _check_pruning(bundle: Bundle, grown: Tree, pruned: Tree) -> None:
    place = "bundle.pruning.decisions"
    steps = conform(bundle["pruning"].get("decisions"), list[PruningStep], place)
    method = bundle["options"].get("pruning", {}).get("method")
    for at, step in enumerate(steps):
        is_judged = method not in (None, "none") and None not in (step["keep"], step["leaf"])
        wanted = "a step of the pruner in the options, with its figures"
        require(is_judged or (method and step.get("for_budget")), f"{place}[{at}]", wanted)
        node, outcome = step["grown_node"], step["pruned_node"]
        is_test = node < len(grown) and not grown.is_leaf[node]
        require(is_test, f"{place}[{at}].grown_node", "a test of the grown tree")
        is_node = outcome is None or outcome < len(pruned)
        require(is_node, f"{place}[{at}].pruned_node", "a node of the pruned tree, or null")


# A bundle as a new version, whose figures say that they were measured elsewhere.

R = TypeVar("R", bound=Assessment)

WARNING = (
    "This version came in a bundle. The figures that it brought were measured elsewhere, and "
    "cannot be checked here without its rows."
)
EVALUATION_WARNING = "This evaluation came in a bundle, and was measured elsewhere."


def import_bundle(
    backend: Backend, model: str, document: dict[str, Any], promote: str | None, by: str | None
) -> Version:
    opened = read_bundle(document)
    check_size(backend, opened.pruned)
    draft = _draft(opened)
    with backend.database.transaction() as session:
        version = versions.add_version(session, model, draft, created_by=by, action="imported")
        version.note = opened.bundle["note"]
        session.add_all(_evaluation(each, version) for each in opened.bundle["evaluations"])
        aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return version


def _draft(opened: CheckedBundle) -> versions.Draft:
    bundle, tree = opened.bundle, opened.pruned
    record = {**bundle["pruning"], "leaves": leaf_records(tree, leaf_error_bounds(tree))}
    parts = imported_parts(opened.grown, tree, record)
    warnings = list(dict.fromkeys([WARNING, *bundle["warnings"]]))
    return versions.Draft(None, bundle["options"], _metrics(bundle), warnings, parts)


def _metrics(bundle: Bundle) -> Metrics:
    metrics, origin = bundle["metrics"].copy(), bundle["origin"]
    for act in (*origin["lineage"], *origin["history"]):
        act["elsewhere"] = True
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
