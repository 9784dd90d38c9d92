"""Trees of amounts and rates beside scikit-learn's at 12 leaves, and what they cost.

    python benchmarks/numeric_trees.py regression FILE[:TARGET] ...
    python benchmarks/numeric_trees.py poisson FILE[:TARGET[:EXPOSURE]] ...
    python benchmarks/numeric_trees.py speed

The figure is held-out R² or deviance explained: the mean over five shuffles of 3 folds.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import one_hot
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor
from training_tables import workload

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Table
from graftwood.trees.targets.numbers.target import Number, Rate
from graftwood.trees.training import train
from graftwood.trees.tree import Tree

LEAVES = 12


def read_table(given: str, task: str) -> Table:
    file, target, exposure, *_ = *given.split(":"), None, None
    data = read_upload(path := Path(str(file)), path.name, None)
    return training_table(data, target, task=task, exposure=exposure).table


def compact_tree(table: Table, guided: bool) -> Tree:
    growth = {"algorithm": "compact", "guided": guided}
    options = {"task": table.target.task, "growth": growth, "max_leaves": LEAVES}
    return train(table, parse_recipe(options)).pruned


def scikit_learn(training: Table, test: Table) -> Floats:
    """With 10 rows a leaf for amounts, and 100 for rates."""
    model = DecisionTreeRegressor(random_state=0, max_leaf_nodes=LEAVES, min_samples_leaf=10)
    if training.y.ndim == 1:
        return model.fit(one_hot(training), training.y).predict(one_hot(test))
    events, exposure = training.y.T
    model.set_params(criterion="poisson", min_samples_leaf=100)
    return model.fit(one_hot(training), events / exposure, exposure).predict(one_hot(test))


def explained(test: Table, values: Floats) -> float:
    if test.y.ndim == 1:
        return float(r2_score(test.y, values))
    events, exposure = test.y.T
    return float(d2_tweedie_score(events / exposure, values, sample_weight=exposure, power=1))


def splits(table: Table, seeds: list[int]) -> Iterator[tuple[Table, Table]]:
    for seed in seeds:
        for rest, held in KFold(3, shuffle=True, random_state=seed).split(table.y):
            yield table.take(rest), table.take(held)


def accuracy(files: list[str], task: str, seeds: list[int]) -> None:
    print("| table | compact | scikit-learn |")
    means = []
    for file in files:
        figures = []
        for training, test in splits(read_table(file, task), seeds):
            ours = Predictor(compact_tree(training, guided=True)).predict(test.cells).values[:, 0]
            figures.append([explained(test, x) for x in (ours, scikit_learn(training, test))])
        means.append(np.mean(figures, axis=0))
        name = Path(file).name.partition(".")[0]
        print(f"| {name} |", *(f"{mean:.4f} |" for mean in means[-1]), flush=True)
    print("| mean |", *(f"{mean:.4f} |" for mean in np.mean(means, axis=0)))


def speed() -> None:
    """Unguided, on 200,000 rows of 20 numbers. The targets all follow the same classes."""
    classes, rng = workload("numeric", 200_000), np.random.default_rng(0)
    exposure = rng.uniform(0.2, 2, len(classes))
    counts = np.column_stack([rng.poisson((1 + classes.y) * exposure), exposure])
    amounts = replace(classes, target=Number("y"), y=classes.y + rng.normal(size=len(classes)))
    compact_tree(amounts.take(np.arange(500)), guided=False)  # loads the kernels
    print("| task | CPU seconds |")
    for table in (classes, amounts, replace(classes, target=Rate("y", "exposure"), y=counts)):
        began = time.process_time()
        compact_tree(table, guided=False)
        print(f"| {table.target.task} | {time.process_time() - began:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["regression", "poisson", "speed"])
    parser.add_argument("files", nargs="*", metavar="FILE[:TARGET[:EXPOSURE]]")
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    arguments = parser.parse_args()
    if arguments.part == "speed":
        speed()
    else:
        accuracy(arguments.files, arguments.part, arguments.seeds)


if __name__ == "__main__":
    main()
