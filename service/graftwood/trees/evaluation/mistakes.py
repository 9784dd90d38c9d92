"""Which of its own cases a tree gets wrong."""

import numpy as np

from graftwood.trees.blocks import blocks
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree


def training_errors(tree: Tree, table: Table) -> float:
    """The weight of the cases given another class. Only a block's probabilities are ever held."""
    predictor, parts = Predictor(tree), blocks(len(table), len(tree.classes))
    labels = np.concatenate([predictor.predict(table.cells[:, rows]).labels for rows in parts])
    return float(table.case_weights()[labels != table.labels].sum())
