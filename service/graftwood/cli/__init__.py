"""The `graftwood` command. Each module in `commands/` holds a group of commands.

So that --help is quick, a command imports what is slow to load only when it runs.
"""

import gc
import logging
import re
from typing import Any

import click

from graftwood.cli.commands import keys, log, models, operations, trees, webhooks
from graftwood.errors import GraftwoodError, UnavailableError

_PASSWORD = re.compile(r"(://?[^\s:/]*:)\S*(?=@)|([?&]password=)[^\s&]*")


class _Unavailable(click.ClickException):
    exit_code = 3


class _Commands(click.Group):
    """Shows a refusal as a message, not a traceback."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a program, which is mostly importing: that makes many objects and no garbage."""
        gc.set_threshold(50_000)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()  # or the exit would walk them all

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return self._invoke(ctx)
        except click.ClickException as error:  # it may quote a URL that was given in a wrong place
            error.message = _PASSWORD.sub(r"\1\2***", error.message)  # type: ignore[misc]
            raise

    def _invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UnavailableError as error:
            cause = str(error.__cause__ or "").partition("\n")[0]
            raise _Unavailable(f"{error} {cause}".strip()) from error
        except BrokenPipeError:
            raise  # Click ends quietly, as `| head` expects
        except (GraftwoodError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="graftwood")
def main() -> None:
    """Turn a table into a small decision tree, and serve it.

    To try it on a file, run `graftwood train FILE`. For a server with a dashboard and a model
    to look at, run `graftwood serve --demo`. `graftwood COMMAND --help` says more.

    Settings come from GRAFTWOOD_* environment variables. None is needed to start.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")


for _module in (operations, keys, trees, models, log, webhooks):
    for _command in _module.COMMANDS:
        main.add_command(_command)
