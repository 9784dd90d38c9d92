"""`graftwood worker --check`, as a worker freezes and as its broker goes and comes back."""

from graftwood.jobs.heartbeat import is_beating
from tests.drills.stack import down, paused
from tests.jobs.helpers import open_backend
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.support.servers import Redis


def test_the_check_follows_the_worker_and_its_broker(tmp_path):
    with Redis() as broker:
        settings = {"home": tmp_path, "broker_url": broker.new_database(), "lease_seconds": 2}
        with open_backend(**settings) as backend, Deployment(tmp_path, **settings) as deployment:

            def check():
                return deployment.run("worker", "--check")

            worker = deployment.start("worker", "--concurrency", "1")
            worker.wait_to_say("ready.")
            worker.wait_for(lambda: check().stdout == "ok\n", "it was healthy")
            with paused(worker.family()):
                wait_until(lambda: not is_beating(backend.settings), "the heartbeat's end")
                assert "No worker on this host" in wait_until(lambda: check().stderr, "a refusal")
            with down(broker):
                refusal = check()
                assert refusal.returncode == 1
                assert "The broker cannot be reached" in refusal.stderr
                wait_until(lambda: not is_beating(backend.settings), "the heartbeat's end")
            worker.wait_for(lambda: is_beating(backend.settings), "it was healthy again")
            assert worker.stop() == 0
            assert not is_beating(backend.settings)
