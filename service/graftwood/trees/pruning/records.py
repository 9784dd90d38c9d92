"""The pruning record and the pruning path, as they are stored and sent."""

from typing import Annotated, Literal, NotRequired, TypedDict

from graftwood.declaration import Option
from graftwood.trees.evaluation.report import Amount, Signed
from graftwood.trees.options.recipe import Name, PruningOption


class DecisionJson(TypedDict):
    """How a pruner judged one test. Figures are in its own unit, and the optional ones its own."""

    feature: Name
    cases: Amount
    keep: Annotated[Signed | None, Option("Estimated errors if the test stays.")]
    leaf: Annotated[Signed | None, Option("Estimated errors if it becomes a leaf.")]
    graft: Annotated[Signed | None, Option("If its largest branch takes its place.")]
    corrected_errors: NotRequired[Signed | None]
    standard_error: NotRequired[Signed | None]
    holdout_cases: NotRequired[Signed | None]
    alpha: NotRequired[Signed | None]
    gain: NotRequired[Signed | None]
    action: Literal["keep", "prune", "graft"]
    grown_node: int
    pruned_node: Annotated[int | None, Option("Null if it did not survive.")]
    for_budget: NotRequired[Annotated[bool, Option("True of a cut made to keep to `max_leaves`.")]]


class LeafJson(TypedDict):
    node: int
    cases: Amount
    errors: NotRequired[Amount]
    upper_error_rate: NotRequired[Signed]
    value: NotRequired[Annotated[float, Option("Its answer, if the target is numeric.")]]


class TreeFigures(TypedDict):
    nodes: int
    leaves: int


class NestedTree(TreeFigures):
    """One of the trees that cost-complexity pruning gives as `alpha` rises.

    For a numeric target, an error rate is the loss as a share of the root's.
    """

    training_error_rate: Signed
    alpha: Signed
    validated_alpha: NotRequired[Signed]
    cross_validated_error_rate: NotRequired[Signed]
    standard_error: NotRequired[Signed]


class PruningRows(TypedDict):
    """The rows that reduced-error pruning judged by."""

    source: Literal["set_aside", "dataset"]
    rows: int


class PruningDetails(TypedDict, total=False):
    """What only some pruners have to show."""

    grafts_withheld: Annotated[Literal["monotonic", "edited"], Option("Why no graft was made.")]
    alpha: Signed
    chosen_by: Literal["given", "only_tree", "cross_validation", "one_standard_error"]
    sequence: list[NestedTree]
    holdout: PruningRows


class PruningRecord(PruningDetails):
    decisions: list[DecisionJson]
    leaves: list[LeafJson]


PathMethod = Literal["ebp", "ccp", "size"]
PathParameter = Literal["confidence", "alpha", "max_leaves"]


class PathStep(TreeFigures):
    """One tree of a path. It has the one of the first three keys that is the path's `parameter`."""

    confidence: NotRequired[Signed]
    alpha: NotRequired[Signed]
    max_leaves: NotRequired[int]
    training_error_rate: NotRequired[float]
    estimated_error_rate: NotRequired[float]
    training_rmse: NotRequired[float]
    estimated_rmse: NotRequired[float]
    training_deviance: NotRequired[float]
    estimated_deviance: NotRequired[float]
    pruning: Annotated[PruningOption, Option("Send it to a prune job to store this tree.")]
    cross_validation: NotRequired[
        Annotated[dict[str, Signed | None] | None, Option("The held-out figures of this size.")]
    ]


class PathJson(TypedDict):
    method: PathMethod
    parameter: PathParameter
    estimate: Annotated[str, Option("How the error rates were estimated.")]
    held_out: bool
    note: Annotated[str, Option("What the error rates are.")]
    steps: Annotated[list[PathStep], Option("From light pruning to hard.")]
