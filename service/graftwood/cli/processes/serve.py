"""`graftwood serve`: runs the API, the sweeper and, with the embedded broker, a worker."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import TYPE_CHECKING, Self

import click

from graftwood.cli.processes.children import Child, python_module
from graftwood.cli.processes.listener import allow_many_connections, free_listener
from graftwood.errors import UnavailableError
from graftwood.logs import configure_logs
from graftwood.settings import Settings

# Keeps the API and the embedded worker running until a signal says to stop.

log = logging.getLogger(__name__)

# A worker that dies as it starts is tried again at this pace.
RESTART_SECONDS = 3


class Supervisor:
    def __init__(self, api_command: list[str]) -> None:
        self._api_command = api_command
        self._worker: Child | None = None
        self._stopping = False

    def __enter__(self) -> Self:
        self._api = Child(self._api_command)
        return self

    def start_worker(self) -> None:
        self._worker = Child(python_module("graftwood_worker"), background=True)

    def watch_signals(self) -> None:
        """Make a stop signal end `run_until`, rather than interrupt whatever is running."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(signal.SIGHUP, self._on_signal)

    def __exit__(self, *_: object) -> None:
        children = [child for child in (self._api, self._worker) if child]
        for child in children:
            child.ask_to_stop()
        for child in children:
            child.stop()

    def run_until(self, done: Callable[[], bool]) -> bool:
        """Watch the children until `done()`; return False if a signal comes first."""
        while not self._stopping:
            if (code := self._api.exit_code()) is not None:
                raise UnavailableError("api_stopped", f"The API stopped with exit code {code}.")
            self._replace_dead_worker()
            if done():
                return True
            time.sleep(0.1)
        return False

    def _replace_dead_worker(self) -> None:
        if self._worker is None or (code := self._worker.exit_code()) is None:
            return
        if time.monotonic() - self._worker.started >= RESTART_SECONDS:
            log.warning("The worker stopped with exit code %s. Starting another.", code)
            self._worker.stop()
            self.start_worker()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stopping = True


if TYPE_CHECKING:
    from graftwood.backend import Backend


def serve(host: str, port: int, workers: int, *, demo: bool) -> None:
    settings = Settings.from_environment()
    configure_logs(settings)
    listener = free_listener(host, port)
    allow_many_connections()
    with ExitStack() as stack:
        # Starting is mostly importing, so the API does its own while this process does the rest.
        # It refuses requests until the database is migrated.
        supervisor = stack.enter_context(Supervisor(listener.server_command(workers)))
        from graftwood.backend import Backend
        from graftwood.jobs.sweeper import Sweeper

        backend = Backend(settings)
        backend.database.set_deadline(settings.database_seconds, allow_long_statements=True)
        stack.callback(backend.close)
        _prepare_database(settings)
        supervisor.watch_signals()
        if settings.embedded:
            supervisor.start_worker()
        sweeper = Sweeper(backend)
        sweeper.start()
        stack.callback(sweeper.stop)

        if not supervisor.run_until(listener.answers):
            return
        click.echo(f"Graftwood is at {listener.url}, and its API docs at {listener.url}/docs")
        if settings.embedded:
            click.echo(f"Its data folder is {settings.home}")
        if demo:
            from graftwood.cli.work.demo import Demo

            loans = Demo(backend)
            if not supervisor.run_until(loans.is_trained):
                return
            loans.show_how_to_call(listener.url)
        _show_sign_in_link(backend, listener.url)
        click.echo("Ctrl-C stops it.")
        supervisor.run_until(lambda: False)


def _show_sign_in_link(backend: "Backend", url: str) -> None:
    """Print a link that signs in as an admin. Whoever starts a server can make such a key."""
    from graftwood.registry import keys

    with backend.database.transaction() as session:
        callers = keys.callers_in_force(session, backend.settings.admin_key)
        # The environment's key sorts first, and then the oldest.
        admins = sorted((who.id, key) for key, who in callers.items() if who.role == "admin")
        if not admins:
            return
        token = keys.begin_sign_in(session, "link", *admins[0])
    minutes = keys.LIFE_SECONDS["link"] // 60
    click.echo(f"Open the dashboard. This link signs you in once, within {minutes} minutes:\n")
    click.echo(f"  {url}/sign-in?token={token}\n")


def _prepare_database(settings: Settings) -> None:
    from graftwood.cli.work.database import open_database
    from graftwood.registry.keys import create_first_admin_key, limit_demo_key

    with open_database(settings) as database:
        limit_demo_key(database, settings.home)
        if settings.admin_key is not None:
            return
        with database.transaction() as session:
            secret = create_first_admin_key(session)
    if secret:
        click.echo("This is your admin key. Keep it, since it is shown only once:\n")
        click.echo(f"  export GRAFTWOOD_KEY={secret}\n")
    else:
        click.echo("For a new admin key, run: graftwood keys create NAME --role admin")
