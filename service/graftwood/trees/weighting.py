"""Scaffolding, to be deleted."""

from graftwood.trees.table import Floats, Table
from graftwood.trees.targets.classes.target import Classes

as_cases = Table.as_cases


def weigh_cases(table: Table, class_weights: Floats | None) -> Table:
    return table.weighted(Classes("", (), None, class_weights))


def true_counts(weighted: Floats, class_weights: Floats | None) -> Floats:
    return Classes("", (), None, class_weights).true_sums(weighted)
