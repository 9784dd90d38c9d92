"""The first commands of a new user, against release 0.2.0 from this clone's history.

python benchmarks/first_run.py [train] [demo]

Without names it runs `train`. Both releases use this environment's libraries.
"""

import compileall
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
RELEASE = "2f8ad37"
PACKAGES = ("service", "worker", "migrations")
GRAFTWOOD = [sys.executable, "-P", "-c", "from graftwood.cli import main; main()"]
WARM_RUNS = 5


def unpack_release(folder: Path) -> Path:
    command = ["git", "-C", str(CHECKOUT), "archive", RELEASE, *PACKAGES]
    archive = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        sys.exit(f"This needs a full clone, with the commit {RELEASE}: try git fetch --unshallow.")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", str(folder)], input=archive.stdout, check=True)
    return folder


def environment(source: Path, folder: Path) -> dict[str, str]:
    """Variables that run the code in `source`, with no kernels and no data yet."""
    paths = [str(source / package) for package in PACKAGES]
    for path in paths:
        compileall.compile_dir(path, quiet=1)  # as an installer does
    own = Path(tempfile.mkdtemp(dir=folder))
    return {name: value for name, value in os.environ.items() if "GRAFTWOOD_" not in name} | {
        "PYTHONPATH": os.pathsep.join(paths),
        "NUMBA_CACHE_DIR": str(own / "kernels"),
        "GRAFTWOOD_HOME": str(own / "home"),
    }


def report(label: str, now: float, before: float, target: float) -> None:
    figures = f"{now:5.1f} s against 0.2.0's {before:5.1f} s: {now / before:.2f}"
    print(f"{label:32}{figures} (target {target} or less)")


def train(folder: Path, sources: list[Path]) -> None:
    sides, table = [environment(source, folder) for source in sources], folder / "loans.csv"
    table.write_bytes(subprocess.check_output([*GRAFTWOOD, "example"], env=sides[0]))

    def seconds(variables: dict[str, str]) -> float:
        start, command = time.perf_counter(), [*GRAFTWOOD, "train", str(table)]
        subprocess.run(command, env=variables, capture_output=True, check=True)
        return time.perf_counter() - start

    now, before = map(seconds, sides)
    report("train, with no kernels", now, before, 0.5)
    turns = [[seconds(side) for side in sides] for _ in range(WARM_RUNS)]
    now, before = map(statistics.median, zip(*turns, strict=True))
    report("train, once compiled", now, before, 0.75)


def demo(folder: Path, sources: list[Path]) -> None:
    def seconds(source: Path) -> float:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            command = [*GRAFTWOOD, "serve", "--demo", "--port", str(probe.getsockname()[1])]
        variables = environment(source, folder)
        start, pipe, quiet = time.perf_counter(), subprocess.PIPE, subprocess.DEVNULL
        with subprocess.Popen(command, env=variables, stdout=pipe, stderr=quiet) as server:
            try:
                if not any(b"curl" in line for line in server.stdout or ()):
                    sys.exit("The server stopped before it showed its demo.")
                return time.perf_counter() - start
            finally:
                server.terminate()

    now, before = map(seconds, sources)
    report("serve --demo, with no kernels", now, before, 0.5)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (train, demo)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="graftwood-bench-") as temporary:
        both = [CHECKOUT, unpack_release(Path(temporary, "release"))]
        for name in sys.argv[1:] or ["train"]:
            parts[name](Path(temporary), both)
