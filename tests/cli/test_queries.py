"""Tables from standard input and from the user's database, and answers written back to it."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from graftwood.cli import main
from graftwood.cli.flags import Query
from graftwood.cli.work import queries
from graftwood.cli.work.demo_table import demo_csv
from graftwood.errors import UnavailableError
from tests.support.machine import REPO, wait_until

ROWS = 120
ALL = "SELECT * FROM loans"
LOANS = sa.Table(
    "loans",
    sa.MetaData(),
    sa.Column("id", sa.BigInteger),
    sa.Column("zip", sa.Text),
    sa.Column("country", sa.Text),
    sa.Column("owner", sa.Boolean),
    sa.Column("opened", sa.Date),
    sa.Column("amount", sa.Numeric(10, 2)),
    sa.Column("status", sa.Text),
)


def loan(n):
    """The first batch has no `owner` or `opened`, and only whole amounts."""
    is_early = n < 50
    return {
        "id": 2**60 + n,
        "zip": ("10115", "20095", "80331")[n % 3],
        "country": ("NA", "=DE", None)[n % 3],
        "owner": None if is_early else n % 2 == 0,
        "opened": None if is_early else date(2024, 1, 1) + timedelta(n % 7),
        "amount": n % 10 * 100 + Decimal("0" if is_early else "0.25"),
        "status": "bad" if n % 10 > 6 else "good",
    }


def run(line, *more, code=0, **options):
    result = CliRunner().invoke(
        main, [*shlex.split(line), *more], catch_exceptions=False, **options
    )
    assert result.exit_code == code, result.output
    return result


class Bank:
    def __init__(self, url):
        self.url, self.engine = url, sa.create_engine(url, poolclass=sa.NullPool)

    def run(self, line, query=ALL, **options):
        return run(line, "--from", self.url, "--query", query, **options)

    def sql(self, text):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(text))
            return result.all() if result.returns_rows else None

    def tables(self):
        return set(sa.inspect(self.engine).get_table_names())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(queries, "ROWS_AT_ONCE", 50)


@pytest.fixture
def bank(database_url):
    bank = Bank(database_url)
    with bank.engine.begin() as connection:
        LOANS.create(connection)
        connection.execute(LOANS.insert(), [loan(n) for n in range(ROWS)])
    bank.run("train --folds 0 -o tree.json")
    return bank


def test_standard_input_is_read_as_its_file_is():
    Path("loans.csv").write_bytes(rows := demo_csv())
    for line in (
        "train {} --folds 0 -o tree.json",
        "predict tree.json {}",
        "edit tree.json {}",
        "train loans.csv --test {}",
    ):
        piped = run(line.format("-"), input=rows).stdout
        assert piped.replace("standard-input", "loans.csv") == run(line.format("loans.csv")).stdout
    assert "empty" in run("train -", input=b"", code=1).stderr
    small = {"GRAFTWOOD_MAX_UPLOAD_BYTES": "100"}
    assert "Standard input is past" in run("train -", input=rows, env=small, code=1).stderr


def test_types_come_from_the_database(bank):
    result = bank.run(
        "train --json --folds 0", f"{ALL} WHERE status LIKE '%' AND ':a' > ''; -- all"
    )
    features = {each["name"]: each for each in json.loads(result.stdout)["tree"]["features"]}
    assert {name: each["type"] for name, each in features.items()} == {
        **dict.fromkeys(("zip", "country", "owner"), "categorical"),
        "opened": "date",
        "amount": "numeric",
    }
    for column, values in (("owner", {"false", "true"}), ("country", {"NA", "=DE"})):
        version = json.loads(bank.run(f"train --json --folds 0 --target {column}").stdout)
        assert set(version["tree"]["classes"]) == values
    assert "not read as numbers: 'zip'" in result.stderr
    told = bank.run("""train --json --folds 0 --read 'types={"zip": "numeric"}'""")
    assert json.loads(told.stdout)["tree"]["features"][0]["type"] == "numeric"


def test_text_stays_text_when_it_is_computed_or_mostly_blank(bank):
    code = "CASE zip WHEN '10115' THEN '' WHEN '20095' THEN '' ELSE '0' || zip END"
    query = f"SELECT {code} AS place, amount, status FROM loans"
    version = json.loads(bank.run("train --json --folds 0", query).stdout)
    assert [each["type"] for each in version["tree"]["features"]] == ["categorical", "numeric"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_cells_that_python_or_excel_cannot_hold_pass_through(bank):
    cells = {
        "until": "'infinity'::date",
        "far": "'9999-12-31 23:00-05'::timestamptz",
        "ratio": "'infinity'::float8",
        "exact": "12345678901234567890.123456789",
        "tags": "ARRAY['a']",
        "wait": "interval '1 day'",
        "nothing": "NULL::int",
    }
    query = f"SELECT amount, {', '.join(f'{v} AS {k}' for k, v in cells.items())} FROM loans"
    bank.run("predict tree.json --into scores", query)
    same = " AND ".join(f"{k} IS NOT DISTINCT FROM {v}" for k, v in cells.items())
    assert bank.sql(f"SELECT count(*) FROM scores WHERE {same}") == [(ROWS,)]
    bank.run("predict tree.json -o s.xlsx", query)
    saved = pl.read_excel("s.xlsx").select("until", "ratio", "tags", "wait")
    assert saved.row(-1) == ("infinity", "inf", '["a"]', 86_400)
    for line in ("train", "predict tree.json --into other"):
        assert "selects no columns" in bank.run(line, "SELECT FROM loans", code=1).stderr


def test_every_output_has_every_batch(bank):
    wanted = [loan(n) for n in range(ROWS)]
    classes = [each["status"] for each in wanted]
    printed = list(csv.DictReader(io.StringIO(bank.run("predict tree.json").stdout)))
    assert [row["class"] for row in printed] == classes
    assert (printed[1]["id"], printed[1]["country"]) == (str(2**60 + 1), "'=DE")
    assert [e["class"] for e in json.loads(bank.run("predict tree.json --json").stdout)] == classes
    for name, read in (("s.parquet", pl.read_parquet), ("s.xlsx", pl.read_excel)):
        bank.run(f"predict tree.json -o {name}")
        saved = read(name)
        assert saved["class"].to_list() == classes
        assert saved["amount"].to_list() == [float(each["amount"]) for each in wanted]
        assert list(map(str, saved["id"])) == [str(each["id"]) for each in wanted]
    assert bank.run("predict tree.json --json", f"{ALL} WHERE 1 = 0").stdout == "[]\n"


def test_answers_are_written_beside_the_rows_under_any_names(bank):
    table, column = 'Odd "name"; 100% :x', '^a "b" %s :c$'
    query = """SELECT loans.*, zip AS "^a ""b"" %s :c$", 1 AS class FROM loans"""
    done = bank.run(f"predict tree.json --reasons 1 --into {shlex.quote(table)} --json", query)
    assert json.loads(done.stdout) == {"table": table, "rows": ROWS}
    assert bank.tables() == {"loans", table}
    written = sa.Table(table, sa.MetaData(), autoload_with=bank.engine)
    with bank.engine.connect() as connection:
        rows = connection.execute(sa.select(written)).mappings().all()
    assert [{name: row[name] for name in loan(0)} for row in rows] == list(map(loan, range(ROWS)))
    assert all(
        row["predicted_class"] == row["status"] and row[column] == row["zip"] for row in rows
    )
    assert (rows[0]["predicted_probability_good"], rows[0]["predicted_reason_1_feature"]) == (
        pytest.approx(1, abs=0.05),
        "amount",
    )


def test_a_table_that_exists_changes_only_when_asked_and_only_whole(bank):
    def count():
        return bank.sql("SELECT count(*) FROM scores")[0][0]

    into = "predict tree.json --into scores"
    assert bank.run(into).stdout == 'Wrote 120 rows to "scores".\n'
    assert "--append or --replace" in bank.run(into, code=1).stderr
    bank.run(f"{into} --append")
    assert "node" in bank.run(f"{into} --append --node", code=1).stderr

    late = "SELECT CASE WHEN id % 1000 = 86 THEN 'much' ELSE '5' END AS amount FROM loans"
    for line in (f"{into} --replace", "predict tree.json --into other"):
        assert "Row 111, column 'amount'" in bank.run(line, late, code=1).stderr
    assert bank.run("predict tree.json", late, code=1).stdout == ""
    assert (count(), bank.tables()) == (2 * ROWS, {"loans", "scores"})

    bank.sql("CREATE VIEW bad AS SELECT id FROM scores WHERE class = 'bad'")
    bank.run(f"{into} --replace")
    assert (count(), len(bank.sql("SELECT * FROM bad"))) == (ROWS, 36)
    bank.sql("DROP VIEW bad")
    bank.run(f"{into} --replace", "SELECT amount FROM scores WHERE class = 'bad'")
    assert bank.sql("SELECT class, count(*) FROM scores GROUP BY 1") == [("bad", 36)]
    bank.run(f"{into} --replace", f"{ALL} WHERE 1 = 0")
    assert count() == 0


def test_a_row_that_the_table_refuses_undoes_the_whole_write(bank):
    into = "predict tree.json --into scores"
    bank.run(into, f"{ALL} WHERE status = 'bad'")
    bank.sql("CREATE UNIQUE INDEX once ON scores (id)")
    before = bank.sql("SELECT * FROM scores")
    for flag in ("--append", "--replace"):
        refusal = bank.run(f"{into} {flag}", f"{ALL} UNION ALL {ALL}", code=1).stderr
        assert "unique" in refusal.lower()
        assert bank.sql("SELECT * FROM scores") == before


def test_others_may_write_while_the_rows_are_answered(bank):
    bank.sql("CREATE TABLE scores (id BIGINT)")

    def answer(batch):
        bank.sql("INSERT INTO loans (id) VALUES (1)")
        bank.sql("INSERT INTO scores VALUES (1)")
        sizes.append(batch.height)
        return batch.select(twice=pl.col("id") * 2)

    sizes = []
    with queries.open_database(Query(bank.url, "SELECT id FROM loans", "query")) as database:
        database.write_beside("scores", "replace", answer)
    assert sizes == [50, 50, 20]
    assert bank.sql("SELECT count(*) FROM scores WHERE twice = 2 * id") == [(ROWS,)]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_lost_connection_is_worth_trying_again_and_leaves_no_table(bank, caplog):
    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"

    def answer(batch):
        if batch.height < 50:
            bank.sql(f"SELECT pg_terminate_backend(pid, 60000) FROM {others}")
        return batch.select(twice=pl.col("id") * 2)

    query = Query(bank.url, ALL, "query")
    with pytest.raises(UnavailableError), queries.open_database(query) as database:
        database.write_beside("scores", "refuse", answer)
    assert (bank.tables(), caplog.messages) == ({"loans"}, [])


def test_a_wrong_query_or_name_is_refused_and_changes_nothing(bank):
    for line, query, cause in (
        ("train", "SELECT * FROM lons", "lons"),
        ("train", f"{ALL} WHERE 1 = 0", "--query gave no rows"),
        ("train", "SELECT id, * FROM loans", "two columns called 'id'"),
        ("train", "DELETE FROM loans", "syntax error"),
        ("train", f"{ALL}; DROP TABLE loans", "The database says"),
        ("predict tree.json --into scores", "SELECT id FROM loans", "no column 'amount'"),
        ("predict tree.json --into absent.scores", ALL, "no schema 'absent'"),
        ("predict tree.json --into ''", ALL, "a name of 1 to"),
    ):
        assert cause in bank.run(line, query, code=1).stderr
    assert (bank.tables(), len(bank.sql(ALL))) == ({"loans"}, ROWS)


@pytest.mark.parametrize(
    "line",
    [
        "train",
        "train --query x",
        "train - --from x --query x",
        "train - --test -",
        "predict tree.json - --into t",
        "predict tree.json - --replace",
        "predict tree.json --from x --query x --into t --append --replace",
    ],
)
def test_flags_that_do_not_go_together_are_refused(line):
    assert "Usage:" in run(line, code=2).stderr


def test_an_absent_sqlite_file_is_not_made():
    assert "no file" in run("train --from sqlite:///absent.db --query x", code=1).stderr
    assert not Path("absent.db").exists()


def test_a_tree_is_not_saved_over_its_sqlite_file():
    Path("bank.db").touch()
    assert "overwrite" in run("train --from sqlite:///bank.db --query x -o bank.db", code=2).stderr


def test_a_password_comes_from_the_environment_and_is_never_shown(postgres_server):
    with postgres_server.connect() as admin:
        admin.execute("CREATE ROLE analyst LOGIN PASSWORD 's3cret@/'")
        rules = Path(admin.execute("SHOW hba_file").fetchone()[0])
        rules.write_text(f"host all analyst 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        admin.execute("SELECT pg_reload_conf()")
    place = f"127.0.0.1:{postgres_server.port}/postgres"
    query = "--folds 0 --query 'SELECT n % 5 AS x, n % 5 > 2 AS y FROM generate_series(1, 50) n'"

    def train(url, **options):
        output = run(f"train {url} {query}", **options).output
        assert "s3cret" not in output
        return output

    train(f"--from postgres://analyst@{place}", env={queries.PASSWORD: "s3cret@/"})
    train(f"--from postgresql://analyst:s3cret%40%2F@{place}")
    assert "authentication failed" in train(f"--from postgresql://analyst:s3cret@{place}", code=1)
    assert "%40" in train(f"--from postgresql://analyst:a@s3cret@{place}", code=1)
    assert "must be a URL" in train(f"--from analyst:s3cret@{place}", code=1)
    assert "extra argument" in train(f"- postgresql://analyst:s3cret@{place}", code=2)
    assert "extra argument" in train(f"- postgresql://{place}?password=s3cret", code=2)
    assert "give --from" in train(f"postgresql://analyst:s3cret@{place}", code=2)


def test_every_command_takes_a_query_to_a_server_which_learns_no_address(bank, embedded):
    model = f"queried-{bank.engine.name}"
    env = {"GRAFTWOOD_URL": embedded.url, "GRAFTWOOD_KEY": embedded.key}
    url, test = f"--url {embedded.url}", f"--test-query '{ALL} WHERE NOT owner'"
    learned = f"{ALL} WHERE owner IS NOT FALSE"

    def ask(line, query=ALL):
        return json.loads(bank.run(f"{line} --json", query, env=env).stdout)

    version = ask(f"train {url} --model {model} {test}", learned)
    assert version["tree"] == ask("train --folds 0 -o tree.json", learned)["tree"]
    run(f"log on {model} --id-column id", env=env)
    ask(f"predict {model} {url} --node --segment --reasons 2 --into there")
    ask("predict tree.json --node --segment --reasons 2 --into here")
    assert bank.sql("SELECT * FROM there") == bank.sql("SELECT * FROM here")
    outcomes = f"log outcomes {model}", "SELECT id, status FROM loans"
    wait_until(lambda: ask(*outcomes)["matched"] == ROWS, "every id to be logged")
    assert ask(f"validate {model}")["rows"] == ROWS
    assert ask(f"edit {model} {url}")["version"] == 2
    assert ask(f"retrain {model} {test}", learned)["promoted"]
    assert (
        run(f"predict {model} - {url}", input="amount\n900\n", env=env).stdout.count(",bad,") == 1
    )

    dataset = embedded.client.call("GET", f"/datasets/{version['dataset']}")
    assert dataset["origin"]["file_name"] == "query.parquet"
    stored = [embedded.client.call("GET", p) for p in ("/history", "/jobs", f"/models/{model}")]
    for secret in (bank.url.partition("://")[2], ALL):
        assert secret not in json.dumps([dataset, stored])


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_the_manuals_commands_and_cron_line_run(bank, embedded):
    bank.sql(f"CREATE VIEW old_loans AS {ALL} WHERE owner IS NOT FALSE")
    bank.sql(f"CREATE VIEW recent_loans AS {ALL} WHERE NOT owner")
    bank.sql("CREATE VIEW applications AS SELECT id, amount FROM loans")
    manual = (REPO / "docs/command-line.md").read_text().replace(" loans ", " nightly ")
    blocks = dict(re.findall(r"^```(bash|crontab)\n(.*?)^```", manual, re.MULTILINE | re.DOTALL))
    line = blocks["crontab"].split(maxsplit=5)[5]
    assert not re.search(r"(?<!\\)%", line)  # cron would end the command there
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = f"DB={bank.url} GRAFTWOOD_URL={embedded.url} GRAFTWOOD_KEY={embedded.key}"
    Path("loans.env").write_text(f"export {settings} PATH={shlex.quote(path)}")

    def shell(script):
        return subprocess.check_output(["sh", "-c", script], env={}, text=True)

    shell(f"set -e; . ./loans.env; {blocks['bash']}")
    bank.sql("DELETE FROM loans WHERE amount = 0")
    for day, version in (("02", 1), ("01", 2)):
        printed = shell(f"date() {{ echo {day}; }}; " + line.replace("\\%", "%"))
        assert printed.endswith('Wrote 115 rows to "scores".\n')
        assert embedded.client.call("GET", "/models/nightly")["aliases"]["production"] == version
