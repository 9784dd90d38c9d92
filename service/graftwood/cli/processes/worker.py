"""`graftwood worker`: runs jobs from the broker."""

import os
from typing import NoReturn

import click

from graftwood.cli.processes.children import python_module
from graftwood.cli.work.database import open_database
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
