"""Checking an edit request, for a job or a preview, without loading any rows."""

from typing import Annotated, TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import versions
from graftwood.registry.contents import LearnedWith
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Dataset, Version
from graftwood.resources import Note
from graftwood.trees.document.format import target_of
from graftwood.trees.document.records import ReasonCodeChanges
from graftwood.trees.editing.edits import Edits, check_coded_features, refusal
from graftwood.trees.options.recipe import DecisionOption, parse_recipe
from graftwood.versions import stored_cases


class EditOptions(TypedDict, total=False):
    """What to change. An option that is absent is the parent's, and one that is null is off."""

    edits: Annotated[
        Edits | None,
        Option("Applied in order.", example=[{"op": "name", "node": 0, "text": "Everyone"}]),
    ]
    decision: Annotated[
        DecisionOption, Option("`{class, cutoff}` or `{costs}`. By default, the parent's.")
    ]
    reason_codes: ReasonCodeChanges
    dataset: Annotated[str | None, Option("Other rows to refit the tree on.", example=None)]
    test_dataset: Annotated[
        str | None, Option("A dataset to evaluate on. By default, the parent's.", example=None)
    ]
    note: Annotated[Note | None, Option("Why. It becomes the new version's note.")]


def named_datasets(options: EditOptions) -> dict[str, str]:
    """The ids of the datasets that a request names, by option."""
    ids = {"dataset": options.get("dataset"), "test_dataset": options.get("test_dataset")}
    return {option: each for option, each in ids.items() if each is not None}


def is_edited(version: Version) -> bool:
    """Whether its grown tree came from an edit job, so that no learner could grow it again."""
    return "edits" in version.options


def learned_with(session: Session, version: Version) -> LearnedWith | None:
    """The pruning and leaf budget last chosen for a version or its ancestors.

    An edit turns both off in its child, so they may have to be looked up the line of parents. None
    if the tree was imported without its options.
    """
    if "growth" not in version.options:
        return None
    learner = {"task": version.options.get("task"), "growth": version.options["growth"]}
    pruning, budget = parse_recipe(learner).pruning.as_dict(), None
    for each in versions.with_ancestors(session, version):
        options = each.options
        budget = budget or options.get("max_leaves")
        if "pruning" in options and not (
            is_edited(each) and options["pruning"]["method"] == "none"
        ):
            return {"pruning": options["pruning"], "max_leaves": budget}
        if earlier := options.get("learned_with"):
            return {**earlier, "max_leaves": budget or earlier["max_leaves"]}
    return {"pruning": pruning, "max_leaves": budget}


def check_edit(
    session: Session, backend: Backend, parent: Version, body: EditOptions
) -> EditOptions:
    """Fill in every option. `dataset` is left as None unless the tree is to be refitted."""
    edits = body.get("edits") or []
    if edits and (node := edits[0]["node"]) >= (size := parent.metrics["size"]["pruned"]["nodes"]):
        raise refusal(f"edits[0]: The tree has no node {node}; its nodes are 0 to {size - 1}.")
    for at, edit in enumerate(edits):
        if (name := edit.get("feature")) in (parent.options.get("protected") or ()):
            raise refusal(f"edits[{at}]: {name!r} is protected, so no edit may test it.")
    signature, codes = (
        versions.read_document(session, parent.id, "signature"),
        body.get("reason_codes", {}),
    )
    check_coded_features(codes or (), [each["name"] for each in signature["features"]])
    target = target_of(signature)
    decision = target.deciding_by(body.get("decision", parent.options["decision"])).decision_option
    for option, dataset_id in named_datasets(body).items():
        try:
            get_dataset(session, dataset_id)
        except NotFoundError as error:
            raise NotFoundError(error.code, f"`{option}`: {error.detail}") from None
    if "test_dataset" not in body:
        require_test_dataset(session, parent)
    dataset = None if body.get("dataset") == parent.dataset else body.get("dataset")
    if edits and dataset is None:
        try:
            stored_cases.require_training_data(session, backend, parent)
        except ConflictError as error:
            detail = f"{error.detail} Give a `dataset` to refit the tree on."
            raise ConflictError(error.code, detail) from None
    return {
        "edits": edits,
        "decision": decision,
        "reason_codes": codes,
        "dataset": dataset,
        "test_dataset": body.get("test_dataset", parent.options.get("test_dataset")),
        "note": body.get("note"),
    }


def require_test_dataset(session: Session, parent: Version) -> None:
    inherited = parent.options.get("test_dataset")
    if inherited and session.get(Dataset, inherited) is None:
        raise ConflictError(
            "dataset_gone",
            f"The test dataset of version {parent.number} is gone. "
            "Give another `test_dataset`, or null.",
        )
