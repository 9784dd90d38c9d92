"""Training and predicting in process, beside scikit-learn, YDF and Weka's J48.

python benchmarks/training.py [peers] [j48] [scale] [predict] [frames]
"""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from training_tables import pandas_workload, shaped, workload, write_arff

from graftwood.jobs.compiling import warm_up
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Table
from graftwood.trees.training import GrownTree, prune_again, train

ROWS = 200_000
DEFAULTS = parse_recipe({})
NAMES = ("numeric", "categorical", "mixed")
SEEDS = (0, 1, 77)
"""The seed settles how much each column matters, which changes every learner's time."""


def seconds(work: Callable[..., Any], *arguments: Any, runs: int = 5) -> float:
    """The quickest of some runs, since noise only ever adds time."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def scikit_learn_tree(**options: Any) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, **options)


def ydf_training(table: Table) -> Callable[[], Any]:
    import ydf

    ydf.verbose(0)
    data = {"label": table.y}
    for feature, column in zip(table.features, table.cells, strict=True):
        texts = np.array([*feature.values, ""], bytes)  # YDF's missing category is empty text
        codes = np.nan_to_num(column, nan=-1).astype(int)
        data[feature.name] = texts[codes] if feature.values else column.astype(np.float32)
    threads = len(os.sched_getaffinity(0))
    learner = ydf.CartLearner(label="label", max_depth=-1, min_examples=2, num_threads=threads)
    return partial(learner.train, data)


def peers() -> None:
    """Our clock starts at a pandas frame with text. The peers' start at the arrays that suit them.

    All take turns, and each gets the quicker of two runs. A peer that takes twice as long as the
    other is not run again on that workload.
    """
    from graftwood.estimator import TreeClassifier

    print("workload     seed  seconds: ours  scikit-learn    YDF  the faster / ours")
    for name in NAMES:
        racing, ratios = ["scikit-learn", "YDF"], []
        for seed in SEEDS:
            table = workload(name, ROWS, seed)
            rows = np.asfortranarray(table.cells.T, np.float32)
            fits = {
                "ours": partial(TreeClassifier().fit, *pandas_workload(name, ROWS, seed)),
                "scikit-learn": partial(scikit_learn_tree().fit, rows, table.y),
                "YDF": ydf_training(table),
            }
            took = dict.fromkeys(fits, np.nan)
            for _ in range(2):
                for each in ("ours", *racing):
                    took[each] = np.fmin(took[each], seconds(fits[each], runs=1))
                faster = min(took[peer] for peer in racing)
                racing = [peer for peer in racing if took[peer] < 2 * faster]
            ratios.append(faster / took["ours"])
            line = "{:12}{:5}{:15.2f}{:14.2f}{:7.2f}{:19.1f}"
            print(line.format(name, seed, *took.values(), ratios[-1]).replace("nan", "  -"))
        stored = train(table, DEFAULTS).grown
        again = seconds(
            lambda *a: prune_again(GrownTree.from_stored(*a), DEFAULTS), stored, table, DEFAULTS
        )
        print(
            f"{name}: at least {min(ratios):.1f} times as fast as the faster peer. "
            f"Pruning again takes {again / took['ours']:.0%} of training's time."
        )


def j48() -> None:
    """The time that Weka reports for building the model, which leaves out reading the file."""
    jar = Path("/usr/share/java/weka.jar")
    if not (jar.exists() and shutil.which("java")):
        print("J48 is left out: it needs Debian's weka package.")
        return
    for name in NAMES:
        table = workload(name, ROWS)
        with tempfile.TemporaryDirectory() as folder:
            write_arff(table, path := Path(folder, "table.arff"))
            command = [
                "java",
                "-Xmx8g",
                "-cp",
                jar,
                "weka.classifiers.trees.J48",
                "-no-cv",
                "-t",
                path,
            ]
            report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        theirs = float(re.findall(r"Time taken to build model: ([\d.]+)", report)[0])
        ours = seconds(train, table, DEFAULTS)
        print(f"{name:12} ours {ours:.2f} s, J48 {theirs:.1f} s: {theirs / ours:.0f} times")


def memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(make: Callable[..., Table], *arguments: Any) -> tuple[float, int, int, int]:
    """In a new process: seconds, the process's peak memory, the table's size, and the nodes."""
    warm_up()
    table = make(*arguments)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of making the table
    start = time.perf_counter()
    nodes = len(train(table, DEFAULTS).grown)
    first, peak = time.perf_counter() - start, memory("VmHWM")
    took = min(first, seconds(train, table, DEFAULTS, runs=2)) if first < 8 else first
    return took, peak, table.cells.nbytes, nodes


def scale() -> None:
    print("table                seconds  times 200,000  peak MiB  times the table  grown nodes")
    tables = {f"{name}, {n:,}": (workload, name, n) for name in NAMES for n in (ROWS, 10 * ROWS)}
    tables["20,000 by 1,000"] = (shaped, 20_000, 1_000)
    tables["100 classes"] = (shaped, ROWS, 20, 100)
    tables["10,000 values"] = (shaped, ROWS, 20, 2, 10_000)
    tables["the same, 0.5% gaps"] = (shaped, ROWS, 20, 2, 10_000, 0.005)
    before = 0.0
    for title, (make, *arguments) in tables.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            took, peak, size, nodes = process.submit(measure, make, *arguments).result()
        growth = f"{took / before:.1f}" if arguments[-1] == 10 * ROWS else ""
        before = took
        print(f"{title:22}{took:6.2f}{growth:>15}{peak >> 20:10}{peak / size:17.1f}{nodes:13,}")


def predict() -> None:
    table = workload("numeric", ROWS)
    tree = train(table, DEFAULTS).pruned
    leaves, rows = tree.size()["leaves"], np.ascontiguousarray(table.cells.T, np.float32)
    peer = scikit_learn_tree(max_leaf_nodes=leaves).fit(rows, table.y)
    predictor = Predictor(tree)
    new = workload("numeric", ROWS + 1).cells[:, :ROWS]
    for size in (1_000, ROWS):
        cells, runs = new[:, :size].copy(), 10 + 200_000 // size
        rows = np.ascontiguousarray(cells.T, np.float32)  # the layout that suits it best
        ours = size / seconds(predictor.predict, cells, runs=runs)
        theirs = size / seconds(peer.predict_proba, rows, runs=runs)
        print(
            f"{size:,} rows a call, {leaves:,} leaves: ours {ours / 1e6:.1f} million a second, "
            f"scikit-learn {theirs / 1e6:.1f}: {ours / theirs:.1f} times"
        )


def frames() -> None:
    """`predict` from frames, beside a scikit-learn tree of as many leaves from float32 codes."""
    import polars as pl

    from graftwood.estimator import TreeClassifier

    for name in NAMES:
        table, (frame, labels) = workload(name, ROWS), pandas_workload(name, ROWS)
        ours, rows = TreeClassifier().fit(frame, labels), table.cells.T.astype(np.float32, "C")
        peer = scikit_learn_tree(max_leaf_nodes=ours.get_n_leaves()).fit(rows, table.y)
        theirs = seconds(peer.predict, rows, runs=10)
        held = {"pandas": frame, "Polars": pl.from_pandas(frame)}
        if texts := [feature.name for feature in table.features if feature.values]:
            held["pandas objects"] = frame.assign(
                **{text: frame[text].astype("category").astype(object) for text in texts}
            )
            held["pandas categories"] = frame.astype(dict.fromkeys(texts, "category"))
        for kind, given in held.items():
            took = seconds(ours.predict, given, runs=10)
            print(
                f"{name:12} predict from {kind:18}{took * 1e3:5.0f} ms, "
                f"scikit-learn from codes {theirs * 1e3:.0f} ms: {theirs / took:.2f} times"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, scale, predict, frames, j48)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    warm_up()
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
