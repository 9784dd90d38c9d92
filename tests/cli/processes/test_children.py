import sys

import psutil

from graftwood.cli.processes.children import Child
from tests.support.machine import wait_for_exit, wait_until

# Leaves behind a grandchild that ignores SIGTERM, and writes its id to a file.
PARENT = """
import pathlib, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
grandchild = subprocess.Popen(["sleep", "60"])
signal.signal(signal.SIGTERM, signal.SIG_DFL)
pathlib.Path(sys.argv[1]).write_text(str(grandchild.pid))
time.sleep(float(sys.argv[2]))
sys.exit(3)
"""


def start(tmp_path, seconds):
    note = tmp_path / "pid"
    note.touch()
    child = Child([sys.executable, "-c", PARENT, str(note), str(seconds)])
    return child, psutil.Process(int(wait_until(note.read_text, "the grandchild")))


def test_releasing_a_child_ends_all_that_it_started(tmp_path):
    child, grandchild = start(tmp_path, 60)
    assert child.exit_code() is None
    child.ask_to_stop()
    wait_for_exit([grandchild])
    child.stop()


def test_a_child_that_crashes_gives_its_exit_code_and_its_orphans_are_ended(tmp_path):
    child, grandchild = start(tmp_path, 0)
    assert wait_until(child.exit_code, "the crash") == 3
    child.stop()
    wait_for_exit([grandchild])
