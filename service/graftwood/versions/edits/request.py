"""Checking an edit request, for a job or a preview, without loading any rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import versions
from graftwood.registry.contents import LearnedWith
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Dataset, Version
from graftwood.trees.decision import parse_decision
from graftwood.trees.editing.edits import Edit, parse_edits, refusal
from graftwood.trees.options.recipe import parse_recipe
from graftwood.versions import cases


@dataclass(frozen=True, kw_only=True)
class EditRequest:
    """An edit job's options. `dataset` is None unless the tree is to be refitted."""

    version: int
    edits: list[Edit]
    decision: Mapping[str, Any] | None
    dataset: str | None
    test_dataset: str | None
    note: str | None
    promote: str | None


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
    pruning, budget = parse_recipe({"growth": version.options["growth"]}).pruning.as_dict(), None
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


def read_edit_request(
    session: Session, backend: Backend, parent: Version, body: Mapping[str, Any]
) -> EditRequest:
    """Fill in a request. An option that is absent is the parent's; one that is null is off."""
    edits = parse_edits([] if body.get("edits") is None else body["edits"])
    if edits and (node := edits[0]["node"]) >= (size := parent.metrics["size"]["pruned"]["nodes"]):
        raise refusal(f"edits[0]: The tree has no node {node}; its nodes are 0 to {size - 1}.")
    classes = versions.read_document(session, parent.id, "signature")["classes"]
    decision = parse_decision(body.get("decision", parent.options["decision"]), classes)
    for option in ("dataset", "test_dataset"):
        try:
            if body.get(option) is not None:
                get_dataset(session, body[option])
        except NotFoundError as error:
            raise NotFoundError(error.code, f"`{option}`: {error.detail}") from None
    if "test_dataset" not in body:
        require_test_dataset(session, parent)
    dataset = None if body.get("dataset") == parent.dataset else body.get("dataset")
    if edits and dataset is None:
        try:
            cases.require_training_data(session, backend, parent)
        except ConflictError as error:
            detail = f"{error.detail} Give a `dataset` to refit the tree on."
            raise ConflictError(error.code, detail) from None
    return EditRequest(
        version=parent.number,
        edits=edits,
        decision=decision.as_dict() if decision else None,
        dataset=dataset,
        test_dataset=body.get("test_dataset", parent.options.get("test_dataset")),
        note=body.get("note"),
        promote=body.get("promote"),
    )


def require_test_dataset(session: Session, parent: Version) -> None:
    inherited = parent.options.get("test_dataset")
    if inherited and session.get(Dataset, inherited) is None:
        raise ConflictError(
            "dataset_gone",
            f"{inherited}, the test dataset of version {parent.number}, is gone. "
            "Give another `test_dataset`, or null.",
        )
