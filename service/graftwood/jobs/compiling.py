"""Having the kernels ready before they are needed, by training on a tiny table.

A kernel that the cache lacks is compiled at its first call, so nothing depends on this module. It
tells the user of the wait, and shortens it with a second process, since Numba uses one core.
Run the module to compile every learner and pruner.
"""

import gc
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numba.core import event

from graftwood.jobs.compile_lock import compile_lock
from graftwood.trees import training
from graftwood.trees.document.format import from_document
from graftwood.trees.kernels.compiler import MISS
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.pruners import PRUNERS
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes

NOTICE = "Compiling the learner, which takes about 20 seconds, once. Only training waits for it."

Say = Callable[[str], None]
"""Is given a message for the user when a wait for compiling starts, and when it ends."""


def prepare_kernels(say: Say, recipe: Recipe) -> None:
    """Load or compile the kernels of one recipe's learner and pruner."""
    method = recipe.pruning.method
    with _compiling(say, f"rehearse_pruning({method!r})"):
        rehearse_growing(recipe.growth.algorithm)
        rehearse_pruning(method)


def prepare_worker(say: Say) -> None:
    """Make the default recipe ready, and leave whatever else the cache lacks to another process."""
    prepare_kernels(say, parse_recipe({}))
    gc.collect()  # what compiling left, which the worker would otherwise keep for good

    def refuse() -> None:
        raise _NotCachedError

    try:
        with event.install_listener(MISS, _OnMiss(refuse)):
            warm_up()
    except _NotCachedError:
        threading.Thread(target=_start_helper("warm_up()").wait, daemon=True).start()


def warm_up() -> None:
    """Load or compile every learner and pruner, in this process."""
    rehearse_growing("compact")
    for method in PRUNERS:
        rehearse_pruning(method)
    rehearse_growing("c45")


def rehearse_growing(algorithm: str) -> None:
    # Guidance uses the same kernels, and its OpenMP would hang in a worker that forks later.
    compact = {"min_rows": 1, "guided": False} if algorithm == "compact" else {}
    training.grow_for(_table(), parse_recipe({"growth": {"algorithm": algorithm, **compact}}))


def rehearse_pruning(method: str) -> None:
    """Prune and predict. The tree is given as a document, so that this need not wait to grow it."""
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
    table, tree = _table(), from_document(document)
    for layout in (np.zeros((1, 2)), np.zeros((1, 4))[:, ::2]):
        Predictor(tree).predict(layout)
    # Without `alpha`, ccp grows trees of its own, and so needs a learner: here the quicker one.
    growth = {"algorithm": "compact", "min_rows": 1, "guided": False} if method == "ccp" else {}
    needed = {"critical_value": 0} if method == "cvp" else {}
    recipe = parse_recipe({"growth": growth, "pruning": {"method": method, **needed}})
    grown = training.GrownTree.from_stored(tree, table, recipe, np.arange(len(table)))
    training.prune_again(grown, recipe, holdout=table if method == "rep" else None).metrics()


def _table() -> Table:
    cells, labels = np.arange(8.0)[None], np.arange(8, dtype=np.int32) // 4
    return Table((Feature("x", "numeric"),), cells, Classes("y", ("a", "b")), labels)


@contextmanager
def _compiling(say: Say, helper_call: str) -> Iterator[None]:
    """If a kernel is missing, say so, and have a second process make `helper_call` meanwhile."""
    started: list[float] = []

    def begin() -> None:
        if not started:
            started.append(time.monotonic())
            say(NOTICE)
            stack.enter_context(compile_lock())
            stack.enter_context(_helping(helper_call))
            if gc.isenabled():  # collecting would take a tenth of the time, and free little
                gc.disable()
                stack.callback(gc.enable)

    with ExitStack() as stack, event.install_listener(MISS, _OnMiss(begin)):
        yield
    if started:
        say(f"Compiled the learner in {time.monotonic() - started[0]:.0f} s.")


@contextmanager
def _helping(call: str) -> Iterator[None]:
    with _start_helper(call) as helper:
        try:
            yield
        except BaseException:
            helper.kill()
            raise


def _start_helper(call: str) -> subprocess.Popen[bytes]:
    """Call a function of this module in another process.

    It is silent, since whatever it fails to compile is tried again by the process that needs it.
    """
    code = f"import gc; gc.disable(); import {__spec__.name} as module; module.{call}; gc.freeze()"
    quiet = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-P", "-c", code], stdout=quiet, stderr=quiet)


class _NotCachedError(Exception):
    pass


class _OnMiss(event.Listener):  # type: ignore[misc]
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_start(self, _: Any) -> None:
        self._call()

    def on_end(self, _: Any) -> None:
        pass


if __name__ == "__main__":
    with _compiling(print, "warm_up()"):
        rehearse_growing("c45")
        warm_up()
