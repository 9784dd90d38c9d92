"""How kernels are compiled and cached.

Numba notices a change only in the file of the function that it loads, not in those that it calls.
So a kernel's cache folder is named by a digest of all that it may call: the modules in its own
folder, and those in this one. No stale kernel can then be found.
"""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numpy.typing import NDArray

Array = NDArray[Any]
"""An array that a kernel takes. Docstrings give its exact type and shape."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, but it counts no references either, which
# would otherwise cost more than the work at a small node. Callers bring the scratch space.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def cache_folder(*folders: Path) -> Path:
    """Where to cache kernels that may call the modules in these folders."""
    digest = hashlib.sha256()
    for path in sorted({path for folder in folders for path in folder.glob("*.py")}):
        digest.update(path.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("graftwood")
    return Path(root, f"kernels-{digest.hexdigest()[:16]}")


def kernel(function: Function) -> Function:
    """A compiled function that Python calls. It releases the GIL and is cached on disk."""
    folder = cache_folder(Path(__file__).parent, Path(inspect.getfile(function)).parent)
    # The setting is global and is read here, once; other users of Numba keep their own.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = theirs


def step(function: Function) -> Function:
    """A compiled function that only kernels may call. It is cached as part of them."""
    return cast(Function, numba.extending.register_jitable(**OPTIONS)(function))


def inline(function: Function) -> Function:
    """A step small enough to be copied into the loop that calls it."""
    return cast(Function, numba.extending.register_jitable(forceinline=True, **OPTIONS)(function))
