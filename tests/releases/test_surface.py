"""The routes, commands and settings that an earlier release offered still hold."""

import json
import re

import httpx
import pytest
from flask import Flask

from graftwood.web.app import ROUTES
from graftwood.web.openapi import register_api
from tests.releases.record import FOLDER, surface

RELEASES = pytest.mark.parametrize(
    "release", [path.parent for path in FOLDER.glob("*/surface.json")], ids=lambda path: path.name
)
PROSE = {"description", "summary", "example", "tags", "info"}
NARROWING = {"required", "enum", "pattern", "minimum", "maximum", "minLength", "maxLength"}
ROLES = ["open", "predict", "edit", "admin"]
# Fields that have another type only when the request asks for it by an option.
TYPED_BY_OPTION = (
    "/schemas/Entry/properties/outcome/type",
    "/schemas/Reading/properties/types/additionalProperties/type",
    "/schemas/InvocationAnswer/properties/predictions/items/type",
)
# Where a release's document was wrong about that release.
CORRECTED = (
    # It left out what was refused all the same.
    "/Canary/properties/share/minimum",
    "/Reading/properties/types/additionalProperties/enum",
    "/monotonic/required",
    "/EditRequest/properties/edits/items/required",
    "/pruning/preview/get/parameters/query max_leaves/schema/minimum",
    "/Tree/required",
    "/Tree/properties/format/minimum",
    "/Tree/properties/missing/enum",
    "/Tree/properties/estimate/required",
    "/Feature/required",
    "/Node/required",
    "/Node/properties/children/items/minimum",
    # It left out that these may be null: in an import, and in a cut that keeps to `max_leaves`.
    "/Tree/properties/class_weights/type",
    "/Tree/properties/reading/type",
    "/Decision/properties/keep/type",
    "/Decision/properties/leaf/type",
    # It called a field read-only that no request has.
    "/Delivery/properties/payload/readOnly",
)


@pytest.fixture(scope="module")
def today():
    register_api(app := Flask(__name__), ROUTES)
    with httpx.Client(transport=httpx.WSGITransport(app)) as client:
        return surface(client, "http://localhost")


def breaks(old, new):
    """Where a surface has lost something, changed it, or begun to ask for more."""
    api = new.get("openapi", {})
    schemas = api.get("components", {}).get("schemas", {})
    answers = schemas.keys() - in_requests(old.get("openapi", {}))

    def described(schema):
        """What stands where a schema names records: their common type, with null if it may be."""
        if "$ref" in schema:
            return schemas[schema["$ref"].rpartition("/")[2]] | schema
        if "anyOf" in schema and "type" not in schema:
            types = [described(each).get("type") for each in schema["anyOf"]]
            types = list(dict.fromkeys(map(str, types)))
            first = described(schema["anyOf"][0])
            return first | {"type": types if len(types) > 1 else types[0]} | schema
        return schema

    def is_answer(place):
        found = re.search(r"/components/schemas/(\w+)", place)
        return bool(found) and found[1] in answers

    return differences(old, new, "", described, is_answer)


def in_requests(api):
    """The names of the schemas that a request may hold."""
    operations = [each for path in api.get("paths", {}).values() for each in path.values()]
    pending = [each.get("requestBody") for each in operations if isinstance(each, dict)]
    names = set()
    while pending:
        for name in set(re.findall(r"#/components/schemas/(\w+)", str(pending.pop()))) - names:
            names.add(name)
            pending.append(api["components"]["schemas"][name])
    return names


def differences(old, new, place, described, is_answer):
    if place.endswith("/parameters") and isinstance(old, list) and isinstance(new, list):
        old, new = ({f"{each['in']} {each['name']}": each for each in side} for side in (old, new))
        yield from (f"{place}/{name}" for name in new.keys() - old if new[name].get("required"))
    if isinstance(old, dict) and isinstance(new, dict):
        are_names = place.endswith("/properties")
        if "type" in old and not are_names:
            # Without this key, an object is left open.
            left_open = {
                "additionalProperties": False if old.get("additionalProperties") is False else {}
            }
            new = left_open | described(new)
        for key in old.keys() - (() if are_names else PROSE):
            yield from differences(
                old[key], new.get(key, ...), f"{place}/{key}", described, is_answer
            )
        if not are_names and not is_answer(place):  # an answer may promise more
            yield from (f"{place}/{key}" for key in (new.keys() - old) & NARROWING)
    elif place.endswith("/required") and is_answer(place) and isinstance(new, list):
        yield from (f"{place}/{name}" for name in old if name not in new)
    elif place.endswith("/enum") and isinstance(new, list):
        kept = [*new, None] if "/schemas/Upload/" in place else new
        yield from (f"{place}/{value}" for value in old if value not in kept)
    elif place.endswith("/required") and isinstance(new, list) and set(new) == set(old):
        return
    elif old != new and not any(
        is_harmless(old, new, place)
        for is_harmless in (
            is_wider_bound,
            is_lesser_role,
            is_typed_by_option,
            requires_less,
            is_form_without_null,
        )
    ):
        yield place


def is_lesser_role(old, new, place):
    if place.endswith("/x-role"):
        return new in ROLES[: ROLES.index(old)]
    return place.endswith("/security") and new == []


def is_typed_by_option(old, new, place):
    had = old if isinstance(old, list) else [old]
    return place.endswith(TYPED_BY_OPTION) and isinstance(new, list) and set(had) <= set(new)


def is_form_without_null(old, new, place):
    """No form can send a null, although documents said that an upload's fields took one."""
    return "/schemas/Upload/" in place and place.endswith("/type") and old == [new, "null"]


def requires_less(old, new, place):
    """Whether a request or a command may leave out what it had to give. An answer may not."""
    if place.startswith("/commands/"):
        return (old, new) == (True, False)
    in_request = re.search(r"/schemas/\w+Request/(properties/\w+/items/)?required$", place)
    return bool(in_request) and set(() if new is ... else new) <= set(old)


def is_wider_bound(old, new, place):
    """Whether a request may now hold more. An answer that may hold more can still break callers."""
    in_request = re.search(r"/schemas/\w+Request/|/parameters/|/requestBody/", place)
    if not in_request or not isinstance(new, int | float):
        return False
    return (place.endswith("/maximum") and new > old) or (place.endswith("/minimum") and new < old)


@RELEASES
def test_the_routes_commands_and_settings_hold(release, today):
    promised = json.loads((release / "surface.json").read_text())
    found = [each for each in breaks(promised, today) if not each.endswith(CORRECTED)]
    assert not found, "\n".join(found)


def test_only_an_answer_may_be_described_more_closely():
    def document(place, schema):
        named = {"$ref": "#/components/schemas/A"}
        schemas = {"A": schema, "B": {"type": "object", "required": ["b"]}}
        return {
            "openapi": {"paths": {"/": {"put": {place: named}}}, "components": {"schemas": schemas}}
        }

    loose = {"properties": {"a": {"type": "integer"}, "b": {"type": "object"}}, "required": ["a"]}
    close = {
        "properties": {
            "a": {"type": "integer", "minimum": 0},
            "b": {"$ref": "#/components/schemas/B"},
        },
        "required": ["a", "b"],
    }
    assert not list(breaks(document("responses", loose), document("responses", close)))
    assert list(breaks(document("responses", close), document("responses", loose)))
    assert len(list(breaks(document("requestBody", loose), document("requestBody", close)))) == 3


def test_a_break_is_told_from_an_addition():
    old = {"properties": {"a": {"type": "string", "enum": ["x"]}}, "description": "Was."}
    assert not list(
        breaks(old, {"properties": {"a": {"type": "string", "enum": ["x", "y"]}, "b": {}}})
    )
    new = {"properties": {"a": {"type": "integer", "enum": []}}, "required": ["a"]}
    assert sorted(breaks(old, new)) == ["/properties/a/enum/x", "/properties/a/type", "/required"]


def test_only_a_wider_bound_on_a_request_is_no_break():
    def schema(name, least, most):
        return {"schemas": {name: {"minimum": least, "maximum": most}}}

    assert not list(breaks(schema("TrainRequest", 1, 5), schema("TrainRequest", 0, 6)))
    assert len(list(breaks(schema("TrainRequest", 1, 5), schema("TrainRequest", 2, 4)))) == 2
    assert len(list(breaks(schema("Job", 1, 5), schema("Job", 0, 6)))) == 2


def test_only_a_lesser_role_is_no_break():
    anyone = {"x-role": "open", "security": []}
    predict, edit = ({"x-role": role, "security": [{"bearer": []}]} for role in ("predict", "edit"))
    assert not [*breaks(predict, anyone), *breaks(edit, predict)]
    assert list(breaks(predict, edit)) == ["/x-role"]
    assert sorted(breaks(anyone, predict)) == ["/security", "/x-role"]


def test_only_an_answer_with_an_option_for_it_may_gain_a_type():
    def retyped(place, new):
        return list(breaks({place[1:]: "string"}, {place[1:]: new}))

    place = TYPED_BY_OPTION[-1]
    assert not retyped(place, ["string", "number"])
    assert retyped(place, ["number", "boolean"])
    assert retyped("/schemas/Job/properties/id/type", ["string", "number"])


def test_a_versions_options_and_metrics_are_described(today):
    schemas = today["openapi"]["components"]["schemas"]
    for field, key in (("options", "growth"), ("metrics", "cross_validation")):
        record = schemas["Version"]["properties"][field]["$ref"].rpartition("/")[2]
        assert key in schemas[record]["properties"]
