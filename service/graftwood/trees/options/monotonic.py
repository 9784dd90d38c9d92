"""The option `monotonic`: features with which a class's rate may only rise, or only fall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from graftwood.errors import InputError

_PLACE = "growth.monotonic"
_FORM = '{"class": CLASS, "increasing": [FEATURE, ...], "decreasing": [FEATURE, ...]}'


@dataclass(frozen=True)
class Monotonic:
    class_name: str
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]

    def as_dict(self) -> dict[str, Any]:
        lists = {"increasing": list(self.increasing), "decreasing": list(self.decreasing)}
        return {"class": self.class_name, **lists}

    def check(self, types: Mapping[str, str], classes: Sequence[str] | None) -> None:
        """Refuse a name that does not suit a table with these features' types and classes."""
        if classes is not None and self.class_name not in classes:
            listed = ", ".join(map(repr, classes[:10]))
            _refuse(
                f".class names {self.class_name!r:.100}, which is none of the classes: {listed}"
            )
        for name in (*self.increasing, *self.decreasing):
            if name not in types:
                _refuse(f" names {name!r:.100}, which is not a feature")
            if types[name] == "categorical":
                _refuse(f" names {name!r:.100}, but a category's values have no order")


def parse_monotonic(_place: str, given: Any) -> Monotonic:
    if not isinstance(given, Mapping) or not given.keys() <= {"class", "increasing", "decreasing"}:
        _refuse(f" must be {_FORM}")
    if not isinstance(given.get("class"), str):
        _refuse(".class must name the class whose rate is meant, as text")
    increasing, decreasing = _names(given, "increasing"), _names(given, "decreasing")
    if not increasing and not decreasing:
        _refuse(" must list a feature as increasing or decreasing")
    if both := set(increasing) & set(decreasing):
        _refuse(f" lists {min(both)!r:.100} as both increasing and decreasing")
    return Monotonic(given["class"], increasing, decreasing)


def _names(given: Mapping[str, Any], key: str) -> tuple[str, ...]:
    names = [] if given.get(key) is None else given[key]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        _refuse(f".{key} must be a list of features' names")
    return tuple(dict.fromkeys(names))


def _refuse(fault: str) -> NoReturn:
    raise InputError("invalid_option", f"{_PLACE}{fault}.")
