"""`python -m graftwood_worker` runs a worker with the settings in the environment."""

import gc
import os
import socket
import warnings
from contextlib import closing

import click

from graftwood.errors import GraftwoodError, UnavailableError
from graftwood.logs import configure_logs
from graftwood.settings import Settings


@click.command()
@click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    default=2,
    show_default=True,
    help="How many jobs run at once.",
)
def main(concurrency: int) -> None:
    """Run jobs until stopped. SIGTERM hands running jobs back to the queue."""
    gc.disable()  # importing makes little garbage, and looking for it would take a third longer
    from celery.exceptions import SecurityWarning

    from graftwood.jobs.compiling import prepare_worker
    from graftwood.jobs.kinds.table import import_work
    from graftwood_worker.app import create_app

    try:
        settings = Settings.from_environment()
        configure_logs(settings)
        _check_servers(settings)
    except GraftwoodError as error:
        raise click.ClickException(error.detail) from error

    # Before forking, so that every child, and each replacement, starts with all of it loaded.
    import_work()
    gc.freeze()
    gc.enable()
    prepare_worker(click.echo)
    gc.freeze()  # collecting all that Numba has loaded would add most of a second to the exit

    # Celery's notice about running as root recommends a flag that this command does not have.
    warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
    # And this one, at each loss of Redis, recommends a setting that is off on purpose.
    warnings.filterwarnings("ignore", r"\s*In Celery 5.1 we introduced")
    worker = create_app(settings).Worker(
        hostname=f"graftwood-{os.getpid()}@{socket.gethostname()}",
        # On a polled broker Celery's forked children share a lock, and one that is killed while
        # holding it stalls the rest for good. Threads die together, and `serve` replaces them.
        pool_cls="threads" if settings.embedded else "prefork",
        concurrency=concurrency,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)


def _check_servers(settings: Settings) -> None:
    """Fail now if the database is not migrated, or the broker's certificate is refused.

    Celery would retry the second for ever, unexplained.
    """
    from graftwood.backend import Backend
    from graftwood.broker.client import UntrustedBrokerError
    from graftwood.registry.sql.migration import check_migrated

    with closing(Backend(settings)) as backend:
        check_migrated(backend.database)
        try:
            if not settings.embedded:
                backend.broker.waiting()
        except UntrustedBrokerError:
            raise
        except UnavailableError:
            pass  # Celery waits for a broker that is down


if __name__ == "__main__":
    main()
