"""One named option, declared once: its check, its help and its JSON schema."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any, Literal

import numpy as np

from graftwood.errors import InputError

LARGEST = 10**9
"""No count or weight in an option needs more, and whole numbers must fit the kernels' types."""


@dataclass(frozen=True)
class Option:
    """A number lies from `least` to `most`, or strictly between them if `exclusive`."""

    type: Literal["string", "boolean", "integer", "number"]
    help: str
    choices: tuple[str, ...] = ()
    least: float = 0
    most: float = LARGEST
    exclusive: bool = False

    def json_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": [self.type, "null"], "description": self.help}
        if self.choices:
            schema["enum"] = [*self.choices, None]
        elif self.type != "boolean":
            keys = ("exclusiveMinimum", "exclusiveMaximum")
            low, high = keys if self.exclusive else ("minimum", "maximum")
            schema |= {low: self.least, high: self.most}
        return schema

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, or a refusal that calls the option `name`."""
        if self.type == "string":
            if isinstance(value, str) and value in self.choices:
                return value
            wanted = f"one of {', '.join(self.choices)}"
        elif self.type == "boolean":
            if isinstance(value, bool | np.bool_):
                return bool(value)
            wanted = "true or false"
        else:
            whole = self.type == "integer"
            if self._in_range(value) and not (whole and value != math.floor(value)):
                return int(value) if whole else float(value)
            low, high = ("above", "and below") if self.exclusive else ("from", "to")
            wanted = f"a {'whole ' * whole}number {low} {self.least:,} {high} {self.most:,}"
        raise InputError("invalid_option", f"{name} must be {wanted}, not {value!r:.100}.")

    def _in_range(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, Real):
            return False
        number: Any = value
        if self.exclusive:
            return bool(self.least < number < self.most)
        return bool(self.least <= number <= self.most)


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
