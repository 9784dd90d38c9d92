import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from graftwood.serving.cache import Cache


def test_the_least_recently_used_leave_first():
    cache = Cache(str.upper, capacity=3)
    for key in ("aa", "bb", "cc", "aa", "ddd"):
        assert cache.get(key) == key.upper()
    assert [key for key in ("aa", "bb", "cc", "ddd") if key in cache] == ["aa", "cc", "ddd"]


def test_a_failed_load_is_not_remembered():
    stored = {}
    cache = Cache(stored.__getitem__, capacity=9)
    with pytest.raises(KeyError):
        cache.get("a")
    stored["a"] = "tree"
    assert cache.get("a") == "tree"


def test_a_burst_loads_once_and_holds_up_no_other_key():
    loads, started, release = [], threading.Event(), threading.Event()

    def load(key):
        loads.append(key)
        if key == "slow":
            started.set()
            release.wait()
        return key

    cache = Cache(load, capacity=99)
    with ThreadPoolExecutor(4) as pool:
        burst = [pool.submit(cache.get, "slow") for _ in range(4)]
        started.wait()
        assert cache.get("quick") == "quick"
        release.set()
    assert [each.result() for each in burst] == ["slow"] * 4
    assert loads == ["slow", "quick"]
