"""How an option is declared: its type, limits, default and help, in one place.

The API's schema, the command's flags and the dashboard's form are built from these declarations.
This module, `growth` and `pruning` import no NumPy, so that `graftwood --help` stays quick.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Real
from typing import Any, Literal

from graftwood.errors import InputError

LARGEST = 10**9
"""No count or weight in an option needs more, and whole numbers must fit the kernels' types."""


@dataclass(frozen=True)
class Option:
    """Something that a user may set.

    A number lies from `least` to `most`, or strictly between them if `exclusive`. `owners` are the
    learners or pruners that take the option; with none listed, all do. `default_for` overrides
    `default` for some learners. An object is checked by `parse(name, value)`.
    """

    type: Literal["string", "boolean", "integer", "number", "object"]
    help: str
    choices: tuple[str, ...] = ()
    least: float = 0
    most: float = LARGEST
    exclusive: bool = False
    default: Any = None
    default_for: Mapping[str, Any] = field(default_factory=dict)
    owners: tuple[str, ...] = ()
    parse: Callable[[str, Any], Any] | None = None

    @property
    def description(self) -> str:
        """The help text, with the learners or pruners that take the option, and its default."""
        sentences = [self.help]
        if self.owners:
            sentences.append(f"Only for {_listed(self.owners)}.")
        defaults = [] if self.default is None else [_written(self.default)]
        owners_of: dict[str, list[str]] = {}
        for owner in filter(self.belongs_to, self.default_for):
            owners_of.setdefault(_written(self.default_for[owner]), []).append(owner)
        defaults += [f"{value} for {_listed(owners)}" for value, owners in owners_of.items()]
        if defaults:
            sentences.append(f"Default {'; '.join(defaults)}.")
        return " ".join(sentences)

    def default_with(self, algorithm: str) -> Any:
        return self.default_for.get(algorithm, self.default)

    def belongs_to(self, owner: str) -> bool:
        return not self.owners or owner in self.owners

    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": [self.type, "null"], "description": self.description}
        if self.choices:
            schema["enum"] = [*self.choices, None]
        elif self.type in ("integer", "number"):
            keys = ("exclusiveMinimum", "exclusiveMaximum")
            low, high = keys if self.exclusive else ("minimum", "maximum")
            schema |= {low: self.least, high: self.most}
        return schema

    def check(self, name: str, value: Any) -> Any:
        """Validate a value and return it as a plain Python one. Errors call the option `name`."""
        if self.parse:
            return self.parse(name, value)
        if self.type == "string":
            if isinstance(value, str) and value in self.choices:
                return value
            wanted = f"one of {', '.join(self.choices)}"
        elif self.type == "boolean":
            if isinstance(value, bool):
                return value
            wanted = "true or false"
        else:
            whole = self.type == "integer"
            if self._in_range(value) and not (whole and value != math.floor(value)):
                return int(value) if whole else float(value)
            low, high = ("above", "and below") if self.exclusive else ("from", "to")
            kind = "a whole number" if whole else "a number"
            wanted = f"{kind} {low} {self.least:,} {high} {self.most:,}"
        raise InputError("invalid_option", f"{name} must be {wanted}, not {value!r:.100}.")

    def _in_range(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, Real):
            return False
        number: Any = value
        if self.exclusive:
            return bool(self.least < number < self.most)
        return bool(self.least <= number <= self.most)


def _listed(names: Sequence[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _written(value: Any) -> str:
    """A default as a user would type it."""
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def declared(option: Option) -> Any:
    """Declare a dataclass field that users set through this option."""
    return field(default=option.default, metadata={"option": option})


def options_of(record: type[Any]) -> dict[str, Option]:
    """The options that a dataclass declares, by name."""
    return {each.name: each.metadata["option"] for each in fields(record) if each.metadata}


def check_options(group: str, given: object, options: Mapping[str, Option]) -> dict[str, Any]:
    """The options that were given, checked. Null asks for the default, so it is left out."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError("invalid_option", f"{group} must be an object of options.")
    for name in given:
        if name not in options:
            nearest = get_close_matches(str(name)[:100], options, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It has {', '.join(options)}."
            raise InputError("unknown_option", f"{group} has no option {name!r:.100}. {hint}")
    return {
        name: options[name].check(f"{group}.{name}", value)
        for name, value in given.items()
        if value is not None
    }
