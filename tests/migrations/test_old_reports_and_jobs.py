"""Migration 0014, on rows as releases 0.1.0 and 0.2.0 stored them."""

import json
from contextlib import closing

import pytest
from sqlalchemy import select, text

from graftwood.jobs.kinds.kind import read_request
from graftwood.jobs.kinds.score import ScoreJob
from graftwood.registry.contents import UNKNOWN_OVERLAP
from graftwood.registry.records import Evaluation, Job, Origin
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate, upgrade

VERSIONS = [
    "INSERT INTO models (name, last_number, created_at) VALUES ('m', 3, 0)",
    "INSERT INTO versions (id, model, number, dataset, options, metrics, warnings, note, "
    "created_at) VALUES ('trained', 'm', 1, 'ds', '{}', '{}', '[]', '', 0), "
    "('imported', 'm', 2, NULL, '{}', '{}', '[]', '', 0), "
    "('staged', 'm', 3, 'ds', '{}', '{}', '[]', '', 0)",
    "INSERT INTO aliases (model, name, version_id, earlier, canary_number, canary_share) VALUES "
    "('m', 'production', 'trained', '[]', 2, 0.1), ('m', 'staging', 'staged', '[]', NULL, NULL)",
]
EVALUATION = (
    "INSERT INTO evaluations (id, version_id, dataset, job, metrics, warnings, created_at) "
    "VALUES (:id, :version, 'ds', :id, :metrics, '[\"Few rows.\"]', 0)"
)
SCORE_JOB = (
    "INSERT INTO jobs (id, kind, model, request, state, progress, attempt, lost_attempts, "
    "cancel_requested, request_digest, created_at) "
    "VALUES (:id, 'score', 'm', :request, :state, 0, 0, 0, false, '', 0)"
)


@pytest.fixture
def migrated(database_url):
    """Insert rows at the schema of 0.2.0, migrate, and return the table's records in order."""

    def run(statement, rows, record):
        with closing(Database(database_url)) as database:
            with database.engine.begin() as connection:
                upgrade(connection, "0008")
                for each in VERSIONS:
                    connection.execute(text(each))
                numbered = [row | {"id": str(at)} for at, row in enumerate(rows)]
                connection.execute(text(statement), numbered)
            migrate(database)
            with database.transaction() as session:
                return session.scalars(select(record).order_by(record.id)).all()

    return run


def test_only_an_unfounded_claim_of_held_out_rows_is_withdrawn(migrated):
    claimed = {"held_out": True, "accuracy": 0.1 + 0.2}
    stored = [
        ("imported", claimed),
        ("trained", claimed),
        ("imported", claimed | {"overlap": {"rows": 0}}),
        ("imported", claimed | {"held_out": False}),
    ]
    rows = [{"version": version, "metrics": json.dumps(report)} for version, report in stored]
    corrected, *others = migrated(EVALUATION, rows, Evaluation)
    assert corrected.metrics == claimed | {"held_out": False, "overlap": None}
    assert corrected.warnings == ["Few rows.", UNKNOWN_OVERLAP]
    assert [each.metrics for each in others] == [report for _, report in stored[1:]]
    assert [each.warnings for each in others] == [["Few rows."]] * 3


def test_an_unfinished_score_job_is_a_what_if_unless_production_serves_its_version(migrated):
    request = {"dataset": "ds", "format": "csv", "missing": None}
    stored = [(1, "queued"), (2, "queued"), (3, "succeeded"), (3, "queued"), (3, "running")]
    rows = [{"request": json.dumps(request | {"version": n}), "state": s} for n, s in stored]
    origins = [read_request(ScoreJob, job).origin for job in migrated(SCORE_JOB, rows, Job)]
    assert origins == [Origin.SCORE] * 3 + [Origin.WHAT_IF] * 2
