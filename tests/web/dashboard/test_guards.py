"""What the pages ask before a harmful action, and what they tell a key that may not take it."""

from contextlib import closing

import httpx
import pytest

from graftwood.registry.keys import create_key
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings
from graftwood.web.app import create_app


def page(service, client, path):
    response = client.get(httpx.URL(service.url).join(path))
    assert response.status_code == 200, response.text
    return response.text


def test_an_edit_key_is_told_what_needs_an_admin(service, callers, model):
    text = page(service, callers["edit"], model)
    assert "need the admin role" in text
    assert "Delete model" not in text


@pytest.mark.parametrize("admin_key", [None, "from-the-environment"])
def test_only_the_last_admin_key_is_called_so(tmp_path, admin_key):
    settings = Settings(tmp_path, admin_key=admin_key)
    with closing(Database(settings.database_url)) as database:
        migrate(database)
        with database.transaction() as session:
            _, secret = create_key(session, "mine", "admin")
            spare, _ = create_key(session, "spare", "admin")
    app = create_app(settings)
    with closing(app.extensions["graftwood"]):
        client, headers = app.test_client(), {"Authorization": f"Bearer {secret}"}
        assert "last admin key" not in client.get("/keys", headers=headers).text
        client.delete(f"/api/v1/keys/{spare.id}", headers=headers)
        assert ("last admin key" in client.get("/keys", headers=headers).text) == (not admin_key)


def test_a_long_history_is_compared_from_production(service, admin, model, new_name):
    tree, path = admin.call("GET", f"{model}/versions/1/tree"), f"/models/{new_name}"
    for _ in range(52):
        admin.call("POST", f"{path}/versions", tree)
    for number in (1, 2):
        admin.call("PUT", f"{path}/aliases/production", {"version": number})
    assert '<option value="2" selected>2 (production)' in page(service, admin, path)
    assert "version 2 against 52" in page(service, admin, f"{path}/diff")
    assert "Rolling production back needs version 1" in page(
        service, admin, f"{path}/versions/1/use"
    )
