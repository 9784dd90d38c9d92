"""Commands that run the service, or work on its database directly."""

from pathlib import Path

import click

from graftwood.cli import flags


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=8045,
    show_default=True,
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The port to listen on.",
)
@click.option(
    "--workers",
    default=1,
    show_default=True,
    type=click.IntRange(1),
    help="How many processes answer HTTP requests.",
)
@click.option("--demo", is_flag=True, help="Train a model on synthetic loans; show how to call it.")
def serve(host: str, port: int, workers: int, demo: bool) -> None:
    """Run the API and the dashboard.

    Unless GRAFTWOOD_BROKER_URL is set, this also migrates the database and runs a worker.
    """
    from graftwood.cli.processes.serve import serve

    serve(host, port, workers, demo=demo)


@click.command()
def example() -> None:
    """Print the tutorial's table of synthetic loans, as CSV."""
    from graftwood.cli.work.demo_table import tutorial_csv

    click.echo(tutorial_csv(), nl=False)


@click.command()
@click.option("--concurrency", type=click.IntRange(1), help="How many jobs to run at once.")
@click.option(
    "--check", is_flag=True, help="Start none; exit with 0 if this host's worker is healthy."
)
def worker(concurrency: int | None, check: bool) -> None:
    """Run the server's jobs, such as training and scoring."""
    from graftwood.cli.processes.worker import become_worker, check_worker

    if check:
        check_worker()
    else:
        become_worker(concurrency)


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
@click.option("--force", is_flag=True, help="Go on though older processes seem to be running.")
def migrate(dry_run: bool, force: bool) -> None:
    """Bring the database and the datasets up to date.

    It names each version whose answers change, and refuses while an older release is running.
    """
    from graftwood.cli.work.database import preview_migration, run_migration

    if dry_run:
        preview_migration()
    else:
        run_migration(force=force)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the database and its files to one archive. The service may keep running."""
    from graftwood.cli.work.backups import backup

    backup(file)


@click.command()
@click.argument("file", type=flags.FILE)
@click.option(
    "--take-over",
    is_flag=True,
    help="Replace the original: take its storage and spool, which it can then no longer use.",
)
def restore(file: Path, take_over: bool) -> None:
    """Load an archive into an empty database, as a new installation."""
    from graftwood.cli.work.backups import restore

    restore(file, take_over=take_over)


@click.command()
@click.option(
    "--older-than",
    "hours",
    metavar="HOURS",
    type=click.IntRange(1, 10**6),
    default=24,
    show_default=True,
    help="Leave younger files, which may be about to be used.",
)
@click.option("--dry-run", is_flag=True, help="Only list them.")
def cleanup(hours: int, dry_run: bool) -> None:
    """Remove stored files that nothing refers to."""
    from graftwood.cli.work.backups import cleanup

    cleanup(hours, dry_run)


# Commands for API keys.


@click.group()
def keys() -> None:
    """Make, list and revoke API keys."""


@keys.command("create")
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["predict", "edit", "admin"]),
    required=True,
    help="Each role may do all that the one before may.",
)
@click.option(
    "--no-explain",
    is_flag=True,
    help="Keep a predict key from explanations, reasons and the values of categories.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="Limit a predict or edit key to this model. Repeat it for more.",
)
@click.option("--may-promote", is_flag=True, default=None, help="Let an edit key move production.")
def create_key(
    name: str, role: str, no_explain: bool, models: tuple[str, ...], may_promote: bool | None
) -> None:
    """Make a key and print its secret, this once."""
    from graftwood.cli.work.keys import create

    create(name, role, may_explain=not no_explain, may_promote=may_promote, models=models or None)


@keys.command("list")
def list_keys() -> None:
    """Show every key, without its secret."""
    from graftwood.cli.work.keys import show

    show()


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
def revoke_key(key_id: str) -> None:
    """Revoke the key with this id, for good."""
    from graftwood.cli.work.keys import revoke

    revoke(key_id)


COMMANDS = (
    serve,
    example,
    worker,
    migrate,
    backup,
    restore,
    cleanup,
    keys,
)
