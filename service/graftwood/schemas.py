"""Loading, dumping and describing typed records, through marshmallow schemas derived from them.

See `graftwood.declaration` for how a record is declared. A dataclass is built by its constructor
or, if it has one, by the class method `from_options(given)`, which can tell what was left out.
"""

import math
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass, replace
from datetime import UTC, date, datetime
from difflib import get_close_matches
from functools import cache
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin, overload

import orjson
from marshmallow import Schema, ValidationError, fields, missing, post_load, pre_load, validate
from marshmallow.exceptions import SCHEMA

from graftwood.declaration import Field, Invalid, Option, field_of, fields_of, is_record
from graftwood.errors import InputError

T = TypeVar("T")
LARGEST_WHOLE = 2**63 - 1
JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}
LENGTH_KEYS: dict[object, tuple[str, ...]] = {
    str: ("minLength", "maxLength"),
    **dict.fromkeys((list, tuple, Sequence), ("minItems", "maxItems")),
}


class Mode(NamedTuple):
    text: bool = False
    drop_unknown: bool = False


@overload
def load(
    kind: type[T],
    given: object,
    place: str = ...,
    *,
    whole: str = ...,
    code: str | None = ...,
    text: bool = ...,
    drop_unknown: bool = ...,
) -> T: ...
@overload
def load(kind: object, given: object, place: str = ..., **settings: Any) -> Any: ...
def load(  # type: ignore[misc]
    kind: Any,
    given: object,
    place: str = "",
    *,
    whole: str = "request",
    code: str | None = None,
    text: bool = False,
    drop_unknown: bool = False,
) -> Any:
    """Check `given` against a record or any other annotation, and return it as that type.

    The first fault is raised as an `InputError`, whose code is `unknown_option` or `invalid_option`
    unless `code` is given. It names the field's path, which begins with `place`; with no path, it
    speaks of the `whole`. With `text`, values are strings, as in a query or a form, and those of
    lists and objects are JSON. `drop_unknown` is for stored documents, whose text may hold NUL.
    """
    try:
        return _loader(kind, Mode(text, drop_unknown)).deserialize(given)
    except ValidationError as error:
        path, fault = _first_fault(error, place)
    stop = "" if fault.endswith("?") else "."
    code = code or getattr(fault, "code", "invalid_option")
    raise InputError(str(code), f"{path or f'The {whole}'} {fault}{stop}")


def dump(kind: object, value: object) -> Any:
    """`value` as JSON of this type. A record's fields may be read from any object or mapping."""
    return _loader(kind, Mode())._serialize(value, None, None)


def schema_of(record: Any, *, text: bool = False) -> type[Schema]:
    """A record's marshmallow schema, for OpenAPI. It has the record's name."""
    return _schema(record, Mode(text))


def describe_field(
    converter: Any, field: "fields.Field[Any]", ret: dict[str, Any]
) -> dict[str, Any]:
    """What apispec cannot tell by itself. Give it to its converter's `add_attribute_function`."""
    if isinstance(field, _Declared) and field.mode.text:
        if field.shape is not object:  # a list or an object, as JSON text
            for key in ("items", "additionalProperties", "$ref", "anyOf"):
                ret.pop(key, None)
            return {"type": "string"}
        # A query or a form has no null.
        if isinstance(ret.get("type"), list):
            ret["type"] = ret["type"][0]
        if "enum" in ret:
            ret["enum"] = [each for each in ret["enum"] if each is not None]
    if isinstance(field, _Union):
        members = [converter.field2property(each) for each in field.members]
        return {"anyOf": members + [{"type": "null"}] * field.allow_none}
    if isinstance(field, _Tuple):
        return {"prefixItems": [converter.field2property(each) for each in field.tuple_fields]}
    return {}


class _CodedFault(str):
    """A fault that has an error code of its own."""

    code = "unknown_option"


def _first_fault(error: ValidationError, path: str = "") -> tuple[str, str]:
    """The place and the words of the first of marshmallow's nested messages."""
    faults: Any = error.messages
    while isinstance(faults, dict):
        step, faults = next(iter(faults.items()))
        if isinstance(step, int):
            path += f"[{step}]"
        elif step != SCHEMA:
            path += step if step.startswith("[") or not path else f".{step}"
    return path, faults[0]


class _Record(Schema):
    record: Any
    mode: Mode

    @pre_load
    def _known_keys(self, given: Mapping[Any, Any], **_: Any) -> dict[str, Any]:
        known = {each.option.key or name: each for name, each in fields_of(self.record).items()}
        for key in () if self.mode.drop_unknown else given:
            if key not in known:
                nearest = get_close_matches(str(key)[:100].lower(), known, n=1)
                takes = f"It takes {', '.join(known) or 'none'}"
                hint = f"Did you mean {nearest[0]!r}?" if nearest else takes
                raise ValidationError(_CodedFault(f"has no option {key!r:.100}. {hint}"))
        return {
            key: value
            for key, value in given.items()
            if key in known and not (value is None and known[key].null_is_default)
        }

    @post_load(pass_original=True)
    def _build(self, loaded: dict[str, Any], given: Mapping[str, Any], **_: Any) -> Any:
        if is_dataclass(self.record):
            build: Any = getattr(self.record, "from_options", None)
            return build(loaded) if build else self.record(**loaded)  # type: ignore[operator]
        return {key: loaded[key] for key in given if key in loaded} | loaded  # in the given order

    def get_attribute(self, obj: Any, attr: str, default: Any) -> Any:
        field = fields_of(self.record)[attr]
        source = field.option.source or attr
        if callable(source):
            value = source(obj)
        elif isinstance(obj, Mapping):
            value = obj.get(source, default)
        else:
            value = getattr(obj, source, default)
        return missing if value is None and not (field.nullable or field.required) else value


class _Declared(fields.Field[Any]):
    """What all derived fields share. `wanted` ends the sentence "It must be ..."."""

    wanted = "an object"
    shape: Any = Mapping

    def __init__(self, field: Field, mode: Mode, *arguments: Any) -> None:
        self.kind, self.option, self.mode = field.types[0], field.option, mode
        about: dict[str, Any] = {"description": field.description} if field.description else {}
        if self.option.example is not ...:
            about["example"] = self.option.example
        lengths = LENGTH_KEYS.get(get_origin(self.kind) or self.kind, ())
        ends = zip(lengths, (self.option.least, self.option.most), strict=False)
        about |= {key: end for key, end in ends if end is not None}
        if type(field.default) in JSON_TYPES and self.option.has_one_default:
            about["default"] = field.default
        super().__init__(
            *arguments,
            required=field.required,
            allow_none=field.nullable,
            data_key=self.option.key,
            metadata=about,
        )

    def make_error(self, key: str, **_: Any) -> ValidationError:
        return ValidationError(
            "must be given" if key == "required" else f"must be {self.option.wanted or self.wanted}"
        )

    def refusal(self, value: object) -> Invalid:
        # reprlib stops a few levels down, where repr would overflow the stack on deep JSON.
        given = reprlib.repr(value) if isinstance(value, list | dict) else repr(value)
        return Invalid(f"must be {self.option.wanted or self.wanted}, not {given:.100}")

    def read(self, value: Any) -> Any:
        """Check a list or an object, and all that is in it."""
        if self.mode.text and isinstance(value, str):
            try:
                value = orjson.loads(value)
            except ValueError as error:
                raise Invalid(f"must be JSON: {error}") from None
        if not isinstance(value, self.shape):
            raise self.refusal(value)
        if not _within(len(value), self.option):
            raise Invalid(f"must have {_limits(self.option)} items, not {len(value):,}")
        return super()._deserialize(value, None, None)

    def _deserialize(self, value: Any, *_: Any, **__: Any) -> Any:
        try:
            value = (self.option.parse or self.read)(value)
            if self.option.check:
                self.option.check(value)
        except Invalid as error:
            failure = ValidationError({error.at or SCHEMA: [error.fault]})
        except ValidationError as error:
            failure = error
        else:
            return value
        if not self.option.code:
            raise failure
        path, words = _first_fault(failure)
        fault = _CodedFault(words)
        fault.code = self.option.code
        raise ValidationError({path or SCHEMA: [fault]})

    def _serialize(self, value: Any, *arguments: Any, **more: Any) -> Any:
        is_json = self.option.stored or self.option.shape
        return value if is_json else super()._serialize(value, *arguments, **more)


class _Nested(_Declared, fields.Nested):  # type: ignore[misc]
    def read(self, value: Any) -> Any:
        loaded = super().read(value)
        return dict(value) if self.option.shape and is_dataclass(loaded) else loaded


class _List(_Declared, fields.List[Any]):
    wanted, shape = "a list", list | tuple

    def read(self, value: Any) -> Any:
        items = super().read(value)
        return tuple(items) if get_origin(self.kind) is tuple else items


class _Tuple(_Declared, fields.Tuple):
    wanted, shape = "a list", list | tuple

    def __init__(self, field: Field, mode: Mode, members: Sequence[_Declared]) -> None:
        super().__init__(field, mode, members)
        self.metadata = {**self.metadata, "type": "array"}
        self.validate_length = validate.Length(equal=len(members), error="must have {equal} items")

    def _serialize(self, value: Any, *arguments: Any, **more: Any) -> Any:
        return value and list(super()._serialize(value, *arguments, **more))


class _Mapping(_Declared, fields.Dict):
    def read(self, value: Any) -> Any:
        try:
            return super().read(value)
        except ValidationError as error:
            key, faults = next(iter(error.messages_dict.items()))
            (fault, *_) = dict(faults).values()
            raise ValidationError({f"[{key!r:.100}]": fault}) from None


class _Scalar(_Declared):
    """Text, a number, a truth value, a time or a choice. Any other class is checked by instance."""

    shape = object

    def __init__(self, field: Field, mode: Mode) -> None:
        self.choices, option = field.choices, field.option
        kind = type(self.choices[0]) if self.choices else field.types[0]
        if kind is int and option.least is None and option.above is None:
            option = replace(option, least=0)
        super().__init__(replace(field, types=(kind,), option=option), mode)
        limits, about = _limits(option), dict(self.metadata)
        if kind in JSON_TYPES:
            about["type"] = JSON_TYPES[kind]
        if self.choices:
            about["enum"] = [*self.choices, *[None] * field.nullable]
            self.wanted = "one of " * (len(self.choices) > 1) + ", ".join(map(str, self.choices))
        elif kind in (int, float):
            keys = "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"
            ends = option.least, option.most, option.above, option.below
            about |= {
                key: end
                for key, end in zip(keys, ends, strict=True)
                if end not in (None, -math.inf)
            }
            joint = "from" if " to " in limits else "that is"
            self.wanted = "a whole number" if kind is int else "a number"
            self.wanted += f" {joint} {limits}" if limits else ""
        elif kind is str:
            self.wanted = f"text of {limits} characters" if limits else "text"
        elif kind is datetime:
            about |= {"type": "string", "format": "date-time"}
            self.wanted = "like 2024-03-31 or 2024-03-31T14:30Z"
        elif kind is date:
            about |= {"type": "string", "format": "date"}
            self.wanted = "a date like 2024-03-31"
        else:
            self.wanted = "true or false" if kind is bool else f"a {kind.__name__}"
            if mode.text and kind not in (bool, Any, object, dict):  # a form's file
                about |= {"type": "string", "format": "binary"}
        self.metadata = about

    def read(self, given: Any) -> Any:
        with suppress(ValueError, OverflowError):
            value = self._converted(given)
            if value is not missing and (not self.choices or value in self.choices):
                return value
        if isinstance(given, str) and "\0" in given:
            raise Invalid("must not hold a NUL character")
        raise self.refusal(given)

    def _converted(self, value: Any) -> Any:
        kind, is_text = self.kind, isinstance(value, str)
        if kind in (int, float):
            number: Any = kind(value) if is_text and self.mode.text else value
            if isinstance(number, bool) or not isinstance(number, Real):
                return missing
            real: Any = number
            fits = abs(real) <= LARGEST_WHOLE and real == int(real) if kind is int else True
            is_valid = fits and math.isfinite(real) and _within(real, self.option)
            return kind(real) if is_valid else missing
        if kind is str:
            allows_nul = self.option.allows_nul or self.mode.drop_unknown
            is_text = is_text and (allows_nul or "\0" not in value)
            is_valid = is_text and _within(len(value), self.option)
            return value if is_valid else missing
        if kind is datetime and is_text:
            moment = datetime.fromisoformat(value)
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        if kind is date and is_text:
            return date.fromisoformat(value)
        if kind is bool and is_text and self.mode.text:
            is_true = value in fields.Boolean.truthy
            return is_true if is_true or value in fields.Boolean.falsy else missing
        return value if kind is Any or isinstance(value, kind) else missing

    def _serialize(self, value: Any, *_: Any, **__: Any) -> Any:
        return value.isoformat() if isinstance(value, date) else value


class _Union(_Declared):
    """One of several types. Records that all have a field of choices are told apart by it."""

    shape = object

    def __init__(self, field: Field, mode: Mode) -> None:
        super().__init__(field, mode)
        self.members = [_loader(each, mode) for each in field.types]
        self.wanted = " or ".join(dict.fromkeys(each.wanted for each in self.members))
        self.tag, self.by_tag = _tagged(self.members)

    def read(self, value: Any) -> Any:
        if self.tag and isinstance(value, Mapping):
            if not isinstance(tag := value.get(self.tag), str) or tag not in self.by_tag:
                raise Invalid(f"must be one of {', '.join(self.by_tag)}", at=self.tag)
            return self.by_tag[tag].deserialize(value)
        faults = []
        for member in self.members:
            try:
                return member.deserialize(value)
            except ValidationError as error:
                if member.shape is not object and isinstance(value, member.shape):
                    faults.append((_keys_in_common(member, value), error))
        if faults:  # the member that is most like the value says best what is wrong
            raise max(faults, key=lambda each: each[0])[1]
        raise self.refusal(value)

    def _serialize(self, value: Any, *_: Any, **__: Any) -> Any:
        if self.option.stored:
            return value
        if is_dataclass(value) or isinstance(value, date):
            return dump(type(value), value)
        return value


def _tagged(members: Sequence[_Declared]) -> tuple[str | None, dict[str, _Declared]]:
    if not all(isinstance(each, _Nested) for each in members):
        return None, {}
    for name, first in fields_of(members[0].kind).items():
        tags = [getattr(fields_of(each.kind).get(name), "choices", ()) for each in members]
        by_tag = {tag: each for each, own in zip(members, tags, strict=True) for tag in own}
        if all(tags) and len(by_tag) == sum(map(len, tags)):
            return first.option.key or name, by_tag
    return None, {}


def _keys_in_common(member: _Declared, value: Any) -> int:
    declared = fields_of(member.kind) if isinstance(member, _Nested) else {}
    return sum((field.option.key or name) in value for name, field in declared.items())


def _within(number: float, option: Option) -> bool:
    return not (
        (option.least is not None and number < option.least)
        or (option.most is not None and number > option.most)
        or (option.above is not None and number <= option.above)
        or (option.below is not None and number >= option.below)
    )


def _limits(option: Option) -> str:
    if option.least is not None and option.most is not None:
        return f"{option.least:,} to {option.most:,}"
    words = "at least", "above", "at most", "below"
    ends = zip(words, (option.least, option.above, option.most, option.below), strict=True)
    return " and ".join(f"{word} {end:,}" for word, end in ends if end is not None)


@cache
def _schema(record: Any, mode: Mode) -> type[Schema]:
    declared = {name: _derive(field, mode) for name, field in fields_of(record).items()}
    schema = _Record.from_dict(dict(declared), name=record.__name__)
    schema.record, schema.mode = record, mode  # type: ignore[attr-defined]
    return schema


@cache
def _loader(hint: Any, mode: Mode) -> _Declared:
    return _derive(field_of(hint), mode)


def _derive(field: Field, mode: Mode) -> _Declared:
    if field.option.shape:
        field = replace(field, types=field_of(field.option.shape).types)
    if len(field.types) > 1:
        return _Union(field, mode)
    (kind,) = field.types
    if is_record(kind):
        return _Nested(field, mode, lambda: _schema(kind, mode)())  # late: it may hold itself
    origin = get_origin(kind)
    if origin in (None, Literal):
        return _Scalar(field, mode)
    arguments = (each for each in get_args(kind) if each is not ...)
    inner = [_derive(field_of(each), mode._replace(text=False)) for each in arguments]
    if issubclass(origin, Mapping):
        return _Mapping(field, mode, *inner)
    if origin is tuple and ... not in get_args(kind):
        return _Tuple(field, mode, inner)
    return _List(field, mode, *inner)
