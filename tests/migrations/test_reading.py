"""Versions that release 0.1.0 grew on messy tables gain their reading.

The backup holds `messy_table(seed)` for the seeds 0 to 5, as that release uploaded and trained
them. The last one's dataset was deleted.
"""

from contextlib import closing
from pathlib import Path

import numpy as np

from graftwood.ingest.options import Limits
from graftwood.ingest.requests.batches import read_columns
from graftwood.ingest.requests.bodies.csv import read_csv
from graftwood.ingest.requests.rows import RowReader
from graftwood.ingest.typed import Column
from graftwood.registry import datasets, versions
from graftwood.registry.backup import restore_backup
from graftwood.registry.files.storage import Storage
from graftwood.registry.sql.database import Database
from tests.e2e.messy import messy_table


def test_a_version_with_a_dataset_reads_its_own_training_rows(database_url, tmp_path):
    with closing(Database(database_url)) as database:
        backup = Path(__file__).with_name("messy-0.1.0.zip")
        restore_backup(database, Storage(str(tmp_path)), backup)
        with database.transaction() as session:
            for seed in range(5):
                version, table = (
                    versions.get_version(session, f"messy-{seed}", 1),
                    messy_table(seed),
                )
                features = versions.read_tree(session, version.id).features
                assert versions.read_tree(session, version.id, "grown").features == features
                assert versions.read_document(session, version.id, "pruned")["format"] == 2
                columns = datasets.get_dataset(session, version.dataset).columns[:-1]
                assert [Column.from_dict(c).reading for c in columns] == [
                    f.reading for f in features
                ]
                reader, body = RowReader(features), read_csv(table.file(), features, Limits())
                cells = read_columns(reader, body, True, "fail").cells
                np.testing.assert_array_equal(cells.T, reader.read(table.meant).cells)
                numbers = [
                    {name: row[name] for name in ("weight, kg", "fee")} for row in table.written
                ]
                in_json = np.array(reader.read(numbers).cells)[:, :2]
                assert (np.isclose(in_json, cells[:2].T, equal_nan=True) | (in_json < 10)).all()
            orphan = versions.get_version(session, "messy-5", 1)
            assert versions.read_document(session, orphan.id, "pruned")["format"] == 1
