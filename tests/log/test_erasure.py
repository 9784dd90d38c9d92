"""Erasing an id from the copies that were made or taken in for a log."""

import csv
import gzip
import io
import json
import threading
import time
from contextlib import closing
from zipfile import ZipFile

import polars as pl
import pytest
from sqlalchemy import select, update

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.stored import load_dataset
from graftwood.datasets.upload import reread_dataset, upload_dataset
from graftwood.errors import ConflictError, UnavailableError
from graftwood.ingest.options import ReadOptions
from graftwood.jobs import ledger
from graftwood.jobs.kinds import log_dataset, score
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.log import erasure
from graftwood.log.erasure import erase
from graftwood.log.live.outcomes import outcomes_in_dataset, record_outcomes
from graftwood.log.store import logs, shipping
from graftwood.log.store.entries import find_entries
from graftwood.log.store.expiry import expire
from graftwood.output.files import write_xlsx
from graftwood.registry import versions
from graftwood.registry.records import Evaluation, Job, LogErasure, OutcomeDataset, Record, Traffic
from graftwood.registry.sql.migration import migrate, upgrade
from graftwood.serving.traffic import Recorder, TrafficCounter
from graftwood.settings import Settings
from graftwood.versions import inspecting
from tests.jobs.helpers import look, upload
from tests.log.logged import Logged, as_csv

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
ANN, RARE, NOTE = "C-004217", "lighthouse keeper", 'owes "a lot"\nto Zoë'
PEOPLE = [
    {"customer": f"C-{n}", "job": job, "debt": n % 9, "^note$": f"a\n{n}", "repaid": repaid}
    for n, (job, repaid) in enumerate([("cook", "yes"), ("poet", "no")] * 20)
]
HERS = {"customer": ANN, "job": RARE, "debt": 3, "^note$": NOTE, "repaid": "no"}
EVERYONE = [*PEOPLE[:7], HERS, *PEOPLE[7:]]


def csv_of(rows, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(HERS), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def store(backend, name, content, **options):
    (path := backend.settings.home / "upload").write_bytes(content)
    return upload_dataset(backend, path, name, options=ReadOptions(**options))


def unpacked(content):
    if content.startswith(b"PAR1"):
        frame = pl.read_parquet(content)
        return content + f"{frame.schema} {frame.rows()}".encode()
    if content.startswith(b"PK"):
        with ZipFile(io.BytesIO(content)) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def traces(backend, *texts):
    """The files and the tables that hold any of these texts."""
    places = {}
    for file in backend.storage.files():
        folder, digest = backend.storage.locate(file.name)
        with folder.open(digest) as opened:
            places[file.name] = unpacked(opened.read())
    with backend.database.transaction() as session:
        for table in Record.metadata.sorted_tables:
            places[table.name] = repr(session.execute(table.select()).all()).encode()
    sought = [text.encode(form) for text in texts for form in ("utf-8", "utf-16-le")]
    return [name for name, content in places.items() if any(each in content for each in sought)]


def scores(backend, job):
    job = look(backend, job)
    with backend.storage.scores_of(job.request["dataset"]).open(job.result["sha256"]) as file:
        return file.read()


def cells(backend, dataset):
    grid, _ = stored.original_grid(backend, stored.find(backend, dataset.id))
    return pl.DataFrame(grid.columns)


def send_outcomes(backend, dataset):
    sent = outcomes_in_dataset(backend, "loans", dataset.id, None, None)
    return record_outcomes(backend, "loans", sent)


def kinds(receipt):
    return sorted(copy["kind"] for copy in receipt["copies"])


@pytest.fixture
def loans(backend, do):
    loans = Logged(backend)
    loans.train(as_csv(PEOPLE, "job", "debt", "repaid"), promote="production")
    do(logs.turn_on, "loans", "customer", 90)
    return loans


def test_one_request_reaches_every_copy_and_leaves_the_others_as_they_were(backend, loans, do):
    scored = store(backend, "scored.csv", csv_of(EVERYONE).encode())
    forms = ("csv", "xlsx", "parquet")
    jobs = [loans.attempt("score", dataset=scored.id, format=form) for form in forms]
    outcomes = upload(backend, as_csv(EVERYONE, "customer", "repaid"))
    twin = upload(backend, as_csv(EVERYONE, "customer", "repaid"))
    send_outcomes(backend, outcomes)
    made = stored.find(backend, loans.run("log_dataset")["dataset"])
    again = reread_dataset(backend, made, {"types": {"customer": "categorical"}}, None)
    nameless = reread_dataset(backend, outcomes, {"header": "none"}, None)
    stored.delete_dataset(backend, made.id, force=True)
    every = [scored, outcomes, twin, again, nameless]
    before = [cells(backend, each) for each in every]
    assert erase(backend, "loans", ANN.lower()) == {"erased": 0, "copies": []}
    assert len(traces(backend, ANN)) > 10

    receipt = erase(backend, "loans", ANN)
    assert receipt["erased"] == 3
    assert kinds(receipt) == [*["dataset"] * 5, *["score_file"] * 3, "traffic"]
    assert traces(backend, ANN, RARE, "Zoë") == []
    for dataset, old in zip(every, before, strict=True):
        assert cells(backend, dataset).rows() == [row for row in old.rows() if row[0] != ANN]
        now = stored.find(backend, dataset.id)
        assert load_dataset(backend, now).rows == now.rows == dataset.rows - 1
    for job in jobs:  # as if she had never been in the file
        fresh = loans.attempt("score", dataset=scored.id, format=job.request["format"])
        old, new = scores(backend, job), scores(backend, fresh)
        if job.request["format"] == "xlsx":
            old, new = (ZipFile(io.BytesIO(x)).read("xl/worksheets/sheet1.xml") for x in (old, new))
        assert (old, look(backend, job).result["rows"]) == (new, 40)
    assert do(find_entries, "loans", ANN).items == []
    assert erase(backend, "loans", ANN) == {"erased": 0, "copies": []}


def workbook(rows, folder):
    write_xlsx(list(HERS), pl.DataFrame(rows), folder / "book")
    return (folder / "book").read_bytes()


def parquet(rows, folder):
    pl.DataFrame(rows).cast({"job": pl.Categorical}).write_parquet(folder / "table")
    return (folder / "table").read_bytes()


def arff(rows, _):
    head = f"@relation r\n@attribute customer {{{','.join(row['customer'] for row in rows)}}}\n"
    head += "@attribute debt numeric\n@attribute repaid {yes,no}\n@data\n"
    return (head + "".join("{customer},{debt},{repaid}\n".format(**row) for row in rows)).encode()


FILES = {
    "a.csv": lambda rows, _: csv_of(rows).encode("utf-8-sig"),
    "titled.csv": lambda rows, _: f"Loans of May\r\n\r\n{csv_of(rows, delimiter=';')}".encode(),
    "western.csv": lambda rows, _: csv_of(rows).encode("cp1252"),
    "wide.txt": lambda rows, _: csv_of(rows, delimiter="\t").encode("utf-16"),
    "a.csv.gz": lambda rows, _: gzip.compress(csv_of(rows).encode()),
    "a.json": lambda rows, _: json.dumps(rows).encode(),
    "a.jsonl": lambda rows, _: "\n".join(map(json.dumps, rows)).encode(),
    "a.xlsx": workbook,
    "a.parquet": parquet,
    "a.arff": arff,
}


@on_sqlite
def test_an_upload_of_any_format_can_be_read_again_and_erased_from_again(backend, loans, tmp_path):
    every = [store(backend, name, write(EVERYONE, tmp_path)) for name, write in FILES.items()]
    for dataset in every:
        send_outcomes(backend, dataset)
    before = [load_dataset(backend, each).frame for each in every]
    gone = [ANN, "C-39", "C-0"]
    for each in gone:
        assert kinds(erase(backend, "loans", each)) == ["dataset"] * len(FILES) + ["outcome"]
    assert traces(backend, *gone, RARE) == []
    for dataset, old in zip(every, before, strict=True):
        now = stored.find(backend, dataset.id)
        left = [row for row in old.rows() if row[0] not in gone]
        for each in (now, reread_dataset(backend, now, {}, None)):
            assert load_dataset(backend, each).frame.rows() == left, dataset.name
    with backend.storage.open(stored.find(backend, every[1].id).original_digest) as file:
        rest = [row for row in EVERYONE if row["customer"] not in gone]
        assert file.read() == FILES["titled.csv"](rest, None)


@on_sqlite
def test_a_number_is_matched_as_an_id_and_only_in_the_id_column(backend, loans):
    ids = ["7", "007", "7.0", "70", "1.1", "1.10", " 7 "]
    rows = [{"customer": each, "debt": 7, "repaid": "no"} for each in ids]
    dataset = upload(backend, as_csv(rows, "customer", "debt", "repaid"))
    unrelated = upload(backend, as_csv(rows, "customer", "repaid"))
    send_outcomes(backend, dataset)
    erase(backend, "loans", "7")
    erase(backend, "loans", "1.1")
    assert cells(backend, dataset)["customer"].to_list() == ["007", "70", "1.10"]
    assert stored.find(backend, unrelated.id).rows == len(ids)


@on_sqlite
def test_a_dataset_of_the_one_person_is_deleted(backend, loans):
    dataset = store(backend, "her.csv", csv_of([HERS]).encode())
    loans.run("score", dataset=dataset.id)
    assert kinds(erase(backend, "loans", ANN)) == ["dataset", "score_file", "traffic"]
    assert traces(backend, ANN, RARE) == []


@on_sqlite
def test_a_version_grown_on_her_row_serves_and_says_what_it_lacks(backend, loans, do):
    loans.answer(1, EVERYONE)
    loans.outcomes({row["customer"]: row["repaid"] for row in EVERYONE})
    made = loans.run("log_dataset")["dataset"]
    holdout = {"fraction": 0.3}
    loans.run("train", dataset=made, holdout=holdout)
    inspecting.pruning_path(backend, "loans", 2)
    erase(backend, "loans", ANN)

    assert loans.answer(2, PEOPLE[:2]) == ["yes", "no"]
    with pytest.raises(ConflictError, match="an erasure has since taken 1 row"):
        inspecting.pruning_path(backend, "loans", 2)
    with pytest.raises(ConflictError, match="an erasure has since taken 1 row"):
        loans.run("prune", version=2, pruning={"method": "none"})
    inspecting.pruning_path(backend, "loans", loans.run("train", dataset=made)["version"])
    # Drawn again from fewer rows, its holdout would hold some that it learned from.
    loans.run("evaluate", version=2, dataset=made, holdout=holdout)
    assert do(lambda session: session.scalar(select(Evaluation.metrics)))["held_out"] is False


@pytest.mark.parametrize("step", ["_rewrite", "_adopt", "_remove_erased_files"])
@on_sqlite
def test_an_interrupted_erasure_is_finished_by_asking_again(backend, loans, monkeypatch, step):
    dataset = store(backend, "a.csv", csv_of(EVERYONE).encode())
    loans.run("score", dataset=dataset.id)

    def fail(*_):
        raise UnavailableError("storage_unavailable", "Down.")

    with monkeypatch.context() as patch:
        patch.setattr(erasure, step, fail)
        with pytest.raises(UnavailableError):
            erase(backend, "loans", ANN)
    assert len(cells(backend, dataset)) == stored.find(backend, dataset.id).rows
    erase(backend, "loans", ANN)
    assert traces(backend, ANN, RARE) == []


def test_two_erasures_at_once_both_hold_and_keep_no_lock_on_files(backend, loans, monkeypatch):
    dataset = store(backend, "a.csv", csv_of(EVERYONE).encode())
    loans.run("score", dataset=dataset.id)
    rewrite = erasure._rewrite

    def overtaken(*arguments):
        monkeypatch.setattr(erasure, "_rewrite", rewrite)
        written = rewrite(*arguments)
        erase(backend, "loans", "C-39")
        return written

    monkeypatch.setattr(erasure, "_rewrite", overtaken)
    erase(backend, "loans", ANN)
    assert (traces(backend, ANN, "C-39"), len(cells(backend, dataset))) == ([], 39)


@pytest.mark.parametrize(
    ("kind", "module", "step"),
    [("score", score, "_score"), ("log_dataset", log_dataset, "dump")],
)
def test_a_job_that_had_read_her_row_starts_again(backend, loans, monkeypatch, kind, module, step):
    dataset = store(backend, "a.csv", csv_of(EVERYONE).encode())
    loans.answer(1, EVERYONE)
    send_outcomes(backend, dataset)
    job = submit(backend, kind, "loans", {"dataset": dataset.id} if kind == "score" else {})
    real = getattr(module, step)

    def meanwhile(*arguments):
        monkeypatch.setattr(module, step, real)
        erase(backend, "loans", ANN)
        time.sleep(0.6)  # for the attempt to learn that it is over
        return real(*arguments)

    monkeypatch.setattr(module, step, meanwhile)
    run_job(backend, job.id)
    run_job(backend, job.id)
    assert look(backend, job).result["rows"] == 40
    assert traces(backend, ANN, RARE) == []


def test_her_rare_value_leaves_the_traffic_and_a_shared_one_stays(backend, loans, do):
    rows = [HERS, HERS | {"job": "nurse"}, PEOPLE[0] | {"job": "nurse"}]
    loans.run("score", dataset=store(backend, "a.csv", csv_of(rows).encode()).id)
    with closing(Recorder(backend.database)) as other_process:
        version = do(versions.get_version, "loans", 1)
        counter = TrafficCounter("loans", version.id, loans.tree(1), other_process.active)
        fallback = {"node": 0, "reason": "unseen_value", "value": RARE}
        counter.count_unusual({"missing": [], "fallback": fallback}, None)
        counter.count_request([0])
        erase(backend, "loans", ANN)
    counts = do(lambda session: session.scalars(select(Traffic.counts)).all())
    assert [key.split()[-1] for each in counts for key in each["values"]] == ["nurse"]
    assert sum(each["totals"]["rows"] for each in counts) == 4


def test_the_hash_is_kept_only_until_spools_and_score_jobs_are_past_it(backend, loans, do):
    def is_kept():
        expire(backend.database, threading.Event())
        return do(lambda session: session.scalar(select(LogErasure.digest))) is not None

    now = time.time()
    erase(backend, "loans", ANN)
    assert is_kept()
    do(lambda session: session.execute(update(LogErasure).values(time=now - 60)))
    do(shipping.report, "behind", now - 100, 50)
    do(shipping.report, "closed", now - 100, 0, is_open=False)
    assert is_kept()
    job = submit(backend, "score", "loans", {"dataset": upload(backend, csv_of(PEOPLE)).id})
    do(ledger.claim, job.id, 60)
    started = do(shipping.report, "behind", 0, 50).complete_at
    do(lambda session: session.execute(update(Job).values(started_at=started)))
    do(shipping.advance, "behind", 0, 50, now)
    assert is_kept()
    do(ledger.release, ledger.Claim(job.id, 1))
    assert not is_kept()


@on_sqlite
def test_outcome_files_of_0_2_0_are_known_by_their_columns(backend, loans, do, tmp_path):
    outcomes = upload(backend, as_csv(EVERYONE, "Customer", "repaid"))
    upload(backend, as_csv(EVERYONE, "customer", "debt"))
    loans.train(as_csv(EVERYONE, "customer", "job", "repaid"))
    with closing(Backend(Settings(home=tmp_path / "old"))) as old:
        with old.database.engine.begin() as connection, backend.database.snapshot() as source:
            upgrade(connection, "0008")
            for name in ("models", "versions", "jobs", "datasets", "logs", "events"):
                held = connection.exec_driver_sql(f"SELECT * FROM {name}").keys()
                rows = source.exec_driver_sql(
                    f"SELECT {','.join(map('[{}]'.format, held))} FROM {name}"
                )
                marks = ",".join("?" * len(held))
                connection.exec_driver_sql(
                    f"INSERT INTO {name} VALUES ({marks})", list(map(tuple, rows))
                )
        migrate(old.database)
        with old.database.transaction() as session:
            assert session.scalars(select(OutcomeDataset.dataset)).all() == [outcomes.id]
