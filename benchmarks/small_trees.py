"""The compact learner beside scikit-learn at the same size, and what it costs.

    python benchmarks/small_trees.py accuracy FILE[:TARGET] ... [--optimal]
    python benchmarks/small_trees.py speed [FILE[:TARGET] ...]

Every learner gets the same 3 stratified folds. `--optimal` adds pystreed, which takes minutes.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import one_hot
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from training_tables import workload

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Table
from graftwood.trees.targets.classes.target import classes_of
from graftwood.trees.training import train
from graftwood.trees.tree import Tree

SIZES = (4, 8, 12, 16, 32)
Learner = Callable[[Table, Table], Floats]
"""From training and test cases to the test cases' probabilities."""


def read_table(given: str) -> tuple[str, Table]:
    file, _, target = given.partition(":")
    path = Path(file)
    names = path.with_suffix(".names") if path.suffix == ".data" else None
    table = training_table(read_upload(path, path.name, names), target or None).table
    return path.name.partition(".")[0], table


def compact_tree(table: Table, leaves: int = 12, objective: str = "log_loss") -> Tree:
    growth = {"algorithm": "compact", "objective": objective}
    return train(table, parse_recipe({"growth": growth, "max_leaves": leaves})).pruned


def compact(training: Table, test: Table, **options: object) -> Floats:
    return Predictor(compact_tree(training, **options)).predict(test.cells).values


def scikit_learn(training: Table, test: Table, **options: object) -> Floats:
    model = DecisionTreeClassifier(random_state=0, **options)
    return model.fit(one_hot(training), training.y).predict_proba(one_hot(test))


def optimal(training: Table, test: Table) -> Floats:
    """The tree of depth 4 with the fewest errors, on pystreed's own cuts. Gaps get the median."""
    from pystreed import STreeDClassifier

    medians = np.nanmedian(one_hot(training), axis=0)
    rows, held = (np.where(np.isnan(x), medians, x) for x in (one_hot(training), one_hot(test)))
    model = STreeDClassifier(max_depth=4, cost_complexity=0.0).fit(rows, training.y)
    return np.eye(len(classes_of(test).classes))[model.predict(held)]


def auc(test: Table, probabilities: Floats) -> float:
    return float(roc_auc_score(test.y, probabilities[:, 1]))


def error(test: Table, probabilities: Floats) -> float:
    return 100 * float(np.mean(probabilities.argmax(axis=1) != test.y))


def print_row(
    title: str, learner: Learner, figure: Callable[[Table, Floats], float], tables: list[Table]
) -> None:
    means = []
    for table in tables:
        folds = StratifiedKFold(3, shuffle=True, random_state=0).split(table.y, table.y)
        parts = [(table.take(rest), table.take(held)) for rest, held in folds]
        means.append(np.mean([figure(test, learner(rest, test)) for rest, test in parts]))
    digits = 4 if figure is auc else 2
    cells = " | ".join(f"{mean:.{digits}f}" for mean in (*means, np.mean(means)))
    print(f"| {figure.__name__} | {title} | {cells} |", flush=True)


def accuracy(named: dict[str, Table], sizes: list[int], with_optimal: bool) -> None:
    tables = list(named.values())
    print("| figure | learner |", *(f"{name} |" for name in named), "mean |")
    for size in sizes:
        default = partial(scikit_learn, max_leaf_nodes=size)
        entropy = partial(default, criterion="entropy", min_samples_leaf=10)
        by_errors = partial(compact, leaves=size, objective="error")
        print_row(f"compact, {size} leaves", partial(compact, leaves=size), auc, tables)
        print_row(f"scikit-learn with entropy, {size} leaves", entropy, auc, tables)
        print_row(f"compact by errors, {size} leaves", by_errors, error, tables)
        print_row(f"scikit-learn, {size} leaves", default, error, tables)
    if with_optimal:
        print_row("pystreed, depth 4", optimal, error, tables)


def speed(named: dict[str, Table]) -> None:
    """Memory is what NumPy and Python allocate at the peak, with the table itself."""
    for name in ("numeric", "mixed"):
        named |= {f"{name}, {rows:,} rows": workload(name, rows) for rows in (20_000, 200_000)}
    compact_tree(workload("mixed", 500))  # loads the kernels
    print("| table | seconds | memory, times the table |")
    for name, table in named.items():
        began = time.perf_counter()
        compact_tree(table)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        compact_tree(table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {name} | {seconds:.2f} | {1 + peak / table.cells.nbytes:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("files", nargs="*", metavar="FILE[:TARGET]", help="tables of two classes")
    parser.add_argument("--leaves", nargs="+", type=int, default=SIZES)
    parser.add_argument("--optimal", action="store_true")
    arguments = parser.parse_args()
    named = dict(map(read_table, arguments.files))
    if arguments.part == "speed":
        speed(named)
    else:
        accuracy(named, arguments.leaves, arguments.optimal)


if __name__ == "__main__":
    main()
