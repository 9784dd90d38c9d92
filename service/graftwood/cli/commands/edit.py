"""`graftwood edit`: steering a tree in a file or, with --url, on a server."""

import click

COMMANDS: tuple[click.Command, ...] = ()
