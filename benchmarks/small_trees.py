"""The compact learner beside scikit-learn at the same size, and what it costs.

    python benchmarks/small_trees.py accuracy FILE[:TARGET] ... [--optimal]
    python benchmarks/small_trees.py speed [FILE[:TARGET] ...]

Figures are means over five shuffles of 3 stratified folds, which are the same for every learner.
`--optimal` adds pystreed, which takes many minutes.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from accuracy import one_hot, read_table, split
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier
from training_tables import workload

from graftwood.trees.boosting import fit_booster
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Table
from graftwood.trees.targets.classes.target import classes_of
from graftwood.trees.training import train
from graftwood.trees.tree import Tree

FOLDS, SHUFFLES = 3, 5
Learner = Callable[[Table, Table], Floats]
"""From training and test cases to the test cases' probabilities."""


def compact_tree(table: Table, leaves: int = 12, seed: int = 0, **growth: object) -> Tree:
    growth["algorithm"] = "compact"
    return train(table, parse_recipe({"growth": growth, "max_leaves": leaves, "seed": seed})).pruned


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


def accuracy(named: dict[str, Table], sizes: list[int], with_optimal: bool) -> None:
    rows: list[tuple[str, Learner, Callable[[Table, Floats], float]]] = []
    for size in sizes:
        ours, theirs = partial(compact, leaves=size), partial(scikit_learn, max_leaf_nodes=size)
        entropy = partial(theirs, criterion="entropy", min_samples_leaf=10)
        rows += [
            (f"compact, {size} leaves", ours, auc),
            (f"compact, not guided, {size} leaves", partial(ours, guided=False), auc),
            (f"scikit-learn with entropy, {size} leaves", entropy, auc),
            (f"compact by errors, {size} leaves", partial(ours, objective="error"), error),
            (f"scikit-learn with entropy, {size} leaves", entropy, error),
            (f"scikit-learn, {size} leaves", theirs, error),
        ]
    if with_optimal:
        rows.append(("pystreed, depth 4", optimal, error))
    by_table = []
    for table in named.values():
        # All learners take a fold in turn, so that the guided ones share its booster.
        parts = (part for seed in range(SHUFFLES) for part in split(table, FOLDS, seed))
        found = [[figure(test, fit(rest, test)) for _, fit, figure in rows] for rest, test in parts]
        by_table.append(np.mean(found, axis=0))
    print("| figure | learner |", *(f"{name} |" for name in named), "mean |")
    for (title, _, figure), means in zip(rows, np.transpose(by_table), strict=True):
        digits = 3 if figure is auc else 2
        cells = " | ".join(f"{mean:.{digits}f}" for mean in (*means, means.mean()))
        print(f"| {figure.__name__} | {title} | {cells} |")


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def speed(named: dict[str, Table]) -> None:
    """Memory is what NumPy and Python allocate at the peak, with the table itself."""
    for name in ("numeric", "mixed"):
        named |= {f"{name}, {rows:,} rows": workload(name, rows) for rows in (20_000, 200_000)}
    compact_tree(workload("mixed", 500))  # loads the kernels
    print("| table | seconds | times the booster alone | memory, times the table |")
    for name, table in named.items():
        # A recent booster is used again, so each run has a seed of its own.
        boosting = cpu_seconds(partial(fit_booster, table, seed=1))
        seconds = cpu_seconds(partial(compact_tree, table, seed=2))
        tracemalloc.start()
        compact_tree(table, seed=3)
        memory = 1 + tracemalloc.get_traced_memory()[1] / table.cells.nbytes
        tracemalloc.stop()
        print(f"| {name} | {seconds:.2f} | {seconds / boosting:.1f} | {memory:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("files", nargs="*", metavar="FILE[:TARGET]", help="tables of two classes")
    parser.add_argument("--leaves", nargs="+", type=int, default=[12])
    parser.add_argument("--optimal", action="store_true")
    arguments = parser.parse_args()
    named = dict(map(read_table, arguments.files))
    if arguments.part == "speed":
        speed(named)
    else:
        accuracy(named, arguments.leaves, arguments.optimal)


if __name__ == "__main__":
    main()
