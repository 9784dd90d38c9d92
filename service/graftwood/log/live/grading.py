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

from graftwood.log.live.figures import LiveFigures, LiveLeaf, Move, ReplayTest
from graftwood.log.store.logs import Actual, find_log, read_targets, version_target
from graftwood.log.store.tallies import Tally
from graftwood.registry.versions import every_version
from graftwood.trees.evaluation.metrics import DEFAULT_TASK, Metric
from graftwood.trees.table import Feature, Floats, Ints
from graftwood.trees.targets.target import Actuals, Target

GRADERS = {"classification": "graftwood.log.live.classes:ClassGrader"}
"""By task. They are named, not imported, since each builds on this module."""

Key = TypeVar("Key", bound=Hashable)


class Sample(NamedTuple):
    """The headline metric's value on so many rows."""

    rows: float
    value: float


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

    @property
    def rows(self) -> int: ...

    @property
    def changed(self) -> int: ...

    def moves(self) -> list[Move]: ...

    def paired(self) -> ReplayTest | None:
        """None if no row has an outcome."""

    def warnings(self, subject: str) -> list[str]:
        """What is amiss with the outcomes, said of the version that gave `after`."""


class Grader(ABC):
    """How one kind of target's logged answers are judged.

    field: the key of an outcome in JSON, beside its `id`.
    metrics: those of live performance. The first is the headline, which has an interval.
    """

    task: ClassVar[str]
    field: ClassVar[str]
    metrics: ClassVar[tuple[Metric, ...]]

    @abstractmethod
    def read_outcomes(
        self, texts: Sequence[str], targets: Iterable[Target], place: Callable[[int], str]
    ) -> list[Actual]:
        """Check outcomes against a model's targets, the newest first. `place` words an index."""

    @abstractmethod
    def column(self, target: Target) -> Feature:
        """The column that outcomes make in a table to train on."""

    @abstractmethod
    def actuals(self, target: Target, outcomes: Sequence[Actual]) -> Actuals:
        """Outcomes as the `y` of a table with this target."""

    @abstractmethod
    def grade(self, tallies: Sequence[Tally]) -> GradedTallies: ...

    @abstractmethod
    def pooled(self, parts: Sequence[LiveFigures], shares: Floats) -> tuple[float, list[float]]:
        """The headline's weighted mean over some sets of rows with outcomes, and its interval."""

    @abstractmethod
    def sample(self, tallies: Sequence[Tally]) -> Sample:
        """The headline of some tallies from `outcomes_by_day`, of which there is at least one."""

    @abstractmethod
    def training_sample(self, training: Mapping[str, Any]) -> Sample:
        """The headline on a version's training rows, given that part of its metrics."""

    @abstractmethod
    def worsening(self, recent: Sample, before: Sample, *, is_training: bool) -> float:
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
