"""Records are loaded, dumped and described as their annotations say."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import numpy as np
import pytest
from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin

from graftwood.declaration import Invalid, Option
from graftwood.errors import InputError
from graftwood.schemas import describe_field, dump, load, schema_of

Share = Annotated[float, Option(above=0, below=1)]
SetClass = TypedDict("SetClass", {"op": Literal["set_class"], "class": str | None})


class Merge(TypedDict):
    op: Literal["merge"]
    children: Annotated[list[int], Option(least=2)]
    note: NotRequired[Annotated[str, Option(most=5)]]


@dataclass(frozen=True)
class Span:
    start: Annotated[int, Option(key="from")]
    to: int = 10

    def __post_init__(self):
        if self.start > self.to:
            raise Invalid("must not come after `to`", at="from")


@dataclass(frozen=True)
class Ask:
    null_is_default = True

    name: str
    folds: Annotated[int, Option("How many.", least=2, most=100)] = 10
    share: Annotated[Share | None, Option("Of the rows.")] = None
    force: bool = False
    span: Span | None = None
    weights: Literal["balanced"] | Mapping[str, Share] | None = None
    edits: tuple[SetClass | Merge, ...] = ()
    interval: tuple[float, float] | None = None
    since: datetime | None = None
    extra: Any = None


FULL = {
    "name": "a",
    "folds": 3,
    "share": 0.5,
    "force": True,
    "span": {"from": 1, "to": 2},
    "weights": {"yes": 0.25},
    "edits": [{"op": "set_class", "class": None}, {"op": "merge", "children": [1, 2]}],
    "interval": [0.0, 1.5],
    "since": "2024-03-31T00:00:00+00:00",
    "extra": {"any": [None]},
}


def test_a_record_survives_loading_and_dumping():
    ask = load(Ask, FULL)
    assert (ask.span, ask.since) == (Span(1, 2), datetime(2024, 3, 31, tzinfo=UTC))
    assert ask.edits == tuple(FULL["edits"])
    assert dump(Ask, ask) == FULL


def test_null_asks_for_the_default_only_where_the_record_says_so():
    assert load(Ask, {"name": "a", "folds": None}) == Ask("a")
    with pytest.raises(InputError, match=r"^span\.to must be a whole number"):
        load(Span, {"from": 1, "to": None}, "span")


def test_numpy_numbers_become_plain_ones():
    ask = load(Ask, {"name": "a", "folds": np.int64(3), "share": np.float32(0.5)})
    assert (type(ask.folds), type(ask.share)) == (int, float)


@pytest.mark.parametrize(
    ("given", "detail"),
    [
        ({"name": None}, "name must be text."),
        ({"name": "a\0"}, "name must not hold a NUL character."),
        ({"folds": 1}, "folds must be a whole number from 2 to 100, not 1."),
        ({"folds": 2.5}, "folds must be a whole number from 2 to 100, not 2.5."),
        ({"folds": "3"}, "folds must be a whole number from 2 to 100, not '3'."),
        ({"share": True}, "share must be a number that is above 0 and below 1, not True."),
        ({"force": 1}, "force must be true or false, not 1."),
        ({"span": []}, "span must be an object, not []."),
        ({"span": {}}, "span.from must be given."),
        ({"span": {"from": 11}}, "span.from must not come after `to`."),
        ({"weights": "even"}, "weights must be balanced or an object, not 'even'."),
        ({"weights": {"a": None}}, "weights['a'] must be a number that is above 0 and below 1."),
        ({"edits": [{"op": []}]}, "edits[0].op must be one of set_class, merge."),
        (
            {"edits": [{"op": "merge", "children": [1]}]},
            "edits[0].children must have at least 2 items, not 1.",
        ),
        ({"interval": [1]}, "interval must have 2 items."),
        ({"interval": [1, float("nan")]}, "interval[1] must be a number, not nan."),
        ({"since": "May"}, "since must be like 2024-03-31 or 2024-03-31T14:30Z, not 'May'."),
    ],
)
def test_a_refusal_names_the_place(given, detail):
    with pytest.raises(InputError) as refusal:
        load(Ask, {"name": "a"} | given)
    assert (refusal.value.code, refusal.value.detail) == ("invalid_option", detail)


def test_an_unknown_key_is_refused_with_a_hint_or_dropped_on_request():
    with pytest.raises(InputError) as refusal:
        load(Ask, {"fold": 3}, whole="body")
    assert refusal.value.code == "unknown_option"
    assert refusal.value.detail == "The body has no option 'fold'. Did you mean 'folds'?"
    given = {"name": "a", "x": 1, "span": {"from": 1, "x": 1}}
    assert load(Ask, given, drop_unknown=True) == Ask("a", span=Span(1))
    with pytest.raises(InputError, match="It takes from, to") as refusal:
        load(list[Span], [{"x": 1}], "spans", code="invalid_edit")
    assert refusal.value.code == "invalid_edit"


def test_a_query_gives_every_value_as_text():
    given = {"name": "7", "folds": "3", "force": "true", "interval": "[1, 2]"}
    assert load(Ask, given, text=True) == Ask("7", 3, force=True, interval=(1, 2))
    with pytest.raises(InputError, match="force must be true or false"):
        load(Ask, {"name": "a", "force": "maybe"}, text=True)


def test_an_answer_is_dumped_from_any_object():
    class Answer(TypedDict):
        version: Annotated[int, Option(source="number")]
        twice: Annotated[int, Option(source=lambda row: row.number * 2)]
        created_at: datetime
        span: NotRequired[Span]
        edit: Annotated[Merge, Option(stored=True)]

    row = SimpleNamespace(
        number=2, created_at=datetime(2024, 1, 1, tzinfo=UTC), span=None, edit={"x": 1}, secret=1
    )
    when = "2024-01-01T00:00:00+00:00"
    assert dump(Answer, row) == {"version": 2, "twice": 4, "created_at": when, "edit": {"x": 1}}


def test_openapi_describes_every_field():
    plugin = MarshmallowPlugin()
    spec = APISpec("t", "1", "3.1.0", [plugin])
    plugin.converter.add_attribute_function(describe_field)
    spec.components.schema("Ask", schema=schema_of(Ask))
    schemas = spec.to_dict()["components"]["schemas"]
    fields = schemas["Ask"]["properties"]
    assert schemas["Ask"]["required"] == ["name"]
    assert fields["folds"] == {
        "type": ["integer", "null"],
        "description": "How many.",
        "default": 10,
        "minimum": 2,
        "maximum": 100,
    }
    assert fields["edits"]["items"] == {
        "anyOf": [{"$ref": f"#/components/schemas/{name}"} for name in ("SetClass", "Merge")]
    }
    assert fields["interval"]["prefixItems"] == [{"type": "number"}] * 2
    assert list(schemas["Span"]["properties"]) == ["from", "to"]
