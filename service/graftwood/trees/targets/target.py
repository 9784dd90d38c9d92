"""The interface to whatever a tree predicts, so that the rest of the code need not ask.

A tree is a shape, the *sums* of the rows at each node, and a target. The target turns sums into
*values*, the numbers that an answer is made of, and may choose a *label* from those.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from graftwood.errors import InputError
from graftwood.trees.targets.outputs import Output
from graftwood.trees.wording import amount

if TYPE_CHECKING:
    from graftwood.trees.estimate import Estimate
    from graftwood.trees.table import FeatureType, Flags, Floats, Ints
    from graftwood.trees.targets.learning import Learning

Actuals = NDArray[Any]
"""What the target's column holds, with a first axis of rows: for classes, their indexes."""


@dataclass(frozen=True)
class Target(ABC):
    """A kind of target. `name` is its column."""

    name: str
    task: ClassVar[str]

    @property
    @abstractmethod
    def sum_count(self) -> int:
        """How many sums a node has."""

    @property
    @abstractmethod
    def outputs(self) -> tuple[Output, ...]:
        """What an answer holds."""

    @property
    @abstractmethod
    def columns(self) -> Mapping[str, FeatureType]:
        """The columns of a table that hold the actual values, and how each is read."""

    @property
    def exposure(self) -> str | None:
        """The column that an answer is multiplied by to give what a row is expected to have."""
        return None

    @property
    @abstractmethod
    def learning(self) -> Learning:
        """What training and editing need to know of it. Serving never loads that."""

    @abstractmethod
    def sums(self, y: Actuals, weights: Floats | None = None) -> Floats:
        """What adds up over these rows: float64 (sum_count,)."""

    @abstractmethod
    def group_sums(self, y: Actuals, weights: Floats | None, groups: Ints, size: int) -> Floats:
        """The `sums` of each of `size` groups, given each row's group: (size, sum_count)."""

    @abstractmethod
    def weight(self, sums: Floats) -> Floats:
        """The weight of the rows behind each row of sums."""

    @abstractmethod
    def values(self, sums: Floats) -> Floats:
        """The numbers that each row of sums answers with. A blend of nodes averages them.

        The one at a row's label is what its reasons explain.
        """

    @abstractmethod
    def loss(self, sums: Floats, labels: Ints) -> Floats:
        """What each row of sums would lose on its own rows as a leaf. Pruning minimises it."""

    @abstractmethod
    def impurity(self, sums: Floats, criterion: str) -> Floats:
        """How mixed each row of sums is, times its weight. A test's gain is what it removes."""

    def stats(self, y: Actuals, weights: Floats) -> Floats | None:
        """What a node keeps of its rows beside their sums, if anything: its values, then others.

        It is for what does not add up, such as percentiles, or must not be rounded by adding.
        """
        return None

    def fitted_to(self, y: Actuals, weights: Floats | None) -> Self:
        """The target of a tree that has these rows at its root."""
        return self

    def check_value(self, value: float) -> None:
        """Refuse what the edit `set_value` may not give a leaf."""
        raise InputError("invalid_option", "This tree answers a class. Use `set_class`.")

    def strata(self, y: Actuals) -> Ints:
        """For each row, the group that folds should spread evenly."""
        return np.zeros(len(y), np.int32)

    def choose(self, values: Floats) -> Ints:
        """The label that each row of values gives: int32 (rows,). It is 0 if there are none."""
        return np.zeros(len(values), np.int32)

    def disagrees(self, values: Floats, labels: Ints) -> Flags:
        """For each row, whether its values would rather give another label than this."""
        return np.zeros(len(labels), np.bool_)

    def answers(self, labels: Ints, values: Floats) -> NDArray[Any]:
        """The main field of each answer, the first of `outputs`: a class's name, or a number."""
        main = self.outputs[0]
        return np.array(main.labels, object)[labels] if main.labels else values[:, main.places[0]]

    # The options `class_weights` and `decision`. A target that takes neither keeps these defaults.

    @property
    def is_weighted(self) -> bool:
        """Whether some rows count for more in growing and pruning than in the tree's sums."""
        return False

    def case_factors(self, y: Actuals) -> Floats:
        """What each row's weight is multiplied by in growing and pruning."""
        return np.ones(len(y))

    def weighted_sums(self, sums: Floats) -> Floats:
        """True sums as learners and pruners see them."""
        return sums

    def true_sums(self, weighted: Floats) -> Floats:
        """The inverse of `weighted_sums`."""
        return weighted

    @property
    def decision_option(self) -> Mapping[str, Any] | None:
        """Its decision rule, as a request gives it."""
        return None

    def deciding_by(self, decision: object) -> Self:
        """This target with a request's `decision`. It is `self` if that changes nothing."""
        return self

    def plain(self) -> Self:
        """This target with no weights and no decision rule. It is `self` if it has neither."""
        return self

    # For people to read.

    @abstractmethod
    def title(self, label: int, values: Floats) -> str:
        """One answer in words."""

    def caption(self, label: int, values: Floats, cases: str) -> list[str]:
        """The lines under a leaf's title in a picture. `cases` is its weight, in words."""
        return [cases]

    def telling_apart(self, values: Floats) -> Self:
        """This target, showing enough digits that different rows of values look different."""
        return self

    def amount(self, value: float) -> str:
        """A number in the target's own unit."""
        return amount(value)

    def figures(self, sums: Floats) -> dict[str, float]:
        """The raw figures that are shown beside the answer of one row of sums, by name."""
        return {}

    def describe_sums(self, sums: Floats) -> list[str]:
        """Those figures as further lines of a caption."""
        return []

    def rule_caption(self) -> str:
        """How values become an answer, if that needs saying."""
        return ""

    def describe_choice(self, label: int, values: Sequence[float]) -> str | None:
        """The rule that gave this answer, as a reason for a row whose features do not favour it."""
        return None

    def evidence(self, cases: float, loss: float, estimate: Estimate) -> dict[str, float]:
        """What an explanation says of a node's training cases, beside their weight."""
        return {}
