"""Reading a file as the rows that an existing tree is to be counted on."""

from dataclasses import replace

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.labelled import LabelledRows
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.files import labelled_by_model, read_by_model
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.ingest.types.rules import in_order
from graftwood.ingest.wording import shown
from graftwood.trees.table import UNSEEN
from graftwood.trees.tree import Tree


def cases_to_refit(
    grid: Grid, options: ReadOptions, tree: Tree, weight: str | None
) -> LabelledRows:
    """Cases in the tree's features. A category's new values follow its own, so edits can use them.

    A new class is refused, since it would change what the model may answer.
    """
    grid = replace(grid, unplaced=None)  # As in training, the dataset's warning is enough.
    labelled = labelled_by_model(grid, options, tree, weight)
    if new := labelled.table.classes[len(tree.classes) :]:
        raise InputError(
            "unknown_class",
            f"{shown(tree.target)} has the class {shown(new[0])}, which the tree lacks and no edit "
            "can add. Correct or remove those rows, or train a new tree.",
        )
    features = list(tree.features)
    for index, (feature, cells) in enumerate(zip(tree.features, labelled.table.cells, strict=True)):
        if feature.type == "categorical" and len(unseen := np.flatnonzero(cells == UNSEEN)):
            column = unnamed(read_by_model(grid, options, [feature]).frame.to_series())
            values = in_order(set(as_text(column.gather(labelled.rows[unseen]).unique())))
            features[index] = replace(feature, values=(*feature.values, *values))
    if tuple(features) != tree.features:
        labelled = labelled_by_model(grid, options, replace(tree, features=tuple(features)), weight)
    return replace(labelled, table=labelled.table.with_zero_one_marked())
