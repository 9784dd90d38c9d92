"""The version that an alias points at, and how to train another as it was trained."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Self

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import warn
from graftwood.errors import GraftwoodError, InputError, UnavailableError
from graftwood.ingest.wording import shown

MEANINGS = ("missing", "keep_spellings", "unreadable")
"""Reading options that say what cells mean, in any kind of file."""
NOTATION = ("decimal", "date_order")
"""Those that hold only for another file of the same kind."""
MOST_NAMED = 8


@dataclass(frozen=True)
class Incumbent:
    """`version` and `dataset` are as the API gives them. `types` are its features', by name."""

    model: str
    number: int
    version: Mapping[str, Any]
    types: dict[str, str]
    dataset: Mapping[str, Any] | None
    canary: int | None

    @classmethod
    def find(cls, server: Client, model: str, alias: str) -> Self:
        about = server.call("GET", path_of(model))
        if alias not in about["aliases"]:
            raise InputError(
                "alias_not_found",
                f"The model {model!r} has no alias {alias!r}, so there is no version to beat. "
                "Set one with `graftwood promote`.",
            )
        number, canary = about["aliases"][alias], about.get("canaries", {}).get(alias)
        version = server.call("GET", path_of(model, "versions", number))
        types = {f["name"]: f["type"] for f in server.signature(f"{model}@{number}")["features"]}
        dataset = _dataset_if_kept(server, version["dataset"])
        return cls(model, number, version, types, dataset, canary and canary["version"])

    @property
    def options(self) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self.version["options"]
        return found

    @property
    def metric(self) -> str:
        """What it was meant to be good at."""
        if comparison := self.version["metrics"].get("comparison"):
            return str(comparison["metric"])
        return "cost" if "costs" in (self.options["decision"] or ()) else "error"

    def warnings(self) -> list[str]:
        """What training cannot repeat."""
        name, found = f"Version {self.number}", []
        if "growth" not in self.options:
            found.append(f"{name} came without its options, so the defaults are used.")
        if self.dataset is None:
            found.append(f"{name}'s dataset is not stored, so give any reading options by --read.")
        return found

    def reading(self, file: Path, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options that read a file as its own was read, under those that the user has given."""
        inherited, types = {}, dict(self.types)
        if self.dataset:
            own, target = self.dataset["reading"], self.options["target"]
            is_alike = PurePath(self.dataset["origin"]["file_name"]).suffixes[-1:] == [file.suffix]
            options = (*MEANINGS, *NOTATION) if is_alike else MEANINGS
            inherited = {option: own[option] for option in options if own.get(option)}
            if target in own["types"]:
                types[target] = own["types"][target]
        asked = given.get("types", {})
        return {**inherited, **given, "types": types | asked if isinstance(asked, dict) else asked}

    def train_request(self, dataset: Mapping[str, Any]) -> dict[str, Any]:
        """Its options and edits, on its features alone, so that callers need send nothing more."""
        types = {column["name"]: column["type"] for column in dataset["columns"]}
        needed = [*self.types, *filter(None, (self.options["target"], self.options["weight"]))]
        self._check_columns(types, needed)
        others = [name for name in types if name not in needed]
        before = {each["name"] for each in self.dataset["columns"]} if self.dataset else set()
        if new := [name for name in others if name not in before and types[name] != "ignored"]:
            warn([f"Left out, as no feature of version {self.number}: {_listed(new)}."])
        request = {"retrain": self.number, "dataset": dataset["id"]}
        groups = [name for name in self.options.get("groups") or () if name in types]
        return request | {"ignore": others, "groups": groups or None}

    def _check_columns(self, types: Mapping[str, str], needed: list[str]) -> None:
        if absent := [name for name in needed if name not in types]:
            detail = f"The dataset lacks {_listed(absent)}, which version {self.number} needs."
            raise InputError("unknown_column", detail)
        for name, wanted in self.types.items():
            if types[name] != wanted:
                raise InputError(
                    "invalid_option",
                    f"The column {shown(name)} is {types[name]}, but in version {self.number} it "
                    f"is {wanted}. Read the dataset again with that type.",
                )


def _dataset_if_kept(server: Client, dataset_id: str | None) -> Mapping[str, Any] | None:
    if dataset_id is None:
        return None
    try:
        found: Mapping[str, Any] = server.call("GET", f"/datasets/{dataset_id}")
    except UnavailableError:
        raise
    except GraftwoodError:  # deleted
        return None
    return found


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(shown, names[:MOST_NAMED])) + more
