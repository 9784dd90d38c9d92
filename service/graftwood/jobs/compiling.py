"""Loading the kernels, and compiling those that the cache lacks. Run the module to do just that."""

import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
from numba.core import event

from graftwood.jobs.compile_lock import compile_lock
from graftwood.trees import training
from graftwood.trees.document.format import from_document
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes

NOTICE = "Compiling the learner, which takes up to a minute, once. Only training waits for it."


def prepare_kernels(say: Callable[[str], None]) -> None:
    """Make this process ready to train.

    `say` is called with a message for the user when a wait for compiling starts and ends.
    """
    if _load_cached():
        return
    say(NOTICE)
    started = time.monotonic()
    with compile_lock():
        if not _load_cached():  # another process may have compiled while this one waited
            _compile()
    say(f"Compiled the learner in {time.monotonic() - started:.0f} s.")


class _NotCachedError(Exception):
    pass


class _RefuseToCompile(event.Listener):  # type: ignore[misc]
    """Raises when Numba starts to compile, which shows that the cache lacks a kernel.

    Only Numba knows all that its cache depends on, and it announces every miss.
    """

    def on_start(self, _: object) -> None:
        raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


def _load_cached() -> bool:
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            warm_up()
            compile_compact()
    except _NotCachedError:
        return False
    return True


def _compile() -> None:
    """Fill the cache.

    Numba compiles on one thread, so a second process does pruning while this does growing.
    """
    code = "from graftwood.jobs.compiling import compile_pruning; compile_pruning()"
    with subprocess.Popen([sys.executable, "-P", "-c", code]):
        training.grow_for(_table(), parse_recipe({}))
    warm_up()  # loads what the second process compiled, and compiles the rest
    compile_compact()


def warm_up() -> None:
    """Compile the classic learners' kernels, or load them from the cache."""
    for pruning in ({"method": "ccp"}, {"method": "rep"}, {"method": "cvp", "critical_value": 0}):
        training.train(_table(), parse_recipe({"pruning": pruning}))
    predictor = Predictor(training.train(_table(), parse_recipe({})).pruned)
    for layout in (np.zeros((1, 2)), np.zeros((1, 4))[:, ::2]):
        predictor.predict(layout)


def compile_pruning() -> None:
    """Compile the kernels that prune and predict, by running them on a small tree.

    The tree is given as a document, since the kernels that grow one are not yet compiled.
    """
    test = {"feature": "x", "test": "threshold", "threshold": 3.0, "children": [1, 2], "gain": 1.0}
    document = {
        "format": 1,
        "target": "y",
        "classes": ["a", "b"],
        "missing": "blend",
        "estimate": {"confidence": 0.25, "bound": "c45"},
        "features": [{"name": "x", "type": "numeric"}],
        "nodes": [
            {"class": "a", "counts": [4, 4], **test},
            {"class": "a", "counts": [4, 0]},
            {"class": "b", "counts": [0, 4]},
        ],
    }
    table, recipe = _table(), parse_recipe({})
    grown = training.GrownTree.from_stored(
        from_document(document), table, recipe, np.arange(len(table))
    )
    training.prune_again(grown, recipe).metrics()
    training.prune_again(grown, parse_recipe({"pruning": {"method": "rep"}}), holdout=table)
    for pruning in ({"method": "ccp", "alpha": 0.01}, {"method": "cvp", "critical_value": 0}):
        training.prune_again(grown, parse_recipe({"pruning": pruning}))
    compile_compact()


def compile_compact() -> None:
    """Compile the compact learner, which need not wait for the growing kernels."""
    # Guidance uses the same kernels, and its OpenMP would hang in a worker that forks later.
    growth = {"algorithm": "compact", "min_rows": 1, "guided": False}
    training.grow_for(_table(), parse_recipe({"growth": growth}))


def _table() -> Table:
    cells, labels = np.arange(8.0)[None], np.arange(8, dtype=np.int32) // 4
    return Table((Feature("x", "numeric"),), cells, Classes("y", ("a", "b")), labels)


if __name__ == "__main__":
    prepare_kernels(print)
