"""A per-process cache for what browsing a version needs: outlines, rows and previews.

It has its own `cache_bytes`, so that browsing never evicts a version that is being served.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from graftwood.backend import Backend
from graftwood.serving.cache import Cache

Value = TypeVar("Value")

MOST_CACHED = 64

_caches: WeakKeyDictionary[Backend, Cache[Hashable, Any]] = WeakKeyDictionary()
_reading_rows = threading.Lock()


def cached(
    backend: Backend, key: Hashable, load: Callable[[], Value], size: Callable[[Value], int]
) -> Value:
    """The result of `load`, cached while there is room for its `size` in bytes.

    Start a key with a word for its kind. Name a version by its id, which is never reused.
    """

    def sized(_: Hashable) -> tuple[Value, int]:
        value = load()
        return value, size(value)

    cache = _caches.setdefault(backend, Cache(MOST_CACHED, backend.settings.cache_bytes))
    value: Value = cache.get(key, sized)
    return value


def cached_with_rows(
    backend: Backend, key: Hashable, load: Callable[[], Value], size: Callable[[Value], int]
) -> Value:
    """Like `cached`, for a `load` that reads a dataset. These run singly, to bound memory."""

    def in_turn() -> Value:
        with _reading_rows:
            return load()

    return cached(backend, key, in_turn, size)
