"""What the client returns, beside the API's own records."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

from graftwood import notebook
from graftwood.client.transport import path_of
from graftwood.errors import GraftwoodError

if TYPE_CHECKING:
    from graftwood.client.client import Client
    from graftwood.resources import VersionJson
    from graftwood.trees.evaluation.report import HeldOutSummary, Sizes
    from graftwood.web.api.jobs import JobJson

HEADLINES = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "rmse": "RMSE",
    "r2": "R²",
    "deviance_explained": "deviance explained",
}
CANDIDATES_SHOWN = 10


class GraftwoodWarning(UserWarning):
    """Something that the server noticed, and that did not stop it."""


class Version:
    """A version of a model. Each field of its `record` is also an attribute, and a key.

    `job` is the finished job that made it, if this client waited for one.
    """

    aliases: list[str]
    dataset: str | None
    parent: int | None
    size: "Sizes"
    held_out: "HeldOutSummary | None"
    warnings: list[str]
    note: str

    def __init__(
        self, server: "Client", record: "VersionJson", job: "JobJson | None" = None
    ) -> None:
        self.server, self.record = server, record
        self.model, self.version = record["model"], record["version"]
        self.job = job

    @cached_property
    def tree(self) -> dict[str, Any]:
        """Its tree document."""
        path = path_of(self.model, "versions", self.version, "tree")
        document: dict[str, Any] = self.server.call("GET", path)
        return document

    def __getitem__(self, field: str) -> Any:
        return dict(self.record)[field]

    def __getattr__(self, field: str) -> Any:
        if field not in vars(self).get("record", ()):
            raise AttributeError(f"A version has no {field!r}.")
        return self[field]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.record]

    def __repr__(self) -> str:
        return f"<Version {self.model}@{self.version}>"

    def _repr_html_(self) -> str:
        """What a notebook shows: the version's name and its tree, or why that cannot be drawn."""
        try:
            picture = self.server.export(self, "svg", leaves=notebook.LEAVES)
        except GraftwoodError as error:
            return f"<p>{escape(repr(self))} cannot be drawn. {escape(error.detail)}</p>"
        caption = (
            f"{self.model}, version {self.version}. Leaves: {self.size['pruned']['leaves']:,}."
        )
        if held_out := dict(self.held_out or {}):
            known = (key for key in HEADLINES if held_out.get(key) is not None)
            figures = ", ".join(f"{HEADLINES[key]} {_cell(held_out[key])}" for key in known)
            caption += f" On {held_out['rows']:,} held-out rows: {figures}."
            caption += " These figures are optimistic." * bool(held_out["optimistic"])
        return f"<p>{escape(caption)}</p>{notebook.in_cell(picture)}"


Rows = Sequence[Mapping[str, Any]]


class Result(dict[str, Any]):
    """A job's result, which a notebook shows as a sentence and a table of its main figures."""

    kind: str

    def _repr_html_(self) -> str:
        sentence, rows = TABLES[self.kind](self)
        names = [name for name in rows[0] if any(row.get(name) is not None for row in rows)]
        lines = [[f"<th>{escape(name)}</th>" for name in names]]
        lines += [[f"<td>{escape(_cell(row.get(name)))}</td>" for name in names] for row in rows]
        table = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
        return f"<p>{escape(sentence)}</p><table>{table}</table>"


def with_table(record: Mapping[str, Any], kind: str) -> Result:
    result = Result(record)
    result.kind = kind
    return result


def _ranking(result: Result) -> tuple[str, Rows]:
    rows = [
        {
            "rank": each["rank"],
            "algorithm": each["growth"]["algorithm"],
            "pruning": each["pruning"]["method"],
            "leaves": each["leaves"],
            result["metric"]: each["score"],
            "standard error": each["standard_error"],
        }
        for each in result["ranking"][:CANDIDATES_SHOWN]
    ]
    winner = f"The best of {len(result['ranking'])} candidates is version {result['version']}."
    return f"{winner} {result['note']}", rows


def _yardsticks(result: Result) -> tuple[str, Rows]:
    sticks, bootstrap = result["yardsticks"], result["bootstrap"]
    rows = [
        {"model": name} | {key: sticks[name].get(key) for key in sticks["tree"]} for name in sticks
    ]
    sentence = f"Version {result['version']} beside other models, on {result['rows']:,} rows."
    sentence += " The tree's figures are optimistic." * result["optimistic"]
    return f"{sentence} Its stability over {bootstrap['refits']} refits is in 'bootstrap'.", rows


def _verdict(result: Result) -> tuple[str, Rows]:
    sides = result["old"], result["new"]
    rows = [{"version": s["version"], "leaves": s["leaves"], **s["figures"]} for s in sides]
    moved = "now points at" if result["promoted"] else "was not moved to"
    return f"{result['summary']} {result['alias']!r} {moved} version {result['version']}.", rows


TABLES: dict[str, Callable[[Result], tuple[str, Rows]]] = {
    "compare": _ranking,
    "validate": _yardsticks,
    "retrain": _verdict,
}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)
