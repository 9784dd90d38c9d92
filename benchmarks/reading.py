"""Times the upload of a large clean CSV file: python benchmarks/reading.py [ROWS | FILE]

It compares a real `graftwood serve` with `polars.read_csv`, and needs the development dependencies.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import psutil
import workloads

from service import Server, post, report, serve

ROWS, RUNS = 2_000_000, 3
BOUNDARY = "graftwood-benchmark"


def upload(server: Server, path: Path) -> float:
    """Large blocks keep the client, which shares the cores, out of the figure."""
    part = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="t.csv"\r\n\r\n'
    head, tail = part.encode(), f"\r\n--{BOUNDARY}--\r\n".encode()

    def body() -> Iterator[bytes]:
        yield head
        with path.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")
        yield tail

    headers = {
        "Content-Type": f"multipart/form-data; boundary={BOUNDARY}",
        "Content-Length": str(len(head) + path.stat().st_size + len(tail)),
    }
    with server.client() as client:
        began = time.perf_counter()
        post(client, "/datasets", content=body(), headers=headers)
        return time.perf_counter() - began


def peak_memory(work: Future[Any]) -> int:
    """The most that all of the server's processes held together, mapped files included."""
    peak = 0
    while not work.done():
        with suppress(psutil.NoSuchProcess):
            processes = psutil.Process().children(recursive=True)
            peak = max(peak, sum(process.memory_info().rss for process in processes))
        time.sleep(0.04)
    return peak


def main(folder: Path, source: str) -> None:
    path = folder / "table.csv" if source.isdigit() else Path(source)
    if source.isdigit():
        table = workloads.numeric(int(source))
        pl.DataFrame({**table, "label": table["label"].tolist()}).write_csv(path)
    reads, uploads, peak = [], [], 0
    for run in range(RUNS):
        # A new home each time, so that storage does not already hold the file.
        with serve(folder / str(run)) as server, ThreadPoolExecutor(1) as pool:
            server.seconds_until(lambda client: client.get("/readyz").is_success)
            time.sleep(2)  # the worker starts behind the API
            began = time.perf_counter()
            pl.read_csv(path)
            reads.append(time.perf_counter() - began)
            work = pool.submit(upload, server, path)
            peak = max(peak, peak_memory(work))
            uploads.append(work.result())
    report("polars.read_csv", reads)
    report("upload", uploads)
    size, ratio = path.stat().st_size, statistics.median(uploads) / statistics.median(reads)
    print(f"{ratio:.1f} times as long; peak memory {peak / size:.1f} times {size / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1] if sys.argv[1:] else str(ROWS))
