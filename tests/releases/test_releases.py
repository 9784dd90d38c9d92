"""What an earlier release stored still opens, and what was written against it still works."""

import gzip
import json
import pickle
import re
import shutil
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from sklearn.base import clone

from graftwood_migrations import pickles
from tests.releases.record import FOLDER, answer, estimator_rows, surface
from tests.support.client import Client
from tests.support.deployment import Deployment

RELEASES = pytest.mark.parametrize(
    "release", [path.parent for path in FOLDER.glob("*/surface.json")], ids=lambda path: path.name
)
PROSE = {"description", "summary", "example", "tags", "info"}
NARROWING = {"required", "enum", "pattern", "minimum", "maximum", "minLength", "maxLength"}
ROLES = ["open", "predict", "edit", "admin"]
# Answers that have another type only when the request asks for it by an option.
TYPED_BY_OPTION = ("/schemas/InvocationAnswer/properties/predictions/items/type",)
# Fields that answers have lost, as the changelog says.
REMOVED = ("/reading/edition",)


def changes(old, new, place=""):
    """Where an answer has lost or changed something. It may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if not f"{place}/{key}".endswith(REMOVED):
                yield from changes(old[key], new.get(key, ...), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{place}/{index}")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield place


def breaks(old, new, place=""):
    """Where a surface has lost something, changed it, or begun to ask for more."""
    if place.endswith("/parameters") and isinstance(old, list) and isinstance(new, list):
        old, new = ({f"{each['in']} {each['name']}": each for each in side} for side in (old, new))
        yield from (f"{place}/{name}" for name in new.keys() - old if new[name].get("required"))
    if isinstance(old, dict) and isinstance(new, dict):
        are_names = place.endswith("/properties")
        for key in old.keys() - (() if are_names else PROSE):
            yield from breaks(old[key], new.get(key, ...), f"{place}/{key}")
        yield from (f"{place}/{key}" for key in (new.keys() - old) & NARROWING if not are_names)
    elif place.endswith("/enum") and isinstance(new, list):
        yield from (f"{place}/{value}" for value in old if value not in new)
    elif old != new and not any(
        is_harmless(old, new, place)
        for is_harmless in (is_wider_bound, is_lesser_role, is_typed_by_option, requires_less)
    ):
        yield place


def is_lesser_role(old, new, place):
    if place.endswith("/x-role"):
        return new in ROLES[: ROLES.index(old)]
    return place.endswith("/security") and new == []


def is_typed_by_option(old, new, place):
    return place.endswith(TYPED_BY_OPTION) and isinstance(new, list) and old in new


def requires_less(old, new, place):
    """Whether a request may leave out a field that it had to give. An answer may not."""
    in_request = re.search(r"/schemas/\w+Request/required$", place)
    return bool(in_request) and set(() if new is ... else new) <= set(old)


def is_wider_bound(old, new, place):
    """Whether a request may now hold more. An answer that may hold more can still break callers."""
    in_request = re.search(r"/schemas/\w+Request/|/parameters/|/requestBody/", place)
    if not in_request or not isinstance(new, int | float):
        return False
    return (place.endswith("/maximum") and new > old) or (place.endswith("/minimum") and new < old)


@RELEASES
def test_the_routes_commands_and_settings_hold(release, embedded):
    promised = json.loads((release / "surface.json").read_text())
    assert not list(breaks(promised, surface(embedded.client, embedded.url)))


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
    [place] = TYPED_BY_OPTION
    assert not list(breaks("string", ["string", "number"], place))
    assert list(breaks("string", ["number", "boolean"], place))
    assert list(breaks("string", ["string", "number"], "/schemas/Job/properties/id/type"))


def load_plainly(path, _folder):
    return pickle.loads(path.read_bytes())


def load_converted(path, folder):
    copy = shutil.copy(path, folder)
    assert CliRunner().invoke(pickles.main, [str(copy)]).exit_code == 0
    converted = (folder / path.name).read_bytes()
    assert b"graftwood.trees" not in converted
    assert b"graftwood_migrations" not in converted
    return pickle.loads(converted)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("load", [load_plainly, load_converted])
@pytest.mark.parametrize("path", sorted(FOLDER.glob("estimators/*.pickle")), ids=lambda p: p.stem)
def test_its_pickled_estimators_predict_the_same(path, load, tmp_path):
    recorded = load(path, tmp_path)
    assert recorded
    for was in recorded:
        estimator, rows = was["estimator"], estimator_rows(was["rows"])
        assert estimator.predict(rows).tolist() == was["classes"]
        assert not list(changes(was["probabilities"], estimator.predict_proba(rows).tolist()))
        assert not list(changes(was["document"], estimator.to_document()))
        assert clone(estimator).fit(rows, was["classes"]).get_params() == estimator.get_params()


def check_store(deployment, release):
    expected = json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))
    with Client(deployment.url, expected["key"]) as client:
        traffic = client.call("GET", "/models/loans/versions/3/traffic?hours=100000")
        assert traffic["rows"] == 3
        for path, body, was in expected["answers"]:
            now = answer(client, path, body)
            if path == "/history":  # the upgrade adds its own events
                now["items"] = [e for e in now["items"] if e["action"] != "answers_changed"]
            assert not list(changes(was, now, path))
        job = client.call("POST", "/models/loans/versions/1/prune", {"pruning": {}})
        assert client.wait(job)["result"] == {"model": "loans", "version": 4}
        trees = [client.call("GET", f"/models/loans/versions/{n}/tree") for n in (1, 4)]
        assert trees[0] == trees[1]
        assert client.call("POST", "/models/loans/aliases/production/rollback")["version"] == 1


@RELEASES
def test_its_data_folder_opens(release, tmp_path):
    with ZipFile(release / "home.zip") as archive:
        archive.extractall(tmp_path / "home")
    with Deployment(tmp_path, traffic_days=100_000) as deployment:
        deployment.serve()
        check_store(deployment, release)


@RELEASES
def test_its_embedded_backup_restores_into_postgresql(release, tmp_path, postgres_server):
    url = postgres_server.new_database()
    with Deployment(tmp_path, database_url=url, traffic_days=100_000) as deployment:
        restored = deployment.run("restore", str(release / "backup.zip"))
        assert restored.returncode == 0, restored.stderr
        deployment.serve()
        check_store(deployment, release)
