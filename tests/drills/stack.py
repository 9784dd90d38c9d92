"""The full stack on servers of its own, so that any part can be broken."""

import contextlib
import time

import psutil
import psycopg
import redis

from graftwood.broker.client import Broker
from graftwood.settings import Settings
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.support.servers import Postgres, Redis

LEASE_SECONDS = 1.5


class Stack(Deployment):
    def __init__(self, folder, postgres, redis, **settings):
        self.postgres, self.redis = postgres, redis
        self.database_url, self.broker_url = postgres.new_database(), redis.new_database()
        urls = {"database_url": self.database_url, "broker_url": self.broker_url}
        super().__init__(folder, **urls, **settings)
        self.workers = []

    def launch(self, workers=2, servers=1):
        migrations = [self.start("migrate") for _ in range(2)]  # at once, as replicas would
        assert [each.popen.wait(60) for each in migrations] == [0, 0]
        for _ in range(workers):
            self.add_worker()
        self.api = self.serve("--workers", str(servers))
        self.wait_for_workers()

    def add_worker(self, **variables):
        self.workers.append(self.start("worker", "--concurrency", "1", **variables))

    def replace(self, worker):
        worker.kill()
        self.workers.remove(worker)
        self.add_worker()

    def wait_for_workers(self):
        for worker in self.workers:
            worker.wait_to_say("ready.")

    def sql(self, query, *values):
        with psycopg.connect(self.database_url.replace("+psycopg", "")) as connection:
            return connection.execute(query, values).fetchall()

    def holder(self, job):
        """The process that runs a job, and the worker that it belongs to."""
        [[name]] = self.sql("SELECT worker FROM jobs WHERE id = %s", job["id"])
        process = psutil.Process(int(name.rpartition(":")[2]))
        return process, next(each for each in self.workers if each.popen.pid == process.ppid())

    def wait_for_attempt(self, job, attempt):
        query = "SELECT 1 FROM jobs WHERE id = %s AND attempt >= %s"
        wait_until(lambda: self.sql(query, job["id"], attempt), f"attempt {attempt}")

    def publish_again(self, *job_ids):
        with contextlib.closing(Broker(Settings(broker_url=self.broker_url))) as broker:
            broker.publish(*job_ids)

    def flush_redis(self):
        with redis.Redis.from_url(self.broker_url) as client:
            client.flushall()


@contextlib.contextmanager
def breakable_stack(folder):
    with (
        Postgres() as postgres,
        Redis() as broker,
        Stack(folder, postgres, broker, lease_seconds=LEASE_SECONDS) as stack,
    ):
        stack.launch()
        yield stack


@contextlib.contextmanager
def down(*servers, seconds=0):
    for server in servers:
        server.crash()
    try:
        yield
        time.sleep(seconds)
    finally:
        for server in servers:
            server.start()


@contextlib.contextmanager
def paused(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


@contextlib.contextmanager
def limited(processes, resource, most):
    for process in processes:
        process.rlimit(resource, (most, psutil.RLIM_INFINITY))
    try:
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.rlimit(resource, (psutil.RLIM_INFINITY,) * 2)
