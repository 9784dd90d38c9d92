"""A bounded cache of things that never change and are slow to make."""

import itertools
import threading
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Generic, TypeVar

Value = TypeVar("Value")


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    used: int


class Cache(Generic[Value]):
    """Keeps the `capacity` most recently used values. A hit takes no lock, so it never waits."""

    def __init__(self, load: Callable[[str], Value], capacity: int) -> None:
        self._load, self._capacity = load, capacity
        self._entries: dict[str, _Entry[Value]] = {}
        self._loading: dict[str, threading.Lock] = {}
        self._changing = threading.Lock()
        self._clock = itertools.count()

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def get(self, key: str) -> Value:
        entry = self._entries.get(key) or self._admit(key)
        entry.used = next(self._clock)
        return entry.value

    def keep_only(self, keys: Container[str]) -> None:
        with self._changing:
            self._entries = {key: entry for key, entry in self._entries.items() if key in keys}

    def _admit(self, key: str) -> _Entry[Value]:
        # A lock for each key: a burst loads a value once, and a slow load holds up no other.
        with self._loading.setdefault(key, threading.Lock()):
            try:
                if entry := self._entries.get(key):
                    return entry
                entry = _Entry(self._load(key), next(self._clock))
                with self._changing:
                    entries = self._entries
                    entries[key] = entry
                    if len(entries) > self._capacity:
                        del entries[min(entries, key=lambda each: entries[each].used)]
                return entry
            finally:
                self._loading.pop(key, None)
