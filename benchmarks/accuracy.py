"""Held-out error and size of Graftwood's trees beside scikit-learn's.

    python benchmarks/accuracy.py FILE[:TARGET] ... [--shuffles 5] [--folds 10]

The class is the last column unless one is named. In each shuffle, every learner gets the same
stratified folds, and tunes itself inside each training fold.
"""

import argparse
import copy
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from graftwood.estimator import AutoTreeClassifier
from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.training import train

INNER_FOLDS, MOST_ALPHAS = 5, 50


def read_table(given: str) -> tuple[str, Table]:
    """The name and the table of FILE[:TARGET]. A C4.5 data file has its names file beside it."""
    file, _, target = given.partition(":")
    path = Path(file)
    names = path.with_suffix(".names") if path.suffix == ".data" else None
    table = training_table(read_upload(path, path.name, names), target or None).table
    return path.name.partition(".")[0], table


def split(table: Table, folds: int, seed: int) -> list[tuple[Table, Table]]:
    fold_of = table.folds(folds, seed)
    held = [fold_of == fold for fold in np.unique(fold_of)]
    return [(table.take(np.flatnonzero(~h)), table.take(np.flatnonzero(h))) for h in held]


def default_c45(training: Table, test: Table) -> tuple[Ints, int]:
    tree = train(training, parse_recipe({})).pruned
    return Predictor(tree).predict(test.cells).labels, tree.size()["leaves"]


def as_frame(table: Table) -> pl.DataFrame:
    columns = []
    for feature, cells in zip(table.features, table.cells, strict=True):
        column = pl.Series(feature.name, cells, nan_to_null=True)
        if feature.values:
            values = pl.Series(feature.name, feature.values, pl.Enum(feature.values))
            column = values.gather(column.cast(pl.UInt32))
        columns.append(column)
    return pl.DataFrame(columns)


def auto(training: Table, test: Table) -> tuple[Ints, int]:
    model = AutoTreeClassifier().fit(as_frame(training), training.y)
    return model.predict(as_frame(test)), model.get_n_leaves()


def one_hot(table: Table) -> Floats:
    """A missing number stays NaN, which scikit-learn's tree handles; a missing category is 0s."""
    columns = [
        cells[:, None] == np.arange(len(feature.values)) if feature.values else cells[:, None]
        for feature, cells in zip(table.features, table.cells, strict=True)
    ]
    return np.hstack(columns, dtype=np.float32)


def tuned_scikit_learn(training: Table, test: Table) -> tuple[Ints, int]:
    """`ccp_alpha` by 5-fold search along its own pruning path; the larger alpha wins a tie."""
    rows, labels = one_hot(training), training.y
    path = DecisionTreeClassifier(random_state=0).cost_complexity_pruning_path(rows, labels)
    alphas = np.unique(path.ccp_alphas.clip(0))
    alphas = alphas[np.unique(np.linspace(0, len(alphas) - 1, MOST_ALPHAS).round().astype(int))]
    errors = np.zeros(len(alphas))
    for inner, held in split(training, INNER_FOLDS, 0):
        model = DecisionTreeClassifier(random_state=0).fit(one_hot(inner), inner.y)
        held_rows = one_hot(held)
        for index, alpha in enumerate(alphas):
            # This is the last step of `fit`, so it gives a refit's tree without growing again.
            model = copy.copy(model).set_params(ccp_alpha=alpha)
            model._prune_tree()
            errors[index] += (model.predict(held_rows) != held.y).sum()
    best = alphas[errors == errors.min()][-1]
    model = DecisionTreeClassifier(random_state=0, ccp_alpha=best).fit(rows, labels)
    return model.predict(one_hot(test)), int(model.get_n_leaves())


LEARNERS = {"Auto": auto, "C4.5": default_c45, "scikit-learn": tuned_scikit_learn}


def measure(table: Table, folds: int, shuffles: int) -> list[tuple[float, float]]:
    """Each learner's error in percent, and its mean leaves."""
    parts, figures = [part for seed in range(shuffles) for part in split(table, folds, seed)], []
    for learner in LEARNERS.values():
        errors, leaves = 0, 0
        for training, test in parts:
            answered, size = learner(training, test)
            errors, leaves = errors + int((answered != test.y).sum()), leaves + size
        figures.append((100 * errors / len(table) / shuffles, leaves / len(parts)))
    return figures


def print_row(name: str, rows: str, figures: list[tuple[float, float]]) -> None:
    cells = [f"{error:.2f} | {leaves:.1f}" for error, leaves in figures]
    print(f"| {name} | {rows} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", metavar="FILE[:TARGET]")
    parser.add_argument("--shuffles", type=int, default=5)
    parser.add_argument("--folds", type=int, default=10)
    arguments = parser.parse_args()
    print("| dataset | rows |", *(f"{name} error % | leaves |" for name in LEARNERS))
    print("|---|" + "--:|" * (1 + 2 * len(LEARNERS)))
    results = []
    for name, table in map(read_table, arguments.files):
        results.append(measure(table, arguments.folds, arguments.shuffles))
        print_row(name, f"{len(table):,}", results[-1])
    means = [
        (mean(error for error, _ in column), geometric_mean(leaves for _, leaves in column))
        for column in zip(*results, strict=True)
    ]
    print_row("mean (geometric for leaves)", "", means)


if __name__ == "__main__":
    main()
