"""An edited tree's figures, alike for a job, a preview and the command line.

None is taken from its parent, and none comes from cross-validation, which cannot repeat an edit.
"""

from graftwood.ingest.labelled import LabelledRows
from graftwood.registry.contents import Metrics
from graftwood.trees.editing.steering import stopping_warnings
from graftwood.trees.estimate import training_figures
from graftwood.trees.evaluation.importance import feature_importance
from graftwood.trees.evaluation.training_errors import leaf_error_bounds, training_errors
from graftwood.trees.inspection.rare_classes import never_predicted
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree

WITHOUT_ROWS = (
    "The rows that this tree was grown on are not here, so its training figures come from its own "
    "counts. Refit it on a dataset to count them anew."
)


def measure_edited(tree: Tree, table: Table | None) -> tuple[Metrics, list[str]]:
    """The tree's size and its errors on the cases in its counts, or by those counts alone."""
    if table is None:
        cases, errors = tree.weight[tree.is_leaf].sum(), tree.errors[tree.is_leaf].sum()
        warnings = [WITHOUT_ROWS]
    else:
        cases, errors = tree.weight[0], training_errors(tree, table)
        warnings = stopping_warnings(tree, table)
    estimated = tree.weight[tree.is_leaf] @ leaf_error_bounds(tree)
    metrics: Metrics = {
        "size": {"grown": tree.size(), "pruned": tree.size()},
        "training": training_figures(float(cases), float(errors), float(estimated)),
        "importance": feature_importance(tree),
        "cross_validation": None,
        "test": None,
    }
    return metrics, [*warnings, *never_predicted(tree)]


def add_row_figures(metrics: Metrics, labelled: LabelledRows, counted: int) -> None:
    """Add what a stored version says of its rows, and a preview need not wait for."""
    metrics["rows"], metrics["rows_grown_on"] = len(labelled.table), counted
    metrics["rows_without_target"] = labelled.rows_without_target
    metrics["rows_without_weight"] = labelled.rows_without_weight
