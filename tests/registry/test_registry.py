from datetime import UTC, datetime
from functools import partial

import pytest
from sqlalchemy import delete, select

from graftwood.errors import InputError, NotFoundError
from graftwood.registry import aliases, datasets, keys, models, versions
from graftwood.registry.models import current_revision
from graftwood.registry.records import Key, Version
from graftwood.serving.catalog import load_snapshot
from tests.registry.helpers import race

TREE = {"classes": ["né\0", "b"], "nodes": [{"counts": [1.5, 2]}]}
DRAFT = versions.Draft("ds_1", {"target": "né\0"}, {}, [], {"pruned": versions.pack(TREE)})


def test_a_version_keeps_what_it_was_given(do):
    version = do(versions.add_version, "golf", DRAFT, created_by="key_1")
    found = do(versions.get_version, "golf", 1)
    assert (found.id, found.options, found.created_by) == (version.id, DRAFT.options, "key_1")
    assert abs(datetime.now(UTC) - version.created_at).total_seconds() < 3600
    assert do(versions.read_document, version.id, "pruned") == TREE


def test_numbers_and_ids_are_not_used_again(do):
    first = do(versions.add_version, "golf", DRAFT)
    do(lambda session: session.execute(delete(Version)))
    second = do(versions.add_version, "golf", DRAFT)
    assert second.number == 2
    with pytest.raises(NotFoundError):
        do(versions.read_json, first.id, "pruned")


def test_racing_versions_of_a_new_model_are_numbered_in_turn(do):
    made = race(*[partial(do, versions.add_version, "golf", DRAFT)] * 12)
    assert sorted(version.number for version in made) == list(range(1, 13))
    seen, cursor = [], None
    for _ in range(3):
        page = do(versions.list_versions, "golf", cursor, 4)
        seen, cursor = seen + [version.number for version in page.items], page.next
    assert (seen, cursor) == (list(range(12, 0, -1)), None)


def test_aliases_move_and_latest_follows_by_itself(do):
    ids = [do(versions.add_version, "golf", DRAFT).id for _ in range(3)]
    do(models.ensure_model, "empty")
    race(*[partial(do, aliases.set_alias, "golf", "production", number) for number in (1, 2, 3)])
    for alias in ("production", "staging", "old"):
        do(aliases.set_alias, "golf", alias, 2)
    do(aliases.delete_alias, "golf", "old")
    expected = {"golf": {"production": 2, "staging": 2, "latest": 3}, "empty": {}}
    assert do(aliases.aliases_of, ["golf", "empty"]) == do(load_snapshot).aliases == expected
    assert do(load_snapshot).versions == {"golf": dict(enumerate(ids, 1)), "empty": {}}
    for alias in ("latest", "Prod", "a\n"):
        with pytest.raises(InputError):
            do(aliases.set_alias, "golf", alias, 1)


def test_every_change_that_serving_must_see_raises_the_revision(do):
    key, _ = do(keys.create_key, "app", "predict")
    for change in [
        (models.ensure_model, "golf"),
        (versions.add_version, "golf", DRAFT),
        (aliases.set_alias, "golf", "staging", 1),
        (aliases.delete_alias, "golf", "staging"),
        (keys.create_key, "other", "edit"),
        (keys.revoke_key, key.id),
    ]:
        before = do(load_snapshot).revision
        do(*change)
        assert do(current_revision) > before, change


def test_a_key_is_stored_hashed_and_ends_when_revoked(do):
    key, secret = do(keys.create_key, "app", "edit")
    assert secret not in str(do(lambda session: session.execute(select(Key.__table__)).all()))
    caller = do(load_snapshot).callers[keys.digest(secret)]
    assert [caller.has_role(role) for role in keys.ROLES] == [True, True, False]
    revoked_at = do(keys.revoke_key, key.id).revoked_at
    assert do(keys.revoke_key, key.id).revoked_at == revoked_at is not None
    assert do(load_snapshot, "given").callers == {keys.digest("given"): keys.ENVIRONMENT_ADMIN}


def test_servers_that_start_together_make_one_admin_key(do):
    secrets = race(*[partial(do, keys.create_first_admin_key)] * 4)
    assert sum(secret is not None for secret in secrets) == len(do(keys.list_keys).items) == 1


def test_odd_names_and_numbers_are_refused_and_never_reach_the_driver(do):
    do(models.ensure_model, "golf")
    for lookup in [
        (models.get_model, "a\0"),
        (datasets.get_dataset, "\ud800"),
        (keys.revoke_key, "\0"),
        (versions.get_version, "golf", 10**30),
        (aliases.set_alias, "golf", "staging", 1),
        (aliases.delete_alias, "golf", "staging"),
    ]:
        with pytest.raises(NotFoundError):
            do(*lookup)
    for request in [
        (versions.list_versions, "golf", "9" * 30),
        (models.list_models, "\0"),
        (keys.create_key, "a\0", "edit"),
        (keys.create_key, "app", "owner"),
    ]:
        with pytest.raises(InputError):
            do(*request)
