"""How kernels are compiled and cached.

Numba notices a change only in the file of the function that it loads, not in those that it calls.
So a kernel's cache folder is named by a digest of all that it may call: the modules in its own
folder, and those in this one. No stale kernel can then be found.

The classes here extend Numba's own, which are not public, so `pyproject.toml` caps its version.
"""

import fcntl
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching, codegen, compiler, event, registry
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

Array = NDArray[Any]
"""An array that a kernel takes. Docstrings give its exact type and shape."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, but it counts no references either, which
# would otherwise cost more than the work at a small node. Callers bring the scratch space.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

MISS = "graftwood:miss"
"""The Numba event that starts when a kernel is not in the cache, and ends once it is."""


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
    compiled = _Kernel(function, targetoptions={"nopython": True, "nogil": True, **OPTIONS})
    folder = cache_folder(Path(__file__).parent, Path(inspect.getfile(function)).parent)
    # The setting is global and is read here, once; other users of Numba keep their own.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled._cache = _KernelCache(function)
    finally:
        numba.config.CACHE_DIR = theirs
    return cast(Function, compiled)


def step(function: Function, **options: bool) -> Function:
    """A compiled function that only kernels may call. It is cached as part of them."""
    register = numba.extending.register_jitable(pipeline_class=_StepCompiler, **OPTIONS, **options)
    return cast(Function, register(function))


def inline(function: Function) -> Function:
    """A step small enough to be copied into the loop that calls it."""
    return step(function, forceinline=True)


class _Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    """Is compiled at its first call, by one process at a time. The others wait, and load it."""

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            if signature in self.overloads or self._cache.has(signature, self.targetctx):
                return super().compile(signature)
            with event.trigger_event(MISS), self._cache.locked():
                return super().compile(signature)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """One kernel's files."""

    def has(self, signature: Any, context: Any) -> bool:
        return self._index_key(signature, context.codegen()) in self._cache_file._load_index()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first set up its compiler and runtime, which takes longer than loading."""
        return self._load_overload(signature, context)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system frees the lock if its holder dies."""
        with ExitStack() as stack:
            with suppress(OSError):  # a file system may have no locks
                path = Path(self.cache_path, f"{self._impl.filename_base}.lock")
                file = stack.enter_context(path.open("ab"))
                fcntl.flock(file, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a fork may have copied the file
            yield


class _StepLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A step's code, left for the kernel that calls it to optimise and turn into machine code.

    Numba would do both for every step, together with all the steps below it, and use neither.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)  # only code that Python calls needs one

    def _optimize_functions(self, _: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _StepCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
