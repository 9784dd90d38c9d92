"""Missing values and scored files, as the drift alert sees them."""

import random
import time
from pathlib import Path

import pytest

from graftwood.datasets.stored import delete_dataset
from graftwood.errors import InputError
from graftwood.jobs.kinds import score
from graftwood.jobs.runner import run_job
from graftwood.log.store import logs
from graftwood.registry import aliases, versions
from graftwood.registry.traffic import add_counts
from graftwood.serving.answerer import Answerer
from graftwood.serving.traffic import TrafficCounter, traffic_report
from graftwood.webhooks.alerts import Checker, list_alerts
from tests.jobs.helpers import upload
from tests.log.logged import Logged, as_csv

LOST_FEATURE = (Path(__file__).parents[1] / "faults/lost-feature.csv").read_text()
COLUMNS = ("score", "debt", "result")
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def applicants(count, seed, without_debt=0.4):
    """Debt matters only to the third with low scores, and is often missing."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        points, debt = draw.randrange(300, 900), draw.randrange(100)
        result = "no" if points < 500 and debt > 30 else "yes"
        debt = None if draw.random() < without_debt else debt
        rows.append({"score": points, "debt": debt, "result": result})
    return rows


class Watched(Logged):
    def __init__(self, backend, do):
        super().__init__(backend)
        self.do = do

    def version(self, number=1):
        return self.do(versions.get_version, self.model, number)

    def ask(self, rows, number=1, hours_ago=0, at_once=5000):
        tree, version_id = self.tree(number), self.version(number).id
        counter = TrafficCounter(self.model, version_id, tree, set())
        answerer = Answerer(tree, counter)
        for start in range(0, len(rows), at_once):
            answerer.answer(rows[start : start + at_once])
        self.do(add_counts, version_id, int(time.time() // 3600) - hours_ago, counter.take())

    def score(self, rows, **options):
        dataset = upload(self.backend, as_csv(rows, *COLUMNS))
        return self.attempt("score", dataset=dataset.id, **options)

    def traffic(self, number=1):
        return self.do(traffic_report, self.version(number).id, self.tree(number), 24)

    def drift(self):
        Checker(self.backend.database).check()
        return next((each.detail for each in self.do(list_alerts) if each.kind == "drift"), None)


@pytest.fixture
def loans(backend, do):
    return Watched(backend, do)


@on_sqlite
@pytest.mark.parametrize("growth", [{}, {"algorithm": "compact", "min_rows": 2}])
def test_a_lost_feature_is_named(loans, growth):
    loans.train(LOST_FEATURE, growth=growth)
    loans.ask([{"score": None, "region": "a"}] * 1200)
    assert (
        loans.drift() == "'score' is missing in 100% of 1,200 recent rows, against 0% in training."
    )


@on_sqlite
@pytest.mark.parametrize("algorithm", ["c45", "compact"])
@pytest.mark.parametrize("at_once", [1, 5000])
def test_usual_gaps_are_no_drift_but_more_of_them_are(loans, algorithm, at_once):
    loans.train(as_csv(applicants(1000, 0), *COLUMNS), growth={"algorithm": algorithm})
    for seed, rows in enumerate((100, 400, 1500), 1):
        loans.ask(applicants(rows, seed), hours_ago=30, at_once=at_once)
        assert loans.drift() is None
    # Fewer rows reach a test of it than lacked it in training.
    loans.ask(applicants(1000, 9, without_debt=1), at_once=at_once)
    assert loans.drift().startswith("'debt' is missing in 100% of 1,000 recent rows, against")


@on_sqlite
def test_without_its_dataset_a_version_is_held_to_its_earlier_traffic(loans, backend):
    loans.train(as_csv(applicants(1000, 0), *COLUMNS))
    delete_dataset(backend, loans.version().dataset, force=True)
    loans.ask([row | {"score": None} for row in applicants(100, 1)], hours_ago=60)
    assert loans.drift() == "'score' is missing in 100% of 100 recent rows."
    loans.ask(applicants(2000, 2), hours_ago=30)
    assert loans.drift() is None
    loans.ask(applicants(1000, 3, without_debt=0.8))
    assert loans.drift().endswith("in its earlier traffic.")


@pytest.mark.parametrize("is_logged", [False, True])
def test_a_scored_file_counts_once_as_a_request_would(loans, backend, do, is_logged):
    for _ in range(2):
        loans.train(as_csv(applicants(300, 0), *COLUMNS))
    if is_logged:
        do(logs.turn_on, "loans", "customer", 90)
    rows = applicants(400, 1, without_debt=0.95)
    assert loans.score(rows, version=2).state == "succeeded"
    assert (loans.traffic(2)["rows"], loans.drift()) == (0, None)

    job = loans.score(rows, version=1)
    run_job(backend, job.id)  # as when the broker delivers it twice
    assert loans.drift().startswith("'debt' is missing")
    loans.ask(rows, number=2)
    assert loans.traffic(1) == loans.traffic(2)


@on_sqlite
def test_a_canary_counts_its_share_and_a_failed_job_nothing(loans, do, monkeypatch):
    for _ in range(2):
        loans.train(as_csv(applicants(300, 0), *COLUMNS))
    do(aliases.set_canary, "loans", "production", aliases.Canary(2, 0.5))
    loans.score(applicants(200, 1))

    def refuse(*_):
        raise InputError("no_room", "The file could not be stored.")

    monkeypatch.setattr(score, "store_file", refuse)
    assert loans.score(applicants(200, 2)).state == "failed"
    counted = [loans.traffic(number)["rows"] for number in (1, 2)]
    assert sum(counted) == 200
    assert min(counted) > 50
