"""`python -m graftwood_worker` runs a worker with the settings in the environment."""

import gc
import os
import socket
import warnings

import click
from celery.exceptions import SecurityWarning

from graftwood.backend import Backend
from graftwood.broker.client import UntrustedBrokerError
from graftwood.errors import GraftwoodError, UnavailableError
from graftwood.jobs.compiling import prepare_kernels
from graftwood.jobs.kinds.table import import_work
from graftwood.logs import configure_logs
from graftwood.registry.sql.migration import check_migrated
from graftwood.settings import Settings
from graftwood_worker.app import create_app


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
    try:
        settings = Settings.from_environment()
        configure_logs(settings)
        backend = Backend(settings)
        check_migrated(backend.database)
        if not settings.embedded:
            _check_certificate(backend)
        backend.close()
    except GraftwoodError as error:
        raise click.ClickException(error.detail) from error

    # Before forking, so that every child, and each replacement, starts with all of it loaded.
    import_work()
    prepare_kernels(click.echo)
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


def _check_certificate(backend: Backend) -> None:
    """Fail now if the broker's certificate is refused. Celery would retry for ever, unexplained."""
    try:
        backend.broker.waiting()
    except UntrustedBrokerError:
        raise
    except UnavailableError:
        pass  # Celery waits for a broker that is down


if __name__ == "__main__":
    main()
