"""What training, pruning and editing need to know of a kind of target, beyond its sums."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from graftwood.trees.evaluation.report import TrainingErrors
    from graftwood.trees.growing.compact.bins import Bins
    from graftwood.trees.monitor import Monitor
    from graftwood.trees.options.recipe import Monotonic
    from graftwood.trees.pruning.records import LeafJson
    from graftwood.trees.table import Floats, Ints, Table
    from graftwood.trees.targets.target import Actuals, Target
    from graftwood.trees.tree import Tree


class BoosterTask(NamedTuple):
    """A table's target as scikit-learn's booster takes it.

    loss: its name there. factors: what each case's weight is multiplied by.
    shift, unit: a regressor's answer times `unit`, plus `shift`, is the target's value.
    """

    loss: str
    y: Actuals
    factors: Floats | float = 1.0
    shift: float = 0.0
    unit: float = 1.0


class Effort(NamedTuple):
    """How hard the compact learner looks.

    widths: how many features are tried at each depth. Further down, only the best is.
    slides: how often each threshold of a finished tree is then tried at every cut.
    searches: how often the search may be run, each time with the last one's exact thresholds.
    """

    widths: tuple[int, ...] = (5, 3, 2)
    slides: int = 0
    searches: int = 1


class Objective(ABC):
    """The measure that the compact learner minimises. It takes the search's sums, in a last axis.

    kernel_loss: the kernels' number for its `loss`.
    scale: float64 (sums,), what each sum is multiplied by in the loss.
    noise: about the loss that the best of a node's tests saves by chance alone.
    price: what a further leaf must save in cost.
    curve: with two classes, a further loss for each unit of weight, at evenly spaced shares of the
        second from 0 to 1. It is usually empty.
    """

    kernel_loss: ClassVar[int]
    effort = Effort()
    scale: Floats
    noise: float
    price: float
    curve: Floats

    @abstractmethod
    def loss(self, sums: Floats) -> Floats:
        """The smooth loss that chooses tests, such as log loss, summed over the rows."""

    def cost(self, sums: Floats) -> Floats:
        """What chooses among whole trees."""
        return self.loss(sums)

    @abstractmethod
    def values(self, sums: Floats) -> Floats:
        """float64 (rows, values), in the order of the target's values if not on their scale."""

    @abstractmethod
    def weight(self, sums: Floats) -> Floats:
        """The weight of the cases behind each row of sums."""

    def calibrate(self, leaves: Floats) -> None:  # noqa: B027
        """Set `noise` and `price` by the true sums of a rough tree's leaves, if need be."""

    @abstractmethod
    def for_guide(self) -> Objective:
        """The objective for a guide's sums, in which there is far less noise."""

    @property
    def is_for_ranking(self) -> bool:
        """Whether `ranking_cost` chooses among whole trees of one size."""
        return bool(len(self.curve))

    def ranking_cost(self, true: Floats, guide: Floats) -> float:
        """What a tree with these leaves would lose on new rows, if the guide were right."""
        raise NotImplementedError

    def noise_at(self, sums: Floats) -> float:
        """The `noise` at a node with these sums, which may be far from a leaf."""
        return self.noise

    def extra_noise(self, sums: Floats) -> float:
        """What tests at nodes with these rows of sums save by chance, in all, beyond `noise`."""
        return 0.0

    @abstractmethod
    def orderings(self, sums: Floats) -> Ints:
        """The sums by whose means a category's values are sorted, in turn, to be cut in two."""


class Learning(ABC):
    """One target's part in learning a tree. `Target.learning` gives it.

    answer_noun: what messages call an answer.
    path_pruner: the method whose settings a pruning path goes through, unless the tree's is ccp.
    is_pessimistic: whether `expected_loss` is more than the loss on the training cases.
    """

    answer_noun: ClassVar[str]
    path_pruner: ClassVar[str] = "ccp"
    is_pessimistic: ClassVar[bool] = False

    @abstractmethod
    def weighted_by(self, class_weights: object, table: Table) -> Target:
        """The target of a tree that is grown on `table` with this option, before any decision."""

    @abstractmethod
    def objective(self, name: str, decision: object, bins: Bins) -> Objective:
        """The compact learner's objective, for a request's `growth.objective` and `decision`."""

    @abstractmethod
    def search_rows(self, table: Table) -> tuple[Ints, int, Floats]:
        """What each case adds to the compact search's sums, which need not be the target's own.

        It adds its weight to one of the first sums: the result has which, and how many those are.
        To the others it adds its weight times a row of the last part, float64 (cases, any).
        """

    @property
    def takes_guidance(self) -> bool:
        """Whether a booster is worth fitting, to guide the compact search."""
        return True

    @abstractmethod
    def booster_task(self, table: Table) -> BoosterTask: ...

    @abstractmethod
    def guide(self, table: Table, boosted: Floats) -> Floats:
        """What each case adds to a guide's sums for a weight of 1, from a booster's values."""

    @abstractmethod
    def held_out_losses(
        self, tree: Tree, cut_at: Ints, trees: int, table: Table, monitor: Monitor
    ) -> Floats:
        """Sum the losses on `table` of a series of nested trees, for cost-complexity pruning.

        A test is a leaf from the tree `cut_at[test]` on, which is no later than its parent is. The
        result is float64 (3, trees): with w a case's weight and l its loss, the sums of w * l, of
        w * w * l, and of w * w * l * l.
        """

    @abstractmethod
    def monotonic_place(self, rule: Monotonic, types: Mapping[str, str]) -> int:
        """Check a rule against features of these types, and find which of the values it orders."""

    @abstractmethod
    def describe_value(self, place: int) -> tuple[str, str, str]:
        """Words for one of the values: what it is of, what it is called, and its format code."""

    @abstractmethod
    def describe_constant(self, table: Table) -> str | None:
        """What every case has, such as "the class 'a'", if that leaves nothing to learn."""

    @abstractmethod
    def label_of(self, name: str) -> int:
        """The label that the edit `set_class` names, or else a refusal."""

    @abstractmethod
    def training_figures(self, tree: Tree, table: Table | None) -> TrainingErrors:
        """How a tree does on the cases that grew it. With no `table`, its leaves' sums say."""

    @abstractmethod
    def leaf_records(self, tree: Tree) -> list[LeafJson]:
        """The `leaves` of a pruning record."""

    @abstractmethod
    def path_figures(self, tree: Tree, loss: float, expected: float) -> dict[str, Any]:
        """A tree's figures on a pruning path, from its loss and `expected_loss` for each case."""

    def loss_unit(self, tree: Tree) -> float:
        """What pruning measures a case's loss in, so that `alpha` does not depend on its scale."""
        return 1.0

    def expected_loss(self, tree: Tree) -> float:
        """What a tree is expected to lose on as many new cases, judging by its own sums."""
        return float(tree.loss[tree.is_leaf].sum())

    def warnings(self, tree: Tree) -> list[str]:
        """What a user should know of a finished tree's answers."""
        return []
