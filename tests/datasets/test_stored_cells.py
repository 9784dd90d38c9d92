"""A dataset's cells are stored at upload, and no reader is asked for them again."""

import gzip
from dataclasses import fields
from datetime import timedelta

import polars as pl
import pytest

from graftwood.datasets.stored import delete_dataset, find, original_grid
from graftwood.datasets.upload import upload_dataset
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.files.in_use import remove_unused
from tests.jobs.helpers import open_backend, upload

MESSY = 'Loans\n\nid,^a.*$,lines,class\n007,"$1,200",1.10,A\n8,NA,1.1,a \n\n9,$5,,b\n'
FILES = {
    "messy.csv": MESSY,
    "plain.json": '[{"x": 1.5, "y": "a", "z": true}, {"x": null, "y": "b", "z": false}]',
    "declared.arff": "@relation r\n@attribute x numeric\n@attribute c {b,a}\n@data\n1.50,a\n?,b\n",
}


@pytest.fixture
def backend(tmp_path):
    with open_backend(home=tmp_path) as backend:
        yield backend


def contents(grid):
    found = {field.name: getattr(grid, field.name) for field in fields(Grid)}
    found["columns"] = [(cells.name, cells.dtype, cells.to_list()) for cells in grid.columns]
    sequences = list | tuple | pl.Series
    return {name: list(v) if isinstance(v, sequences) else v for name, v in found.items()}


@pytest.mark.parametrize("name", FILES)
def test_the_whole_grid_is_kept_without_the_upload(backend, tmp_path, name):
    (path := tmp_path / name).write_text(FILES[name])
    dataset = upload_dataset(backend, path, name)
    backend.storage.remove(dataset.original_digest)
    found, _ = read_grid(path, name, None, ReadOptions(), Limits())
    assert contents(original_grid(backend, dataset)[0]) == contents(found)


@pytest.mark.parametrize(
    "pack",
    [str.encode, lambda text: gzip.compress(text.encode()), lambda text: text.encode("utf-16")],
    ids=["plain", "gzip", "utf-16"],
)
def test_a_large_file_is_not_stored_twice_and_its_ids_keep_their_spelling(backend, tmp_path, pack):
    ids = {
        "section": [f"1.{n}" for n in range(30_000)],
        "code": [f"{n % 900:03}" for n in range(30_000)],
        "card": [f"{10**18 + n}" for n in range(30_000)],
    }
    rows = (f",{n / 7},{','.join(row)}\n" for n, row in enumerate(zip(*ids.values(), strict=True)))
    (path := tmp_path / "large").write_bytes(pack("Loans\n,x,section,code,card\n" + "".join(rows)))
    dataset = upload_dataset(backend, path, "large.csv")
    with backend.storage.open(dataset.cells_digest) as file:
        assert list(pl.read_parquet_schema(file)) == ["lines"]
    for name, written in ids.items():
        grid, _ = original_grid(backend, dataset, text_column=name)
        assert pl.DataFrame(grid.columns)[name].to_list() == written


def test_the_cells_survive_cleanup_and_backup_and_go_with_the_last_dataset(backend, tmp_path):
    first, twin = upload(backend, MESSY), upload(backend, MESSY)
    cells = contents(original_grid(backend, first)[0])
    assert remove_unused(backend.database, backend.storage, timedelta(0), dry_run=False) == []
    delete_dataset(backend, first.id, force=False)
    write_backup(backend.database, backend.storage, tmp_path / "backup")
    delete_dataset(backend, twin.id, force=False)
    assert list(backend.storage.files()) == []
    with open_backend(home=tmp_path / "other") as other:
        restore_backup(other.database, other.storage, tmp_path / "backup")
        assert contents(original_grid(other, find(other, twin.id))[0]) == cells
