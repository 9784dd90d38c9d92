"""Running the growing kernel on one node alone, to see what it made of every feature."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graftwood.trees.growing.greedy.columns import make_columns, make_rules, sort_cases
from graftwood.trees.growing.greedy.scratch import make_scratch
from graftwood.trees.growing.greedy.subtree import Subtree
from graftwood.trees.kernels.constants import LEAF
from graftwood.trees.kernels.growing.state import Scores
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Flags, Table
from graftwood.trees.threads import SameThread


class Survey(NamedTuple):
    """`winner` is a feature or -1, and `groups` the values of its branches if it has any."""

    scores: Scores
    winner: int
    groups: list[list[int]]


def survey(cases: Table, growth: Growth, in_mean: Flags) -> Survey:
    """The cases must be mixed and many enough to split. Limits on depth and gain are lifted."""
    monitor = Monitor()
    columns = make_columns(cases, growth, monitor)._replace(in_mean=in_mean)
    rules = make_rules(replace(growth, max_depth=1, min_gain=0.0), thorough=True)
    root = Subtree(sort_cases(cases, columns, SameThread(), monitor), cases.class_totals(), 0, None)
    scratch = make_scratch(columns, len(cases.classes))
    root.advance(columns, rules, scratch)
    nodes = root.nodes
    runs = np.column_stack([nodes.group_start, nodes.group_size])[1 : 1 + nodes.child_count[0]]
    groups = [nodes.values[start : start + size].tolist() for start, size in runs if size]
    return Survey(scratch.scores, -1 if nodes.test[0] == LEAF else int(nodes.feature[0]), groups)
