"""A spool that can take no more refuses, and keeps what it has."""

import resource
from contextlib import closing

import pytest

from graftwood.errors import LimitError, UnavailableError
from graftwood.log.spool.streams import streams_in
from graftwood.log.store import shipping
from graftwood.settings import Settings
from graftwood.trees.document.format import to_document
from graftwood.web.app import create_app
from tests.log.spool.host import kill, on_sqlite
from tests.trees.exports.subjects import bush


@on_sqlite
def test_a_full_spool_refuses_until_it_is_shipped(host, caplog):
    host.leave(*"abcde")  # The limit is on all the processes together.
    spool = host.spool(max_spool_bytes=streams_in(host.folder)[0].size() + 10)
    with pytest.raises(UnavailableError, match="GRAFTWOOD_MAX_SPOOL_BYTES") as refusal:
        host.answer(spool, "refused")
    assert (refusal.value.code, spool.is_refusing) == ("spool_full", True)
    assert "Logged models refuse to answer" in caplog.text
    host.shipper(spool).flush()
    assert host.do(shipping.read_figures).refusing == 1
    host.answer(spool, "f")
    assert not spool.is_refusing
    with pytest.raises(LimitError):  # which no wait would mend
        host.answer(spool, *map(str, range(100)))


@on_sqlite
def test_a_write_that_fails_halfway_keeps_none_of_its_entries(host):
    spool = host.spool()
    [first] = host.answer(spool, "a")
    large = first._replace(row=b'{"x": "%b"}' % (b"x" * 20_000))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, before[1]))
    try:
        with pytest.raises(UnavailableError, match="File too large"):
            spool.append("loans", [large] * 1000, [host.version_id()])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    host.answer(spool, "b")
    kill(spool)
    host.ship()
    assert (host.ids(), host.gaps()) == (["a", "b"], [])


@on_sqlite
def test_a_spool_that_cannot_be_written_stops_logged_models_alone(
    host, database_url, tmp_path, caplog
):
    host.folder.touch()  # a file where its folder should be
    app = create_app(Settings(home=tmp_path, database_url=database_url, admin_key="secret"))
    client, body = app.test_client(), {"rows": [{"customer": 1, "x": 1}]}
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
    with closing(app.extensions["graftwood"]) as service:
        for model in ("logged", "unlogged"):
            client.post(f"/api/v1/models/{model}/versions", json=to_document(bush(3)))
        client.put("/api/v1/models/logged/log", json={"id_column": "customer", "days": 7})
        refusal = client.post("/api/v1/models/logged/predict", json=body)
        assert (refusal.status_code, refusal.json["code"]) == (503, "spool_full")
        assert client.post("/api/v1/models/unlogged/predict", json=body).status_code == 200
        assert client.get("/readyz").json == {"status": "degraded", "spool": "full"}
        service.shipper.flush()
        assert "graftwood_spool_refusing 1" in client.get("/metrics").text
        assert f"The spool {host.folder} cannot be written" in caplog.text

        host.folder.unlink()
        assert client.post("/api/v1/models/logged/predict", json=body).status_code == 200
        assert "spool" not in client.get("/readyz").json
        service.shipper.flush()
        assert host.ids("logged") == ["1"]
        assert "graftwood_spool_refusing 0" in client.get("/metrics").text
