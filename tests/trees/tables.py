"""Small seeded tables with ties, gaps, weights and rare values: where fast code goes wrong."""

import numpy as np

from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes


def random_table(seed, rows=None, missing=None, weighted=None, most_values=12):
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.integers(8, 140))
    missing = rng.choice([0, 0, 0.05, 0.3]) if missing is None else missing
    weighted = rng.random() < 0.3 if weighted is None else weighted
    features, cells, score = [], [], rng.normal(size=rows) * 0.6
    for index in range(rng.integers(2, 6)):
        if rng.random() < 0.5:
            column = (rng.normal(size=rows) * rng.choice([1, 3, 100])).round()
            features.append(Feature(f"x{index}", "numeric"))
            score += np.sin(column / (column.std() or 1) * 2)
        else:
            size = int(rng.choice([1, 2, 3, 4, 6, most_values]))
            codes = rng.choice(size, rows, p=rng.dirichlet(np.ones(size)))
            values = tuple(f"v{value}" for value in range(size))
            features.append(Feature(f"c{index}", "categorical", values))
            column = codes.astype(float)
            score += rng.normal(size=size)[codes]
        column[rng.random(rows) < missing] = np.nan
        cells.append(column)
    classes = int(rng.integers(2, 5))
    labels = np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)
    weights = rng.choice([0.25, 1, 1.7, 3], rows) if weighted else None
    names = tuple(f"k{label}" for label in range(classes))
    return Table(
        tuple(features), np.array(cells), Classes("y", names), labels.astype(np.int32), weights
    )


def table_from(columns, labels, weights=None):
    """`columns` maps names to lists. Text is a category, and None is missing."""
    features, cells = [], []
    for name, column in columns.items():
        if any(isinstance(cell, str) for cell in column):
            values = tuple(dict.fromkeys(cell for cell in column if cell is not None))
            features.append(Feature(name, "categorical", values))
            column = [None if cell is None else values.index(cell) for cell in column]
        else:
            features.append(Feature(name, "numeric"))
        cells.append(np.array(column, float))
    classes = tuple(dict.fromkeys(labels))
    codes = np.array([classes.index(label) for label in labels], np.int32)
    return Table(tuple(features), np.array(cells), Classes("class", classes), codes, weights)
