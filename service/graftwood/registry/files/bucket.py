"""How long S3 is waited for. Its client's defaults hold a request for a minute, or for ever."""

import asyncio
import time
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from graftwood.trees.resources.monitor import Monitor

# Two tries of five seconds, with at most one between them.
S3_PATIENCE = {
    "connect_timeout": 3,
    "read_timeout": 5,
    "retries": {"mode": "standard", "total_max_attempts": 2},
}
UPLOAD_SECONDS = 60
SLOWEST_BYTES_A_SECOND = 100_000


def upload(bucket: Any, source: Path, path: str, monitor: Monitor) -> None:
    """Upload a file, for as long as the endpoint answers and the monitor is not stopped.

    The client has no timeout while it sends a body. To tell a slow link from a hung endpoint, this
    asks a small question every second, which does have one.
    """
    deadline = time.monotonic() + UPLOAD_SECONDS + source.stat().st_size / SLOWEST_BYTES_A_SECOND
    sending = asyncio.run_coroutine_threadsafe(bucket._put_file(str(source), path), bucket.loop)
    try:
        while not wait([sending], timeout=1).done:
            monitor.report(0)
            if time.monotonic() > deadline:
                raise TimeoutError
            bucket.exists(path)
        sending.result()
    finally:
        sending.cancel()


def is_missing(error: Exception) -> bool:
    """Whether the bucket itself is not there, which s3fs reports as it does a missing file."""
    response = getattr(error.__cause__, "response", None) or {}
    return bool(response.get("Error", {}).get("Code") == "NoSuchBucket")
