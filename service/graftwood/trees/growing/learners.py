"""The learners by name. A new one is a row here, and its defaults in `options.growth`."""

from collections.abc import Callable
from typing import NamedTuple

from graftwood.trees.growing.greedy import grow as greedy_grow
from graftwood.trees.growing.greedy import survey as greedy_survey
from graftwood.trees.growing.offers import Survey
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import true_view, weigh_cases


class Learner(NamedTuple):
    """A way of growing trees. The tables that it gets have any class weights multiplied in.

    grow(table, growth, monitor): an unpruned tree, with the counts of that table.
    survey(cases, table, growth): what each feature offers the `cases` that reach a node of a tree
        grown on `table`.
    """

    grow: Callable[[Table, Growth, Monitor], Tree]
    survey: Callable[[Table, Table, Growth], Survey]


GREEDY = Learner(greedy_grow.grow, greedy_survey.survey)

LEARNERS: dict[str, Learner] = {
    "c45": GREEDY,
    "id3": GREEDY,
    "cart": GREEDY,
}


def grow_tree(table: Table, growth: Growth, class_weights: Floats | None, monitor: Monitor) -> Tree:
    """Grow with the learner that `growth` names. Class weights shape the tree, not its counts."""
    learner = LEARNERS[growth.algorithm]
    weighted = learner.grow(weigh_cases(table, class_weights), growth, monitor)
    return true_view(weighted, class_weights)
