"""The Python export on the oldest Python that it promises, and with Python's own types."""

import json
import subprocess
from datetime import time, timedelta

import pytest

from graftwood.trees.exports.formats import export
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.reading.times import parse_duration
from tests.support.machine import REPO, program
from tests.trees.exports.consumers import run_python
from tests.trees.exports.subjects import subject

DAYS = ["2024-03-31", "20240331", "2024-W13-7", "2024W137", "1969-12-31"]
CLOCKS = ["T09", " 09:30", "T0930", "T093015", "T09:30:15.5", "T09:30:15,25", "T23:59:59.123456789"]
ZONES = ["", "Z", "+05:30", "-0800", "+01"]


@pytest.fixture
def on_python39(tmp_path):
    # By its path, since a python3.9 on the PATH may be a version manager's stub.
    python = program(str(REPO / ".venv/oldest-python/bin/python"))

    def call(tree, function, arguments):
        (tmp_path / "tree.py").write_bytes(export(tree, "python"))
        code = f"import json, tree; print(json.dumps([*map({function}, json.loads(input()))]))"
        command, given = [python, "-E", "-S", "-B", "-c", code], json.dumps(arguments)
        return json.loads(subprocess.check_output(command, cwd=tmp_path, input=given, text=True))

    return call


@pytest.mark.parametrize("name", ["dates", "times", "tokens", "odd-names", "costs"])
def test_python39_gives_the_services_class(on_python39, name):
    asked = subject(name)
    assert on_python39(asked.tree, "tree.predict", asked.rows) == asked.classes()


def test_python39_reads_each_form_of_iso_8601(on_python39):
    texts = [day + clock + zone for day in DAYS for clock in CLOCKS for zone in ZONES]
    texts += [*DAYS, "2024-W13", "2024-03-31 09:30:00 +0100"]
    read = on_python39(subject("dates").tree, "tree.RULES['day']", texts)
    assert read == list(map(parse_date, texts))


def test_times_and_timedeltas_are_cells():
    asked = subject("times")
    rows = [
        {
            "start": time.fromisoformat(row["start"]),
            "length": timedelta(milliseconds=parse_duration(row["length"])),
        }
        for row in asked.rows[:300]
    ]
    assert run_python(asked.tree, rows) == asked.classes()[:300]
