"""`graftwood worker`: runs jobs from the broker."""

import os
from contextlib import closing
from typing import NoReturn

import click

from graftwood.cli.processes.children import python_module
from graftwood.cli.work.database import open_database
from graftwood.errors import GraftwoodError
from graftwood.jobs.compile_lock import is_compiling
from graftwood.jobs.heartbeat import is_beating
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated
from graftwood.settings import Settings


def become_worker(concurrency: int | None) -> NoReturn:
    """Replace this process with a Celery worker, so that signals reach Celery itself."""
    settings = Settings.from_environment()
    if settings.embedded:
        click.echo(
            f"GRAFTWOOD_BROKER_URL is not set: taking jobs from the broker in {settings.home}.",
            err=True,
        )
    with open_database(settings):
        options = ["--concurrency", str(concurrency)] if concurrency else []
        command = python_module("graftwood_worker", *options)
    os.execv(command[0], command)


def check_worker() -> None:
    """Raise, with the reason, unless a worker on this host can take and run jobs."""
    from graftwood.broker.client import Broker

    try:
        settings = Settings.from_environment()
        with closing(Database(settings.database_url)) as database:
            check_migrated(database)
        with closing(Broker(settings)) as broker:
            broker.waiting()
    except GraftwoodError as error:  # Docker gives a meaning to the exit codes 0 and 1 alone
        raise click.ClickException(error.detail) from error
    if is_beating(settings):
        click.echo("ok")
    elif is_compiling():
        click.echo("compiling")
    else:
        raise click.ClickException("No worker on this host is listening with these settings.")
