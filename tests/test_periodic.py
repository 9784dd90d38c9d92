import threading
from functools import partial

from graftwood import periodic
from graftwood.errors import UnavailableError
from graftwood.periodic import Periodic
from tests.support.machine import wait_until

HOUR = 3600


def run(outcomes, **options):
    """Run a round for each outcome, and raise those that are errors."""
    left = list(outcomes)

    def work():
        if left and (error := left.pop(0)):
            raise error

    loop = Periodic("chore", work, 0.001, "It failed.", **options)
    loop.start()
    wait_until(lambda: not left, "every round")
    loop.stop()


def test_a_pause_ends_when_woken_or_stopped():
    events = []
    loop = Periodic("chore", partial(events.append, "round"), HOUR, "", at_end=events.clear)
    loop.start()
    loop.wake()
    wait_until(lambda: events == ["round"], "a round")
    loop.stop()
    assert events == []


def test_a_wake_during_a_round_is_not_lost_and_work_may_set_the_pause():
    steps = [lambda: loop.wake(), lambda: 0, lambda: None]
    loop = Periodic("chore", lambda: steps.pop(0)(), HOUR, "", at_once=True)
    loop.start()
    wait_until(lambda: not steps, "three rounds")
    loop.stop()


def test_a_stop_waits_only_so_long_for_a_round_that_hangs():
    began, released, ended = threading.Event(), threading.Event(), threading.Event()

    def hang():
        began.set()
        released.wait()

    loop = Periodic("chore", hang, HOUR, "", at_once=True, at_end=ended.set)
    loop.start()
    began.wait()
    loop.stop(0.01)
    assert not ended.is_set()
    released.set()
    loop.stop()
    assert ended.is_set()


def test_a_failure_is_logged_once_and_so_is_its_end(caplog):
    down = UnavailableError("database_unavailable", "It is down.")
    run([down, down, KeyError("bug"), down, None])
    assert [(each.levelname, each.message, bool(each.exc_info)) for each in caplog.records] == [
        ("WARNING", "It failed. It is down.", False),
        ("ERROR", "It failed. 'bug'", True),
        ("WARNING", "The chore thread is working again.", False),
    ]


def test_a_lasting_failure_is_repeated_and_an_outage_may_be_left_to_another(caplog, monkeypatch):
    monkeypatch.setattr(periodic, "REMIND_SECONDS", 0)
    down = UnavailableError("database_unavailable", "It is down.")
    run([down, KeyError("bug"), KeyError("bug")], logs_outages=False)
    assert caplog.messages[:2] == ["It failed. 'bug'"] * 2
