"""Record what a release makes of awkward uploads, for `test_cells.py`.

    PYTHONPATH=OLD/service:OLD/worker:OLD/migrations python -P record_cells.py RELEASE FILE...

OLD is a checkout of the release. Each file is uploaded, trained on and scored. The result is the
release's own backup, with one more member: the cells and the scores of each dataset.
"""

import io
import json
import sys
from datetime import datetime, time
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from graftwood.errors import GraftwoodError
from graftwood.jobs.ledger import get_job
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry.backup import write_backup
from graftwood.settings import Settings

release, *paths = sys.argv[1:]
if release == "0.1.0":
    from graftwood.ingest.schema import ReadOptions
    from graftwood.jobs.backend import Backend
    from graftwood.jobs.datasets import original_grid
    from graftwood.jobs.upload import upload_dataset
    from graftwood.registry.migration import migrate
else:
    from graftwood.backend import Backend
    from graftwood.datasets.stored import original_grid
    from graftwood.datasets.upload import upload_dataset
    from graftwood.ingest.options import ReadOptions
    from graftwood.registry.sql.migration import migrate


def parquet(x, kind=None, **options):
    file = io.BytesIO()
    pq.write_table(pa.table({"x": pa.array(x * 4, kind), "y": list("ab") * 4}), file, **options)
    return file.getvalue()


def uploads():
    for path in map(Path, paths):
        yield path.name, path.read_bytes(), {}
    rows = "".join(
        f'1.{n + 1},{n:03},"$1,{n:03}.50",{("Red", "red ", "blue")[n % 3]},'
        f"{n % 28 + 1}/02/2024,{'NA' if n == 4 else n % 5},{'ab'[n > 9]}\n"
        for n in range(20)
    )
    text = f"Loans\n\nid,code,price,colour,day,size,class\n{rows}"
    yield "spelled.csv", text.encode(), {}
    yield "with-notes.csv", f"{text}Source: a survey,,,,,,\n".encode(), {"types": {"id": "ignored"}}
    declared = "@relation r\n@attribute x numeric\n@attribute c {b,a}\n@data\n"
    yield "declared.arff", (declared + "1.50,a\n?,b\n3,b\n" * 4).encode(), {}
    frame = pd.DataFrame({"x": [1, 5] * 4, "y": list("ab") * 4}, [7, 3, 4, 9, 1, 2, 8, 5])
    yield "indexed.parquet", frame.to_parquet(), {"types": {"y": "categorical"}}
    yield "times.parquet", parquet([time(0), time(1, 2, 3, 500_000)]), {}
    ends = [datetime.fromisoformat(end) for end in ("2001-01-01", "9999-12-31")]
    old = parquet(ends, use_deprecated_int96_timestamps=True, store_schema=False)
    yield "int96.parquet", old, {}
    yield "far.parquet", parquet([0, 2**31 - 1], pa.date32()), {}


def result_of(backend, kind, model, body):
    job = submit(backend, kind, model, body)
    run_job(backend, job.id)
    with backend.database.transaction() as session:
        return get_job(session, job.id).result


with TemporaryDirectory() as home:
    backend, recorded = Backend(Settings(home=Path(home))), {}
    migrate(backend.database)
    for name, content, options in uploads():
        (path := Path(home, "upload")).write_bytes(content)
        try:
            dataset = upload_dataset(backend, path, name, None, ReadOptions(**options))
        except GraftwoodError:
            continue
        grid, _ = original_grid(backend, dataset)
        recorded[name] = found = {
            "id": dataset.id,
            "cells": {
                cells.name: cells.to_physical().cast(str).to_list() for cells in grid.columns
            },
            "lines": None if grid.lines is None else list(grid.lines),
        }
        model, body = name.replace(".", "-"), {"dataset": dataset.id}
        try:
            result_of(backend, "train", model, body | {"pruning": {"method": "none"}})
            scored = result_of(backend, "score", model, body | {"version": 1})
        except GraftwoodError:
            continue
        if scored:
            scores = next(Path(home).rglob(scored["sha256"]))
            found |= {"model": model, "scores": scores.read_text()}
    archive = Path(__file__).with_name(f"cells-{release}.zip")
    write_backup(backend.database, backend.storage, archive)
    backend.close()
with ZipFile(archive, "a", ZIP_DEFLATED) as opened:
    opened.writestr("recorded.json", json.dumps(recorded))
