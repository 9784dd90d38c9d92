from graftwood.errors import UnavailableError
from graftwood.jobs import sweeper
from tests.jobs.helpers import open_backend
from tests.support.machine import wait_until


def test_a_chore_that_fails_is_soon_tried_again_and_holds_up_no_other(tmp_path, monkeypatch):
    calls = []

    def fail_twice(session, days):
        calls.append("counts")
        if calls.count("counts") <= 2:
            raise UnavailableError("database_unavailable", "It is down.")

    monkeypatch.setattr(sweeper, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(sweeper, "forget_counts", fail_twice)
    for name in ("forget_deliveries", "forget_gaps", "remove_unused"):
        monkeypatch.setattr(sweeper, name, lambda *_, name=name, **__: calls.append(name))
    with open_backend(home=tmp_path) as backend:
        loop = sweeper.Cleaner(backend).loop
        loop.start()
        wait_until(lambda: calls.count("counts") == 3, "the third attempt")
        loop.stop()
    others = ["forget_deliveries", "forget_gaps", "remove_unused"]
    assert calls == ["counts", *others, "counts", "counts"]
