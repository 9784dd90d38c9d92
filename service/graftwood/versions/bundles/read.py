"""Reading a bundle that anyone may have written, so that every page can show what it holds."""

from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from graftwood.errors import InputError
from graftwood.registry.contents import VersionOptions, recipe_options
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions.bundles.contents import FORMAT, Bundle, PruningStep, without_ids
from graftwood.versions.bundles.figures import check_holdout, check_metrics, check_report
from graftwood.versions.bundles.shapes import conform, refuse, require
from graftwood.versions.provenance import MOST_EVALUATIONS

MOST_NOTE_CHARACTERS = 4000


@dataclass(frozen=True)
class Opened:
    """A bundle that has passed every check, and its trees."""

    bundle: Bundle
    grown: Tree
    pruned: Tree


def read_bundle(document: dict[str, Any]) -> Opened:
    """Check each part, and that the parts agree. Unknown keys and dataset ids are dropped."""
    _check_format(document["bundle"])
    bundle: Bundle = conform(document, Bundle, "bundle")
    grown, pruned = _tree(bundle, "grown"), _tree(bundle, "pruned")
    signatures = [(tree.target, tree.classes, tree.features) for tree in (grown, pruned)]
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
    return Opened(bundle, grown, pruned)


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
    require(options["target"] == tree.target, "bundle.options.target", "the tree's target")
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
