"""What judging logged answers by their outcomes needs to know of a kind of target.

The rest of the log reads, groups and stores. It leaves the figures to the model's `Grader`.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
from sqlalchemy.orm import Session

from graftwood.log.live.figures import LiveFigures, LiveLeaf, ReplayChanges, ReplayTest
from graftwood.log.store.logs import Actual, find_log, read_targets, version_target
from graftwood.log.store.tallies import Tally
from graftwood.registry.versions import every_version
from graftwood.trees.evaluation.metrics import DEFAULT_TASK, Metric
from graftwood.trees.table import Feature, Floats, Ints
from graftwood.trees.targets.target import Actuals, Target

GRADERS = {
    "classification": "graftwood.log.live.classes:ClassGrader",
    "regression": "graftwood.log.live.numbers:NumberGrader",
    "poisson": "graftwood.log.live.numbers:RateGrader",
}
"""By task. They are named, not imported, since each builds on this module."""

MOST_MOVES, MOST_SAMPLES = 50, 5
LEAST_ERRORS = 3.0
"""For an alert, a figure must worsen by this many standard errors."""

Texts = tuple[str | None, ...]
"""An outcome as it was sent: a text for each of its grader's `keys`, if it had one."""
Key = TypeVar("Key", bound=Hashable)


class Sample(NamedTuple):
    """A metric's value on so many rows, and its standard error if its grader needs that."""

    rows: float
    value: float
    error: float = 0.0


class GradedTallies(Protocol):
    """Tallies, ready to be measured. A `group` is int64 (tallies,), from 0 to below `groups`."""

    def figures(self, group: Ints, groups: int) -> list[LiveFigures]: ...

    def leaves(self, group: Ints, groups: int) -> list[LiveLeaf]:
        """Each group's figures, where a group is one version's tallies of one node and label."""


class Comparison(Protocol):
    """Two sides' answers to the same rows, added up in memory that does not grow with the rows."""

    def add(
        self,
        before: Sequence[Any],
        after: Sequence[Any],
        outcomes: Sequence[Actual | None],
        ids: Sequence[str | None] = (),
    ) -> None:
        """Count some rows. A few of the `ids` are kept as examples of each move."""

    def changes(self) -> ReplayChanges: ...

    def paired(self) -> ReplayTest | None:
        """None if no row has an outcome."""

    def warnings(self, subject: str) -> list[str]:
        """What is amiss with the outcomes, said of the version that gave `after`."""


class Grader(ABC):
    """How one kind of target's logged answers are judged.

    keys: those of an outcome in JSON, beside its `id`. The first is also that of an answer.
    metrics: those of live performance. The first is the headline, which has an interval.
    watched: those whose worsening fires an alert.
    """

    task: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]
    metrics: ClassVar[tuple[Metric, ...]]
    watched: ClassVar[tuple[Metric, ...]]

    @property
    def field(self) -> str:
        return self.keys[0]

    @abstractmethod
    def read_outcomes(
        self, sent: Sequence[Texts], targets: Iterable[Target], place: Callable[[int], str]
    ) -> list[Actual | None]:
        """Check outcomes against a model's targets, the newest first. `place` words an index.

        One with no exposure tells nothing of a rate, and becomes None.
        """

    @abstractmethod
    def cells(self, actual: Actual) -> Sequence[str | float]:
        """A stored outcome's value for each of `keys`."""

    @abstractmethod
    def columns(self, target: Target) -> dict[str, Feature]:
        """The keys that this target's outcomes must have, and their columns in a table."""

    @abstractmethod
    def actuals(self, target: Target, outcomes: Sequence[Actual]) -> Actuals:
        """Outcomes as the `y` of a table with this target."""

    @abstractmethod
    def grade(self, tallies: Sequence[Tally]) -> GradedTallies: ...

    @abstractmethod
    def pooled(
        self, parts: Sequence[LiveFigures], shares: Floats
    ) -> tuple[float, list[float] | None]:
        """The headline's weighted mean over some sets of rows with outcomes, and its interval."""

    @abstractmethod
    def sample(self, tallies: Sequence[Tally], metric: Metric) -> Sample | None:
        """A watched metric of some tallies from `outcomes_by_day`, if they define it."""

    @abstractmethod
    def training_sample(self, training: Mapping[str, Any], metric: Metric) -> Sample | None:
        """The same on a version's training rows, given that part of its metrics."""

    @abstractmethod
    def worsening(self, metric: Metric, recent: Sample, before: Sample, is_training: bool) -> float:
        """How much worse `recent` is, as a multiple of the least that deserves an alert."""

    @abstractmethod
    def comparison(self, target: Target) -> Comparison:
        """An empty comparison, in which a version with this target gives `after`."""


@cache
def grader_for(task: str) -> Grader:
    grader: Grader = pkgutil.resolve_name(GRADERS[task])()
    return grader


def grader_of(session: Session, model: str) -> Grader:
    """The grader of a model, whose versions share one kind of target."""
    log = find_log(session, model)
    logged = () if log is None else read_targets(session, log).values()
    target = next(chain(logged, model_targets(session, model)), None)
    return grader_for(target.task if target else DEFAULT_TASK)


def model_targets(session: Session, model: str) -> Iterator[Target]:
    """The target of each of a model's versions, newest first. Each is read when it is reached."""
    for version in every_version(session, model):
        yield version_target(session, version.id)


def numbered(keys: Sequence[Key]) -> tuple[list[Key], Ints]:
    """The distinct keys in the order that they first come, and each key's place among them."""
    places: dict[Key, int] = {}
    found = [places.setdefault(key, len(places)) for key in keys]
    return list(places), np.array(found, np.int64)
