"""A size-limited cache for immutable values that are slow to build, such as loaded trees."""

import itertools
import threading
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    size: int
    used: int


class Cache(Generic[Key, Value]):
    """Keeps the most recently used values: at most `capacity` of them, and `most_bytes` in all.

    The latest value that alone exceeds `most_bytes` is kept too, outside that budget. Otherwise it
    and the rest would keep evicting each other. A hit takes no lock, so it never waits.
    """

    def __init__(self, capacity: int, most_bytes: int) -> None:
        self._capacity, self._most_bytes = capacity, most_bytes
        self._entries: dict[Key, _Entry[Value]] = {}
        self._loading: dict[Key, threading.Lock] = {}
        self._changing = threading.Lock()
        self._clock = itertools.count()

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def get(self, key: Key, load: Callable[[Key], tuple[Value, int]]) -> Value:
        """The cached value. On a miss, `load` must return the value and its size in bytes."""
        entry = self._entries.get(key) or self._admit(key, load)
        entry.used = next(self._clock)
        return entry.value

    def keep_only(self, keys: Container[Key]) -> None:
        with self._changing:
            self._entries = {key: entry for key, entry in self._entries.items() if key in keys}

    def _admit(self, key: Key, load: Callable[[Key], tuple[Value, int]]) -> _Entry[Value]:
        # A lock for each key: a burst loads a value once, and a slow load holds up no other.
        with self._loading.setdefault(key, threading.Lock()):
            try:
                if entry := self._entries.get(key):
                    return entry
                entry = _Entry(*load(key), next(self._clock))
                with self._changing:
                    self._entries = self._within_bounds(self._entries | {key: entry})
                return entry
            finally:
                self._loading.pop(key, None)

    def _within_bounds(self, entries: dict[Key, _Entry[Value]]) -> dict[Key, _Entry[Value]]:
        newest_first = sorted(entries, key=lambda key: entries[key].used, reverse=True)
        too_large = [key for key in newest_first if entries[key].size > self._most_bytes]
        kept, room = set(too_large[:1]), self._most_bytes
        for key in newest_first:
            if entries[key].size <= room:
                kept.add(key)
                room -= entries[key].size
        staying = [key for key in newest_first if key in kept][: self._capacity]
        return {key: entries[key] for key in staying}
