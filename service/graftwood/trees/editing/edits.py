"""The edits that a request may give, and each in words.

Neither needs a tree, so edits are checked before a job is queued. This loads no NumPy.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypedDict, get_args

from graftwood.declaration import Invalid, Option
from graftwood.errors import InputError
from graftwood.trees.document.records import LONGEST_NAME, is_segment_name
from graftwood.trees.options.recipe import MaxLeaves, load_option
from graftwood.trees.wording import MOST_PLACES, amount, listed, shown

if TYPE_CHECKING:
    from graftwood.trees.tree import Tree

MOST_EDITS = 200
EDITED_NEEDS_ALPHA = (
    "An edited tree needs pruning.alpha, since cross-validation would choose one for trees "
    "without the edits. The version's pruning path lists the alphas."
)


def _check_distinct(children: list[int]) -> None:
    if len(set(children)) < len(children):
        raise Invalid("must not repeat a node")


def _check_name(text: str) -> None:
    if text and not is_segment_name(text):
        raise Invalid(f"must be one line of at most {LONGEST_NAME} characters, or null")


Index = Annotated[int, Option(most=2**31 - 1)]
FOR_HISTORY = Option("The job fills it in, so that the history can name the branch.")


class NodeEdit(TypedDict):
    node: Annotated[Index, Option("An id in the tree as the earlier edits left it.")]


class GivenTest(TypedDict, total=False):
    threshold: Annotated[
        float | str | None, Option("A number, or an amount, date, time or duration as text.")
    ]
    groups: Annotated[list[list[str]] | None, Option("Each branch's values.", least=2)]
    missing_child: Annotated[Index | None, Option("The place of the branch for a missing value.")]


class SplitEdit(NodeEdit, GivenTest):
    op: Literal["split"]
    feature: str


class RetestEdit(NodeEdit, GivenTest):
    op: Literal["retest"]
    feature: NotRequired[str | None]


class MergeEdit(NodeEdit):
    op: Literal["merge"]
    children: Annotated[list[Index], Option(least=2, check=_check_distinct)]
    feature: NotRequired[Annotated[str | None, FOR_HISTORY]]
    groups: NotRequired[Annotated[list[list[str]] | None, FOR_HISTORY]]


class PruneEdit(NodeEdit):
    op: Literal["prune"]


class GraftEdit(NodeEdit):
    op: Literal["graft"]
    child: Index
    feature: NotRequired[Annotated[str | None, FOR_HISTORY]]
    groups: NotRequired[Annotated[list[list[str]] | None, FOR_HISTORY]]
    condition: NotRequired[Annotated[str | None, FOR_HISTORY]]


class GrowEdit(NodeEdit):
    op: Literal["grow"]
    max_leaves: NotRequired[MaxLeaves]


GivenClass = TypedDict(
    "GivenClass", {"class": Annotated[str | None, Option("Null lets the counts decide again.")]}
)


class SetClassEdit(NodeEdit, GivenClass):
    op: Literal["set_class"]


class SetValueEdit(NodeEdit):
    op: Literal["set_value"]
    value: Annotated[float | None, Option("Null lets the rows decide again.")]


class NameEdit(NodeEdit):
    op: Literal["name"]
    text: Annotated[str | None, Option("Null takes the name away.", check=_check_name)]


def _check_test(edit: Mapping[str, Any]) -> None:
    tests = sum(edit.get(key) is not None for key in ("threshold", "groups"))
    if tests == 2:
        raise Invalid("takes `threshold` or `groups`, not both")
    if edit["op"] == "retest" and not tests and "missing_child" not in edit:
        raise Invalid("needs `threshold`, `groups` or `missing_child`")


Edit = Annotated[
    SplitEdit
    | RetestEdit
    | MergeEdit
    | PruneEdit
    | GraftEdit
    | GrowEdit
    | SetClassEdit
    | SetValueEdit
    | NameEdit,
    Option(check=_check_test),
]
Edits = Annotated[list[Edit], Option(most=MOST_EDITS, code="invalid_edit")]


def parse_edits(given: object) -> list[Edit]:
    edits: list[Edit] = load_option(Edits, given, "edits")
    return edits


def check_coded_features(names: Iterable[str], features: Sequence[str]) -> None:
    """Refuse a request's reason code that is for no feature of the tree."""
    for name in names:
        if name not in features:
            raise refusal(
                f"reason_codes: the tree has no feature {shown(name)}. It has {listed(features)}."
            )


def uncoded_warnings(tree: "Tree") -> list[str]:
    """A warning if a tree has reason codes, and also tests features that have none."""
    if not (tree.reason_codes and tree.uncoded_features):
        return []
    names = listed([*map(shown, tree.uncoded_features)])
    return [f"The tree tests features that have no reason code yet: {names}."]


def refusal(detail: str) -> InputError:
    return InputError("invalid_edit", detail)


# Edits in words.


def describe_edit(edit: Mapping[str, Any]) -> str:
    """Describe a stored edit in a sentence. Node ids are those after the earlier edits."""
    node = f"node {edit['node']}"
    match edit["op"]:
        case "split":
            return f"Split {node} on {edit['feature']}{_test(edit, 'into')}."
        case "retest":
            feature = f" of {edit['feature']}" if edit.get("feature") else ""
            return f"Changed the test{feature} at {node}{_test(edit, 'to')}."
        case "merge":
            return f"Merged the branches {_branches(edit, edit['children'])} at {node}."
        case "prune":
            return f"Made {node} a leaf."
        case "graft":
            return f"Put the branch {_branches(edit, [edit['child']])} in the place of {node}."
        case "grow":
            most = edit.get("max_leaves")
            limit = f", to at most {most} {'leaf' if most == 1 else 'leaves'}" if most else ""
            return f"Let the learner grow below {node}{limit}."
        case "set_class":
            if edit["class"] is None:
                return f"Let the counts decide the answer of {node}."
            return f"Made {node} answer “{edit['class']}”."
        case "set_value":
            if edit["value"] is None:
                return f"Let the rows decide the answer of {node}."
            return f"Made {node} answer {amount(edit['value'], MOST_PLACES)}."
        case "name":
            return f"Named {node} “{edit['text']}”." if edit["text"] else f"Unnamed {node}."
    return f"Applied {edit['op']} to {node}."  # a later release made it


def _branches(edit: Mapping[str, Any], children: list[int]) -> str:
    """Name the branches of a merge or a graft. A request has only their nodes."""
    if edit.get("condition"):
        return f"“{edit['condition']}”"
    if edit.get("groups"):
        values = [f"“{value}”" for group in edit["groups"] for value in group]
        return f"of {edit['feature']} for {listed(values, 20)}"
    return f"to {listed([f'node {child}' for child in children])}"


def _test(edit: Mapping[str, Any], preposition: str) -> str:
    threshold, groups, missing = (edit.get(key) for key in ("threshold", "groups", "missing_child"))
    if missing == 1 and _is_above_all(threshold):
        return f" {preposition} known and missing values"
    if threshold is not None:
        shown = repr(threshold).removesuffix(".0") if isinstance(threshold, float) else threshold
        text = f" {'at' if preposition == 'into' else 'to'} {shown}"
    elif groups is not None:
        text = f" {preposition} " + listed([f"{{{listed(group)}}}" for group in groups])
    else:
        text = ""
    if missing is None:
        return text
    if threshold is not None:
        return f"{text}, with missing values going with the {'higher' if missing else 'lower'} ones"
    if groups and missing < len(groups) and groups[missing]:
        return f"{text}, with missing values going with {{{listed(groups[missing])}}}"
    return f"{text}, with missing values in branch {missing + 1}"


def _is_above_all(threshold: object) -> bool:
    """Whether a threshold only separates known values from missing ones."""
    from graftwood.trees.conditions import ABOVE_ALL, show_threshold
    from graftwood.trees.table import Feature, FeatureType

    ordered = (Feature("", kind) for kind in get_args(FeatureType) if kind != "categorical")
    return any(threshold == show_threshold(each, ABOVE_ALL[each.type]) for each in ordered)
