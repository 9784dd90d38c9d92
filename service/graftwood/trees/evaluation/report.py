"""The typed records of an evaluation, as stored and sent. An undefined figure is None.

The fields that depend on the target are in `Loss` and the records whose names end in `Figures`.
An `Evaluator` fills in those of its own task, and checks that an imported report has them.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from graftwood.declaration import Invalid, Option
from graftwood.trees.document.records import TreeJson
from graftwood.trees.options.recipe import PruningOption

LARGEST, ROUNDING = 1e30, 1e-6


def _between(least: float, most: float) -> Option:
    """The range of a computed figure, which rounding may have taken just outside it."""

    def parse(given: Any) -> Any:
        if type(given) not in (int, float) or not least - ROUNDING <= given <= most + ROUNDING:
            raise Invalid(f"must be a number from {least:g} to {most:g}")
        return given

    return Option(least=least, most=most, parse=parse)


Share = Annotated[float, _between(0, 1)]
Amount = Annotated[float, _between(0, LARGEST)]
Signed = Annotated[float, _between(-LARGEST, LARGEST)]
Interval = Annotated[list[Share], Option("The lower and upper ends, at 95%.", least=2, most=2)]

# The figures of classes.


class RocPoints(TypedDict):
    false_positive_rate: list[Share]
    true_positive_rate: list[Share]
    cutoff: Annotated[list[Amount | None], Option(least=1)]


class Gain(TypedDict):
    """A row of a gains table."""

    share: Annotated[Share, Option("Of the cases, the likeliest first.")]
    captured: Annotated[Share, Option("How much of the class they hold.")]
    lift: Annotated[Amount, Option("That, over what a random sample would hold.")]


class CalibrationBin(TypedDict):
    """Rows of similar predicted probability: its mean, and the observed rate with its interval."""

    rows: int
    predicted: Share
    observed: Share
    interval: Interval


class CutoffPerformance(TypedDict):
    """The effect of answering a class from `cutoff` up."""

    cutoff: Amount
    volume: Annotated[Share, Option("The share of the cases so answered.")]
    precision: Share | None
    recall: Share | None
    cost: Amount
    false_positives: Amount
    false_negatives: Amount


ClassPerformance = TypedDict(
    "ClassPerformance",
    {
        "class": str,
        "cases": Amount,
        "precision": Share | None,
        "recall": Share | None,
        "specificity": Share | None,
        "f1": Share | None,
        "auc": Share | None,
        "roc": RocPoints | None,
        "ks": NotRequired[Share | None],
        "gains": NotRequired[list[Gain] | None],
        "calibration": NotRequired[list[CalibrationBin] | None],
        "cutoffs": NotRequired[list[CutoffPerformance] | None],
    },
)

GroupClass = TypedDict(
    "GroupClass",
    {
        "class": str,
        "share": Annotated[Share, Option("Of the group's cases, those answered so.")],
        "ratio": Annotated[Amount | None, Option("That, over the highest of a large group.")],
        "false_positive_rate": Share | None,
        "false_negative_rate": Share | None,
        "share_interval": NotRequired[Interval | None],
        "ratio_interval": NotRequired[
            Annotated[list[Amount] | None, Option("Null for the highest.", least=2, most=2)]
        ],
        "false_positive_interval": NotRequired[Interval | None],
        "false_negative_interval": NotRequired[Interval | None],
        "auc": NotRequired[Share | None],
        "auc_interval": NotRequired[Interval | None],
        "predicted": NotRequired[Annotated[Share, Option("The class's mean probability.")]],
        "observed": NotRequired[Annotated[Share | None, Option("The class's actual share.")]],
        "observed_interval": NotRequired[Interval | None],
    },
)


class ClassFigures(TypedDict, total=False):
    errors: Amount
    accuracy_interval: Interval
    majority_accuracy: Annotated[Share, Option("That of always answering the commonest class.")]
    kappa: Signed | None
    classes: Annotated[list[str], Option("The tree's, then any that are new to it.")]
    confusion: Annotated[list[list[Amount]], Option("By actual class, then by answer.")]
    per_class: list[ClassPerformance]


ClassLeafFigures = TypedDict(
    "ClassLeafFigures",
    {
        "counts": list[Amount],
        "class": Annotated[str | None, Option("What it answers, and what the rates are of.")],
        "rate": Share | None,
        "interval": Interval | None,
        "training_rate": Share | None,
    },
    total=False,
)

# The figures of numbers and of rates.


class NumericPart(TypedDict, total=False):
    """The figures of some rows: all of a report's, or a leaf's, a group's or a band's.

    A figure is None where no row came. For counts, `predicted` and `actual` are rates.
    """

    predicted: Signed | None
    actual: Signed | None
    actual_interval: Annotated[list[Signed] | None, Option("At 95%.", least=2, most=2)]
    rmse: Amount | None
    mae: Amount | None
    range_held: Annotated[Share | None, Option("How often `range` held the true value.")]
    exposure: Amount
    events: Amount
    expected: Annotated[Amount, Option("The events that the tree expects.")]
    actual_to_expected: Amount | None


class PredictionBand(NumericPart):
    """Rows with similar predictions."""

    rows: int


class LorenzCurve(TypedDict):
    """Running shares, from the lowest predicted rate to the highest."""

    exposure: Annotated[list[Share], Option(least=1)]
    events: list[Share]


# The fields that depend on the target. Each record has those of every task.


class Loss(TypedDict, total=False):
    error_rate: Share
    rmse: Amount | None
    deviance: Annotated[Amount, Option("The Poisson deviance for a unit of exposure.")]


class MainFigures(Loss, total=False):
    auc: Share | None
    log_loss: Amount
    mae: Amount | None
    r2: Signed | None
    deviance_explained: Signed | None
    actual_to_expected: Amount | None
    gini: Annotated[Signed | None, Option("Of the Lorenz curve.")]


class HeadlineFigures(MainFigures, total=False):
    accuracy: Share


class MetricFigures(HeadlineFigures, total=False):
    cost: Annotated[Amount | None, Option("The mean cost of an answer, if the tree has costs.")]


class Figures(MetricFigures, ClassFigures, NumericPart, total=False):
    brier: Amount
    bands: Annotated[list[PredictionBand], Option("From the lowest prediction up.", most=10)]
    baseline_rmse: Annotated[Amount, Option("That of always answering these rows' mean.")]
    base_rate: Annotated[Amount | None, Option("That of all the training rows. Null by folds.")]
    lorenz: LorenzCurve | None


class LeafFigures(ClassLeafFigures, NumericPart, total=False):
    relativity: Annotated[Amount | None, Option("Its predicted rate over the `base_rate`.")]


class GroupFigures(NumericPart, total=False):
    error_rate: Share
    error_interval: Interval | None
    per_class: list[GroupClass]


class PairedFigures(TypedDict, total=False):
    both_right: int
    only_from_right: int
    only_to_right: int
    from_loss: Annotated[Amount, Option("A row's mean squared error, or its mean deviance.")]
    to_loss: Amount


# Reports, whatever the target.


class LeafPerformance(LeafFigures):
    node: Annotated[int | None, Option("Null sums up the leaves that are not listed.")]
    rows: Amount
    effective_rows: Annotated[Amount, Option("So many rows of equal weight would tell as much.")]


class GroupPerformance(GroupFigures):
    """The rows with one value in a column."""

    group: Annotated[str | None, Option("Null sums up the groups that are not listed.")]
    rows: int
    cases: Amount
    small: bool


class Proxy(TypedDict):
    """How well one tested feature, by itself, predicts a column."""

    feature: str
    group: Annotated[str, Option("The group that it best tells from the rest.")]
    auc: Annotated[Share, Option("0.5 is chance, and 1 gives the group away.")]
    interval: Interval


class Breakdown(TypedDict):
    column: str
    groups: list[GroupPerformance]
    proxies: NotRequired[Annotated[list[Proxy], Option("The best first.", most=5)]]


class Report(Figures):
    """The figures of a tree on a set of cases, and how they were measured.

    Release 0.1.0 stored none of the optional keys. Cross-validation measures other trees than
    this one, so its `leaves`, `stability` and `blended_rows` are None.
    """

    method: str
    rows: Annotated[int, Option(least=1)]
    cases: Annotated[float, Option("The weight of the rows.", above=0, most=LARGEST)]
    leaves: NotRequired[list[LeafPerformance] | None]
    blended_rows: NotRequired[int | None]
    stability: NotRequired[Annotated[Amount | None, Option("The population stability index.")]]
    groups: NotRequired[list[Breakdown]]


class FoldPerformance(Loss):
    rows: int
    leaves: int


class SizePerformance(MainFigures):
    """How the folds' trees did under one budget of leaves."""

    max_leaves: int


class CrossValidationReport(Report):
    """A cross-validation's report. It has `by_size` if the learner grows a tree for each size."""

    folds: int
    seed: int
    per_fold: list[FoldPerformance]
    by_size: NotRequired[list[SizePerformance]]


Source = Literal["test", "evaluation", "cross_validation"]


class HeldOutSummary(HeadlineFigures):
    """The main figures of a held-out report, and where they come from."""

    source: Source
    dataset: str | None
    holdout: Annotated[Mapping[str, Any] | None, Option("If only a part of it was measured.")]
    measured_elsewhere: Annotated[bool, Option("They came in a bundle, and were not checked.")]
    optimistic: bool
    rows: int


class PairedTest(PairedFigures):
    """Whether one set of answers is better than another for the same rows, beyond chance."""

    rows: int
    better: Annotated[Literal["from", "to"] | None, Option("Which is ahead, by any margin.")]
    p_value: Share
    could_be_chance: bool


# A validation: what a tree gives up, and whether another sample would give another tree.


class Difference(TypedDict):
    difference: Annotated[Signed, Option("The yardstick's figure less the tree's.")]
    interval: Annotated[list[Signed] | None, Option("At 95%.", least=2, most=2)]


class Yardstick(MetricFigures):
    differences: Annotated[dict[str, Difference], Option("By the key of each defined metric.")]


class Yardsticks(TypedDict):
    tree: MetricFigures
    additive: Annotated[Yardstick, Option("A sum of one curve for each feature.")]
    boosting: Annotated[Yardstick, Option("Boosted trees, in which features also interact.")]


class FeatureUse(TypedDict):
    feature: str
    tested: Annotated[bool, Option("Whether the version's own tree tests it.")]
    used: Annotated[Share, Option("The share of the refits that test it.")]


Threshold = Annotated[float | str | None, Option("A number, or a date or a time as text.")]


class ThresholdSpread(TypedDict):
    """How far one of the tree's thresholds moves."""

    node: int
    feature: str
    threshold: Threshold
    found: Annotated[Share, Option("The share of the refits that have a test like this one.")]
    low: Annotated[Threshold, Option("The 10th percentile of their thresholds.")]
    median: Threshold
    high: Annotated[Threshold, Option("The 90th percentile.")]


class NodeChange(TypedDict):
    node: int
    changed: Annotated[Share, Option("As the whole tree's, among the rows that reach the node.")]


class Bootstrap(TypedDict):
    refits: Annotated[int, Option(least=1)]
    changed: Annotated[Share, Option("The mean share of the rows that a refit answers otherwise.")]
    between_refits: Annotated[Share, Option("The same, between one refit and another.")]
    features: list[FeatureUse]
    thresholds: list[ThresholdSpread]
    nodes: Annotated[list[NodeChange], Option("The largest nodes that any of the rows reach.")]


class Comparison(TypedDict):
    """A tree beside its yardsticks, and the rows on which they were measured."""

    method: Annotated[
        Literal["test_dataset", "holdout", "cross_validation", "tree_as_given"],
        Option("With `tree_as_given`, the tree stays as it is and the yardsticks go by folds."),
    ]
    dataset_name: str | None
    folds: int | None
    rows: int
    held_out: Annotated[bool, Option("Whether the rows are known to be new to the tree.")]
    optimistic: Annotated[bool, Option("Whether they may flatter it.")]
    yardsticks: Yardsticks
    warnings: list[str]


class Validation(Comparison):
    bootstrap: Bootstrap
    measured_elsewhere: Annotated[bool, Option("It came in a bundle, and was not checked.")]


# Figures from a tree's own training cases.


class TrainingErrors(MainFigures):
    """How a tree does on the cases that grew it. For classes, also what to expect on new ones."""

    cases: Amount
    errors: NotRequired[Amount]
    pessimistic_errors: NotRequired[Amount]
    pessimistic_error_rate: NotRequired[Amount]


class Size(TypedDict):
    nodes: int
    leaves: int
    depth: int


class Sizes(TypedDict):
    """The `Tree.size` before and after pruning."""

    grown: Size
    pruned: Size


class TrainingMetrics(TypedDict):
    size: Sizes
    training: Annotated[TrainingErrors, Option("On the training rows, which are not held out.")]


class Preview(TrainingMetrics):
    """What a prune job would make."""

    pruning: Annotated[PruningOption, Option("Send it to a prune job to store this tree.")]
    max_leaves: Annotated[int | None, Option("Send it with `pruning`.")]
    warnings: list[str]
    tree: Annotated[dict[str, Any], Option(shape=TreeJson)]


class Importance(TypedDict):
    feature: str
    importance: Annotated[Share, Option("Its share of the impurity that the tests remove.")]
    usage: Annotated[Share, Option("The share of the training cases that meet a test of it.")]
    tests: int
