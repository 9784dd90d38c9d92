"""Migration 0015, on rows as release 0.2.0 stored them."""

import json
from contextlib import closing

from sqlalchemy import select, text

from graftwood.registry.records import Evaluation, Job, Version
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate, upgrade

COMPACT, C45 = {"algorithm": "compact", "min_rows": 5}, {"algorithm": "c45"}
UNGUIDED = COMPACT | {"guided": False}
STORED = [
    {"growth": COMPACT, "target": "a\0b"},
    {"growth": C45, "target": "compact"},
    {"candidates": [{"growth": C45}, {"growth": COMPACT}]},
]
MIGRATED = [
    {"growth": UNGUIDED, "target": "a\0b"},
    STORED[1],
    {"candidates": [{"growth": C45}, {"growth": UNGUIDED}]},
]
INSERTS = [
    "INSERT INTO versions (id, model, number, dataset, options, metrics, warnings, note, "
    "created_at) VALUES (:id, 'm', :number, 'ds', :json, '{}', '[]', '', 0)",
    "INSERT INTO jobs (id, kind, model, request, state, progress, attempt, lost_attempts, "
    "cancel_requested, request_digest, created_at) "
    "VALUES (:id, 'train', 'm', :json, 'queued', 0, 0, 0, false, '', 0)",
    "INSERT INTO evaluations (id, version_id, dataset, job, metrics, warnings, created_at) "
    "VALUES (:id, :id, 'ds', :id, '{}', '[]', 0)",
]


def test_compact_trees_stay_unguided_and_evaluations_may_share_a_job(database_url):
    rows = [{"id": str(n), "number": n, "json": json.dumps(each)} for n, each in enumerate(STORED)]
    with closing(Database(database_url)) as database:
        with database.engine.begin() as connection:
            upgrade(connection, "0008")
            model = "INSERT INTO models (name, last_number, created_at) VALUES ('m', 3, 0)"
            connection.execute(text(model))
            for statement in INSERTS:
                connection.execute(text(statement), rows)
        migrate(database)
        with database.transaction() as session:
            assert session.scalars(select(Version.options).order_by(Version.id)).all() == MIGRATED
            assert session.scalars(select(Job.request).order_by(Job.id)).all() == MIGRATED
            session.execute(text("UPDATE evaluations SET job = 'one'"))
            session.execute(text("DELETE FROM versions WHERE id = '0'"))  # it still cascades
            assert session.scalars(select(Evaluation.id).order_by(Evaluation.id)).all() == [
                "1",
                "2",
            ]
