"""Real `graftwood` processes around one data folder, run as a user would run them."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
from click.testing import CliRunner

from graftwood.cli import main
from tests.support.client import PATIENCE_SECONDS, Client
from tests.support.machine import free_port, wait_until

GRAFTWOOD = Path(sys.executable).with_name("graftwood")


class Process:
    """One long-running command, leading its own process group as it would in a terminal."""

    def __init__(self, command, environment, log):
        self.log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(
                command,
                env=environment,
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_for(self, check, what):
        def done():
            assert self.popen.poll() is None, f"It exited before {what}:\n{self.output}"
            return check()

        return wait_until(done, what, PATIENCE_SECONDS)

    def wait_to_say(self, text):
        self.wait_for(lambda: text in self.output, f"the words {text!r}")

    def family(self):
        return [psutil.Process(self.popen.pid), *self.descendants()]

    def memory(self):
        """The resident bytes of it and its descendants."""
        total = 0
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    def descendants(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def stop(self):
        """Send SIGTERM and return the exit code; then kill whatever is left of it."""
        if self.popen.poll() is None:
            family = self.family()
            self.popen.send_signal(signal.SIGTERM)
            try:
                self.popen.wait(30)
            finally:
                _kill(family)
        return self.popen.returncode

    def kill(self):
        """End it at once. Stopping gracefully takes a second or two, and has tests of its own."""
        if self.popen.poll() is None:
            _kill(self.family())
            self.popen.wait()


def _kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


class Deployment:
    """`settings` are named without the prefix, as in `broker_url=...`; None leaves one unset."""

    def __init__(self, folder, executable=GRAFTWOOD, **settings):
        self.folder, self.executable = folder, executable
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"home": folder / "home", "admin_key": secrets.token_urlsafe(32), **settings}
        self.key = settings["admin_key"]
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("GRAFTWOOD_")}
        self.environment |= {
            f"GRAFTWOOD_{name.upper()}": str(value)
            for name, value in settings.items()
            if value is not None
        }
        self.client = Client(self.url, self.key)
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            for process in self.processes:
                stack.callback(lambda process=process: print(process.output))  # shown on failure
                stack.callback(process.kill)
            stack.callback(self.client.close)

    def run(self, *arguments):
        """Run a command that ends by itself."""
        return subprocess.run(
            [self.executable, *arguments],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def invoke(self, *arguments):
        """Like `run`, but in this process, which spares the second that starting one takes."""
        environment = dict.fromkeys(os.environ) | self.environment
        with contextlib.chdir(self.folder):
            result = CliRunner().invoke(
                main, list(map(str, arguments)), env=environment, catch_exceptions=False
            )
        return subprocess.CompletedProcess(
            arguments, result.exit_code, result.stdout, result.stderr
        )

    def start(self, *arguments, **variables):
        log = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        environment = self.environment | variables
        self.processes.append(Process([self.executable, *arguments], environment, log))
        return self.processes[-1]

    def serve(self, *arguments):
        """Start `graftwood serve` and wait until it is ready."""
        process = self.start("serve", "--port", str(self.port), *arguments)
        process.wait_for(self.is_ready, "it was ready")
        return process

    def is_ready(self):
        try:
            return self.client.get(f"{self.url}/readyz").is_success
        except httpx.TransportError:
            return False
