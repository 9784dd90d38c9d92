"""Limiting memory and CPU: large arrays in blocks, and how many threads kernels use."""

import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

BLOCK_CELLS = 2**20


def blocks(length: int, width: int) -> list[slice]:
    """Slice `length` rows of `width` cells into blocks, so that no copy of the whole is needed.

    There is always at least one block.
    """
    step = max(BLOCK_CELLS // max(width, 1), 1)
    return [slice(start, start + step) for start in range(0, max(length, 1), step)]


# The threads that kernels run on. Results never depend on how many there are.

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SMALL_CELLS = 100_000
"""A table with fewer cells is done before a second thread has started."""


class SameThread(Executor):
    """An executor that runs each call at once, for work too small for threads."""

    def submit(
        self,
        function: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(function(*args, **kwargs))
        return future


def thread_count(cells: int, wanted: int | None = None) -> int:
    """How many threads to use on a table: by default, one for each core that is available."""
    if wanted or cells < SMALL_CELLS:
        return wanted or 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_pool(threads: int) -> Executor:
    return ThreadPoolExecutor(threads, "graftwood-kernel") if threads > 1 else SameThread()
