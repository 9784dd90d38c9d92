"""Holding untrusted JSON to the typed record that it claims to be.

The records' own annotations are the schema, so a figure that is added to one is checked too.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints, is_typeddict

from graftwood.errors import InputError

LARGEST, LARGEST_WHOLE = 1e30, 2**63 - 1
MOST_LEVELS = 8  # of nesting, in JSON that has no stated shape
ROUNDING = 1e-6
SHARES = [
    "accuracy",
    "accuracy_interval",
    "majority_accuracy",
    "error_rate",
    "auc",
    "precision",
    "recall",
    "specificity",
    "f1",
    "false_positive_rate",
    "true_positive_rate",
    "importance",
    "usage",
    "ks",
    "share",
    "captured",
    "predicted",
    "observed",
    "interval",
    "volume",
    "rate",
    "training_rate",
    "false_negative_rate",
]
RANGES = {
    **dict.fromkeys(SHARES, (0.0, 1.0)),
    **dict.fromkeys(("kappa", "score", "keep", "leaf", "graft"), (-LARGEST, LARGEST)),
}
"""By a field's name. Any other number lies from 0 to `LARGEST`."""
KINDS = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}


def conform(given: Any, shape: Any, place: str, field: str = "") -> Any:
    """A copy of `given` that has this shape, less unknown keys. A refusal names the `place`."""
    kind, arguments = get_origin(shape), get_args(shape)
    if shape is Any:
        return _any_json(given, place, MOST_LEVELS)
    if is_typeddict(shape):
        return _record(given, shape, place)
    if kind in (Union, UnionType):
        return _either(given, arguments, place, field)
    if kind is Literal:
        require(given in arguments, place, " or ".join(map(str, arguments)))
        return given
    if kind in (list, Sequence):
        require(isinstance(given, list), place, "a list")
        return [conform(x, arguments[0], f"{place}[{at}]", field) for at, x in enumerate(given)]
    if kind in (dict, Mapping):
        require(isinstance(given, dict), place, "an object")
        return {key: conform(x, arguments[1], f"{place}.{key:.60}") for key, x in given.items()}
    return _scalar(given, shape, place, field)


def require(holds: object, place: str, wanted: str) -> None:
    if not holds:
        refuse(f"{place} must be {wanted}.")


def refuse(detail: str) -> NoReturn:
    raise InputError("invalid_bundle", detail)


@cache
def _fields(record: type) -> dict[str, Any]:
    return get_type_hints(record)


def _record(given: Any, record: Any, place: str) -> dict[str, Any]:
    require(isinstance(given, dict), place, "an object")
    for key in sorted(record.__required_keys__):
        require(key in given, f"{place}.{key}", "given")
    shapes = _fields(record)
    return {
        key: conform(each, shapes[key], f"{place}.{key}", key)
        for key, each in given.items()
        if key in shapes
    }


def _either(given: Any, shapes: tuple[Any, ...], place: str, field: str) -> Any:
    if given is None and NoneType in shapes:
        return None
    *others, last = (shape for shape in shapes if shape is not NoneType)
    for shape in others:
        try:
            return conform(given, shape, place, field)
        except InputError:
            continue
    return conform(given, last, place, field)


def _scalar(given: Any, kind: type, place: str, field: str = "") -> Any:
    require(type(given) is kind or (kind is float and type(given) is int), place, KINDS[kind])
    if kind is int:
        require(0 <= given <= LARGEST_WHOLE, place, f"from 0 to {LARGEST_WHOLE:,}")
    elif kind is float:
        least, most = RANGES.get(field, (0.0, LARGEST))
        require(least - ROUNDING <= given <= most + ROUNDING, place, f"from {least:g} to {most:g}")
    return given


def _any_json(given: Any, place: str, levels: int) -> Any:
    if isinstance(given, (list, dict)):
        require(levels, place, "less deeply nested")
        for each in given.values() if isinstance(given, dict) else given:
            _any_json(each, place, levels - 1)
    return given
