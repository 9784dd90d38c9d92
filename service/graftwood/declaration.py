"""Declaring a request, result or stored document once, as a typed record.

A record is a frozen dataclass or a TypedDict. Help and limits stand on its fields:

    folds: Annotated[int | None, Option("Cross-validate in this many folds.", least=2)] = None

`graftwood.schemas` checks JSON against a record and describes it in OpenAPI. Flags and forms are
built from `fields_of`. This imports neither NumPy nor marshmallow, so that `--help` stays quick.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

Record = TypeVar("Record")


@dataclass(frozen=True, eq=False)
class Option:
    """What a field's type does not say. Where a field has several, the outer one's settings win.

    least, most: the limits of a number, or of the length of a text, list or mapping. A whole number
        is at least 0 unless `least` says otherwise. `above` and `below` are strict limits.
    key: the name in JSON, if it is not the field's: `class` or `from`.
    check: called with the loaded value, and raises `Invalid` to refuse it.
    parse: reads what was given in place of the type's own check, and may raise `Invalid`.
    source: where a dump finds the value: another attribute, or a function of the whole object.
    stored: the value is JSON already, and is dumped as it is. The type only describes it.
    shape: the record, or union of them, that checks and describes a field of plain JSON.
    allows_nul: the text is only ever stored in JSON. Other text may not hold NUL, as SQL cannot.
    wanted: what a refusal says that it must be, if the type's own words would not help.
    code: the error code of any fault in the field, if it is not the usual one.
    default: what it means to leave a TypedDict's key out. It is for help, and is not filled in.
    """

    help: str = ""
    least: float | None = None
    most: float | None = None
    above: float | None = None
    below: float | None = None
    example: Any = ...
    key: str | None = None
    check: Callable[[Any], object] | None = None
    parse: Callable[[Any], Any] | None = None
    source: str | Callable[[Any], Any] | None = None
    stored: bool = False
    shape: Any = None
    allows_nul: bool = False
    wanted: str = ""
    code: str | None = None
    default: Any = None

    def describe(self, default: object) -> str:
        """The text for `--help`, forms and OpenAPI. A subclass may add to it."""
        return self.help

    @property
    def has_one_default(self) -> bool:
        """Whether the default holds whatever else is asked, so that OpenAPI may state it."""
        return True


class Invalid(ValueError):
    """A refusal that the loader completes with the place: `Invalid("must be even")`.

    Raise it in an `Option.check` or a record's `__post_init__`. `at` names one of its fields.
    """

    def __init__(self, fault: str, at: str | None = None) -> None:
        super().__init__(f"{at} {fault}" if at else fault)
        self.fault, self.at = fault, at


@dataclass(frozen=True)
class Field:
    """An annotation, taken apart. `types` are the members of its union, less None."""

    types: tuple[Any, ...]
    option: Option
    nullable: bool = False
    required: bool = False
    default: Any = None
    null_is_default: bool = False

    @property
    def choices(self) -> tuple[Any, ...]:
        literals = (each for each in self.types if get_origin(each) is Literal)
        return tuple(choice for each in literals for choice in get_args(each))

    @property
    def description(self) -> str:
        return self.option.describe(self.default)


def is_record(kind: object) -> bool:
    return is_typeddict(kind) or dataclasses.is_dataclass(kind)


def null_is_default(record: Record) -> Record:
    """Mark a record in which null means the same as leaving an optional field out.

    A TypedDict still keeps the null of a field that is declared `| None`, and does not pass the
    mark on to its subclasses. A dataclass may instead set `null_is_default = True`.
    """
    record.null_is_default = True  # type: ignore[attr-defined]
    return record


@cache
def fields_of(record: Any) -> Mapping[str, Field]:
    """A record's fields by name."""
    hints, found = get_type_hints(record, include_extras=True), {}
    if is_typeddict(record):
        for name, hint in hints.items():
            field, required = field_of(hint), _is_required(record, name, hint)
            found[name] = replace(field, required=required, default=field.option.default)
    else:
        for each in dataclasses.fields(record):
            found[each.name] = replace(
                field_of(hints[each.name]),
                required=each.default is MISSING and each.default_factory is MISSING,
                default=None if each.default is MISSING else each.default,
            )
    for name, field in found.items() if hasattr(record, "null_is_default") else ():
        if not field.required and not (field.nullable and is_typeddict(record)):
            found[name] = replace(field, nullable=True, null_is_default=True)
    return found


def field_of(hint: Any) -> Field:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired):
        return field_of(arguments[0])
    if origin is Annotated:
        field = field_of(arguments[0])
        for option in arguments[1:]:
            field = replace(field, option=_merged(field.option, option))
        return field
    if origin in (Union, UnionType):
        members = tuple(each for each in arguments if each is not NoneType)
        field = field_of(members[0]) if len(members) == 1 else Field(members, Option())
        return replace(field, nullable=field.nullable or NoneType in arguments)
    return Field((hint,), Option(), nullable=hint in (Any, object, NoneType))


def _is_required(record: Any, name: str, hint: Any) -> bool:
    # `__required_keys__` does not see a NotRequired in an annotation that is written as text.
    return name in record.__required_keys__ and get_origin(hint) is not NotRequired


def _merged(inner: Option, outer: Option) -> Option:
    """The outer option, with the inner one's settings where it has none."""
    unset = (
        each.name
        for each in dataclasses.fields(Option)
        if getattr(outer, each.name) is each.default
    )
    return replace(outer, **{name: getattr(inner, name) for name in unset})
