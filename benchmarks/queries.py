"""How the time and memory of `graftwood predict --into` grow with the rows.

    python benchmarks/queries.py [--rows 100000] [--database-url URL]

A query of 21 columns is answered by a saved tree and by a server, and then at ten times the rows.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl
import sqlalchemy as sa

import service

SAMPLE = 2_000


def load(url: str, sample: Path, copies: int) -> None:
    """Store the sample, and a table of numbers by which a query can repeat it."""
    frame, tables = pl.read_csv(sample), sa.MetaData()
    columns = [sa.Column(c.name, sa.Double if c.dtype.is_float() else sa.Text) for c in frame]
    rows = sa.Table("sample", tables, *columns)
    numbers = sa.Table("copies", tables, sa.Column("n", sa.Integer))
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        tables.create_all(connection, checkfirst=False)
        connection.execute(rows.insert(), frame.to_dicts())
        connection.execute(numbers.insert(), [{"n": n} for n in range(copies)])


def run(key: str, *arguments: str) -> tuple[float, float]:
    """The command's seconds, and its peak memory in MB."""
    began, variables = time.perf_counter(), os.environ | {"GRAFTWOOD_KEY": key}
    command = [str(service.GRAFTWOOD), *arguments]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"graftwood {arguments[0]} failed.")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--database-url", help="An empty database. By default, SQLite.")
    options = parser.parse_args()
    copies = max(1, options.rows // SAMPLE)
    with tempfile.TemporaryDirectory() as home, service.serve_a_model(Path(home)) as server:
        database = options.database_url or f"sqlite:///{home}/rows.db"
        load(database, service.table(Path(home), rows=SAMPLE), 10 * copies)
        remote, tree = ["small", "--url", f"http://127.0.0.1:{server.port}"], f"{home}/tree.json"
        run(server.key, "export", *remote, "--format", "json", "-o", tree)
        for name, by in (("saved tree", [tree]), ("server", remote)):
            for times in (copies, 10 * copies):
                query = f"SELECT sample.* FROM sample, copies WHERE n < {times}"
                flags = ["--from", database, "--query", query, "--into", "scores", "--replace"]
                seconds, memory = run(server.key, "predict", *by, *flags)
                print(f"{name}, {times * SAMPLE:,} rows: {seconds:.1f} s, {memory:.0f} MB")


if __name__ == "__main__":
    main()
