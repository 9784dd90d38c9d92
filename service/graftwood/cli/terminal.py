"""What commands show: results on standard output, and all else on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
import orjson

STEPS = 1000


def note(text: str) -> None:
    click.echo(text, err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {printable(warning)}")


def printable(text: str) -> str:
    """The text with control characters escaped, so that no file can steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def show_json(value: object) -> None:
    click.echo(orjson.dumps(value))


def show_result(value: object, as_json: bool, sentence: str) -> None:
    """Print what a command did: the server's answer for scripts, or else a sentence."""
    click.echo(orjson.dumps(value) if as_json else sentence)


def show_table(rows: Iterable[Sequence[object]]) -> None:
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, if on a terminal. Yields a function that takes the share done."""
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=STEPS, label=label, file=sys.stderr, hidden=hidden) as bar:
        yield lambda done: bar.update(max(0, round(done * STEPS) - bar.pos))
        bar.update(STEPS - bar.pos)
