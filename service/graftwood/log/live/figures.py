"""The records of live performance and of a replay. This imports nothing heavy.

A record whose name begins with `Class` or `Numeric` holds the fields of those targets alone.
"""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated, Literal, NotRequired, TypedDict

from graftwood.declaration import Option
from graftwood.trees.evaluation.report import NumericPart, PairedTest

Period = Literal["day", "week", "month"]
IntervalSide = Literal["below", "above"] | None
Interval = Annotated[list[float] | None, Option("Wilson's, at 95%.")]


def standing(
    interval: Sequence[float] | None, other: Sequence[float] | None, higher_is_better: bool
) -> IntervalSide:
    """Whether `interval` is wholly better than `other` ("above") or worse. None if unknown."""
    if interval is None or other is None or (interval[0] <= other[1] and other[0] <= interval[1]):
        return None
    return "above" if (interval[0] > other[1]) == higher_is_better else "below"


class LiveRows(TypedDict):
    rows: int
    rows_with_outcome: int


class ClassLiveFigures(TypedDict, total=False):
    correct: int
    accuracy: Annotated[float | None, Option("Of the rows with an outcome.")]
    accuracy_interval: Interval
    auc: Annotated[float | None, Option("Null until outcomes have two classes.")]


class NumericLiveFigures(NumericPart, total=False):
    rmse_interval: Annotated[list[float] | None, Option("At 95%.")]
    r2: Annotated[float | None, Option("Null until the outcomes differ.")]
    deviance: Annotated[float | None, Option("The Poisson deviance for a unit of exposure.")]
    deviance_interval: Annotated[list[float] | None, Option("At 95%.")]
    deviance_explained: Annotated[float | None, Option("Against one rate for all these rows.")]


class LiveFigures(LiveRows, ClassLiveFigures, NumericLiveFigures):
    """How good some logged answers were. A figure is None if there is no outcome to measure."""


class LivePeriod(LiveFigures):
    start: Annotated[date, Option("The first day of the period, in UTC.")]


ClassLiveLeaf = TypedDict(
    "ClassLiveLeaf",
    {
        "class": Annotated[str, Option("What it answered.")],
        "promised": Annotated[
            float | None,
            Option("The probability given to `class`. For blends, its mean where outcomes came."),
        ],
        "rate": Annotated[float | None, Option("The share that turned out so.")],
        "interval": Interval,
        "outcomes": Annotated[dict[str, int], Option("Rows by outcome.")],
    },
    total=False,
)


class LiveLeaf(LiveRows, ClassLiveLeaf, NumericPart):
    """How one node's answers turned out."""

    node: Annotated[int | None, Option("Null for blends.")]


class LiveVersion(LiveFigures):
    version: int
    deleted: bool
    periods: list[LivePeriod]
    leaves: Annotated[list[LiveLeaf], Option("In the tree's order, with blends last.")]
    leaves_left_out: Annotated[int, Option("The least busy, if they are many.")]


class CanarySpan(TypedDict):
    """Both versions' figures while the canary's share was constant."""

    since: datetime
    until: Annotated[datetime | None, Option("Null while it lasts.")]
    canary: LiveFigures
    production: LiveFigures


class ClassCanaryFigures(TypedDict, total=False):
    accuracy: Annotated[float | None, Option("Null until both have outcomes.")]
    against_accuracy: float | None


class NumericCanaryFigures(TypedDict, total=False):
    rmse: float | None
    against_rmse: float | None
    deviance: float | None
    against_deviance: float | None


class CanaryFigures(ClassCanaryFigures, NumericCanaryFigures):
    """A canary beside production. Both figures are means over the spans, with the same weights."""

    version: int
    against: Annotated[int, Option("Production's version.")]
    spans: Annotated[list[CanarySpan], Option("One for each share, the latest first.")]
    standing: Annotated[
        IntervalSide, Option("`above` if the canary is clearly better, and `below` if worse.")
    ]


class LivePerformance(LiveFigures):
    model: str
    task: str
    period: Period
    since: date | None
    versions: Annotated[list[LiveVersion], Option("Newest first.")]
    periods: Annotated[list[LivePeriod], Option("Oldest first.")]
    canary: Annotated[
        CanaryFigures | None,
        Option("Production's canary against production, since the canary began."),
    ]


class ClassReplayTest(TypedDict, total=False):
    from_accuracy: float
    to_accuracy: float


class NumericReplayTest(TypedDict, total=False):
    from_rmse: float
    to_rmse: float
    from_deviance: float
    to_deviance: float


class ReplayTest(PairedTest, ClassReplayTest, NumericReplayTest):
    """Which side did better on the rows with an outcome, and whether that could be chance."""


Move = TypedDict(
    "Move",
    {
        "from": str | float,
        "to": str | float,
        "rows": int,
        "rows_with_outcome": int,
        "from_right": NotRequired[int],
        "to_right": NotRequired[int],
        "actual": NotRequired[Annotated[float | None, Option("Their outcomes' mean, or rate.")]],
        "ids": Annotated[list[str], Option("A few of their ids.")],
    },
)
"""The rows whose answer changes in one way."""


class AgainstVersion(TypedDict):
    """The replay, against the answers that one version logged."""

    version: int
    rows: int
    changed: int
    paired: ReplayTest | None


class ReplayChanges(TypedDict):
    rows: Annotated[int, Option("Those that were replayed, which leaves out `rows_unreadable`.")]
    changed: int
    moves: Annotated[list[Move], Option("The commonest changes of answer.")]
    mean_change: NotRequired[Annotated[float, Option("Of a number, over all the rows.")]]
    mean_absolute_change: NotRequired[float]


class Replay(ReplayChanges):
    """The result of a replay job. "To" is the answer of `version`, and "from" that of `against`.

    The results of 0.2.0 lack the optional fields, and all compare with the logged answers.
    """

    model: str
    task: NotRequired[str]
    version: int
    against: NotRequired[Annotated[int | None, Option("Null if compared with the logged answers.")]]
    against_held_out: NotRequired[Annotated[bool | None, Option("As `held_out`, for `against`.")]]
    outcomes_left_out: NotRequired[
        Annotated[int, Option("Those of rows that lack a feature which either version tests.")]
    ]
    rows_with_outcome: int
    rows_unreadable: int
    paired: ReplayTest | None
    training_rows: Annotated[
        int | None, Option("How many with an outcome equal one that `version` learned from.")
    ]
    held_out: Annotated[bool | None, Option("Whether chance explains those. Null if unknown.")]
    paired_unseen: Annotated[
        ReplayTest | None, Option("`paired` less training rows, if either version is not held out.")
    ]
    versions: list[AgainstVersion]
    absent_features: list[str]
    warnings: list[str]
