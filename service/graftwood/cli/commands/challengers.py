"""TO FILL."""

import click

COMMANDS: tuple[click.Command, ...] = ()
