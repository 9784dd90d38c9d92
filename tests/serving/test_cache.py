import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from graftwood.serving.cache import Cache


def upper(key):
    return key.upper(), len(key)


def kept_after(keys, most_bytes):
    cache = Cache(capacity=99, most_bytes=most_bytes)
    for key in keys:
        assert cache.get(key, upper) == key.upper()
    return {key for key in keys if key in cache}


def test_values_leave_to_keep_within_the_bytes():
    assert kept_after(["aaa", "bbb", "ccc", "aaa", "ddddd"], 9) == {"aaa", "ddddd"}


def test_one_value_larger_than_the_cache_is_kept_and_drives_out_no_small_one():
    assert kept_after(["a", "x" * 10, "b", "y" * 10, "c"], 9) == {"a", "b", "c", "y" * 10}


def test_the_least_recently_used_leave_first():
    cache = Cache(capacity=3, most_bytes=99)
    for key in ("aa", "bb", "cc", "aa", "ddd"):
        assert cache.get(key, upper) == key.upper()
    assert [key for key in ("aa", "bb", "cc", "ddd") if key in cache] == ["aa", "cc", "ddd"]


def test_a_failed_load_is_not_remembered():
    stored = {}
    cache = Cache(capacity=9, most_bytes=99)
    with pytest.raises(KeyError):
        cache.get("a", stored.__getitem__)
    stored["a"] = "tree", 4
    assert cache.get("a", stored.__getitem__) == "tree"


def test_a_burst_loads_once_and_holds_up_no_other_key():
    loads, started, release = [], threading.Event(), threading.Event()

    def load(key):
        loads.append(key)
        if key == "slow":
            started.set()
            release.wait()
        return key, 1

    cache = Cache(capacity=99, most_bytes=99)
    with ThreadPoolExecutor(4) as pool:
        burst = [pool.submit(cache.get, "slow", load) for _ in range(4)]
        started.wait()
        assert cache.get("quick", load) == "quick"
        release.set()
    assert [each.result() for each in burst] == ["slow"] * 4
    assert loads == ["slow", "quick"]
