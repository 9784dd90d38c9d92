"""Throwaway servers on free loopback ports. Each can be stopped and started again."""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import psycopg
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import get_session

from tests.support.machine import REPO, free_port, program, wait_until


class Server:
    """A context manager that owns one server process and its folder."""

    CRASH = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        # Not under pytest's tmp_path, which another account cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="graftwood-test-"))
        self.account = {}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdout=log, stderr=log, **self.account
            )
        wait_until(lambda: self.process.poll() is not None or self.answers(), self.command[0])
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # PostgreSQL would wait for clients on SIGTERM
        self.process.wait(30)

    def crash(self):
        self.process.send_signal(self.CRASH)
        self.process.wait(30)


class Postgres(Server):
    CRASH = signal.SIGQUIT  # it ends its children too, and must recover from its log

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, postgres = program("initdb", *debian), program("postgres", *debian)
        super().__init__()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["-U", "graftwood", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [initdb, "-D", "data", *options],
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **self.account,
        )
        self.command = [postgres, "-D", "data", "-F", "-k", "", "-h", "127.0.0.1"]
        self.command += ["-p", str(self.port), "-N", "200"]
        self.numbers = itertools.count(1)

    def connect(self):
        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="graftwood", dbname="postgres", autocommit=True
        )

    def answers(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    @contextlib.contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        server = psutil.Process(self.process.pid)
        server.suspend()
        family = [server, *server.children()]
        try:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def new_database(self):
        """Create an empty database and return its URL."""
        name = f"test_{next(self.numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql+psycopg://graftwood@127.0.0.1:{self.port}/{name}"

    def drop_database(self, url):
        """Its 300 files are quick to delete while they are young, and slow once on the disk."""
        with self.connect() as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class PgBouncer(Server):
    """In front of `postgres` in transaction mode, with so few connections that all are shared."""

    def __init__(self, postgres):
        pgbouncer = program("pgbouncer", "/usr/sbin")
        super().__init__()
        self.postgres, self.account = postgres, postgres.account  # it too refuses to run as root
        self.folder.chmod(0o755)
        (self.folder / "users").write_text('"graftwood" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.command = [pgbouncer, "pgbouncer.ini"]

    connect, answers = Postgres.connect, Postgres.answers

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")

    def stop(self):
        self.crash()  # it would wait for its clients


class Redis(Server):
    def __init__(self):
        server = program("redis-server")
        super().__init__()
        self.command = [server, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.command += ["--databases", "256"]
        self.numbers = itertools.count(0)

    def answers(self):
        try:
            with redis.Redis("127.0.0.1", self.port, retry=None) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def new_database(self):
        """The URL of an unused database, so that no other test's worker takes its messages."""
        return f"redis://127.0.0.1:{self.port}/{next(self.numbers)}"


class OpenIDProvider(Server):
    """Runs `openid_provider.py`. To a browser, `localhost` is another site than 127.0.0.1."""

    def __init__(self):
        super().__init__()
        self.issuer = f"http://localhost:{self.port}/o"

    def serving(self, url):
        """Register the Graftwood at this address, before starting."""
        script = Path(__file__).with_name("openid_provider.py")
        self.command = [sys.executable, "-P", script, str(self.port), f"{url}/sign-in/callback"]
        return self

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.crash()


class SeaweedFS(Server):
    """An S3 server. `variables` lead a client to it, and `URL` is in its bucket."""

    URL = "s3://graftwood/files"

    def __init__(self):
        weed = program("weed", REPO / ".venv/seaweedfs/bin")
        super().__init__()
        self.command = [weed, "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        self.command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256"]
        self.command += ["-master.raftHashicorp", "-master.electionTimeout=500ms"]
        self.command += ["-s3.port.iceberg=0", "-volume.max=20", f"-s3.port={self.port}"]
        parts = ["master.port", "volume.port", "filer.port"]
        for flag in [*parts, *(f"{part}.grpc" for part in (*parts, "s3.port"))]:
            self.command.append(f"-{flag}={free_port()}")
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "drill",
            "AWS_SECRET_ACCESS_KEY": "drill",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        self.account = {"env": os.environ | self.variables}  # it takes the same key as its own

    def answers(self):
        """It answers before it can store, and holds its second write while it makes volumes."""
        with contextlib.suppress(BotoCoreError, ClientError), self.client() as client:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="graftwood")
            return [client.put_object(Bucket="graftwood", Key=key, Body=b"yes") for key in "ab"]
        return False

    def client(self):
        names = "endpoint_url", "aws_access_key_id", "aws_secret_access_key", "region_name"
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        options = dict(zip(names, self.variables.values(), strict=False))
        return contextlib.closing(get_session().create_client("s3", config=config, **options))

    def stop(self):
        self.crash()  # stopping gracefully takes it ten seconds
