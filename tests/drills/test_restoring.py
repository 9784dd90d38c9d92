"""Real servers around a restore: every entry of a spool goes to the database that owns it."""

import signal

from graftwood.trees.document.format import to_document
from tests.drills.ledger import SMALL
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.trees.exports.subjects import bush


def deployment(folder, **settings):
    folder.mkdir()
    return Deployment(folder, admin_key="secret", **settings)


def add_model(server):
    tree = to_document(bush(3))
    server.client.call("POST", "/models/sizes/versions", tree, params={"promote": "production"})


def predict(server, id):
    return server.client.post("/models/sizes/predict", json={"rows": [{"id": id, "x": 9}]})


def logged(server):
    entries = server.client.call("GET", "/models/sizes/log/entries")["items"]
    return sorted(entry["id"] for entry in entries)


def test_a_spool_is_shipped_once_by_its_heir_and_never_by_a_copy(
    tmp_path, postgres_server, redis_server
):
    home, archive = tmp_path / "home", str(tmp_path / "backup.zip")
    lost, new = postgres_server.new_database(), postgres_server.new_database()
    shared = {"home": home, "broker_url": redis_server.new_database()}
    with (
        deployment(tmp_path / "original", database_url=lost, **shared) as original,
        deployment(tmp_path / "copy", spool=home / "spool") as copy,
        deployment(tmp_path / "heir", database_url=new, **shared) as heir,
    ):
        assert original.invoke("migrate").returncode == 0
        server = original.serve()
        add_model(original)
        original.client.call("PUT", "/models/sizes/log", {"id_column": "id"})
        assert predict(original, "backed up").is_success
        wait_until(lambda: logged(original) == ["backed up"], "the first entry")
        assert original.invoke("backup", archive).returncode == 0
        postgres_server.drop_database(lost)
        waiting = [f"waiting {number}" for number in range(10)]
        assert all(predict(original, id).is_success for id in waiting)

        for command in (["restore", archive], ["serve", "--port", str(copy.port)], ["worker"]):
            refused = copy.run(*command)
            assert refused.returncode == 1
            assert "spool belongs to another installation" in refused.stderr

        family = server.family()
        for process in family:
            process.send_signal(signal.SIGSTOP)
        assert heir.invoke("restore", "--take-over", archive).returncode == 0
        for process in family:
            process.send_signal(signal.SIGCONT)
        server.wait_to_say("belongs to another installation")
        assert predict(original, "refused").json()["code"] == "spool_foreign"
        assert not original.is_ready()

        heir.serve()
        assert predict(heir, "new").is_success
        wait_until(lambda: len(logged(heir)) >= 12, "the spool's entries")
        assert logged(heir) == ["backed up", "new", *waiting]
        assert heir.client.call("GET", "/models/sizes/log")["gaps"] == []


def test_a_server_starts_and_predicts_while_its_storage_is_down(tmp_path, redis_server):
    urls = {"storage_url": tmp_path / "storage", "broker_url": redis_server.new_database()}
    with Deployment(tmp_path, **urls) as service:
        assert service.invoke("migrate").returncode == 0
        server = service.serve()
        add_model(service)
        dataset = service.client.upload(file=SMALL)
        server.kill()
        (tmp_path / "storage").rename(tmp_path / "away")
        (tmp_path / "storage").touch()
        service.serve().wait_to_say("Dataset storage cannot be used")
        assert predict(service, "a").is_success
        assert service.client.get(f"/datasets/{dataset['id']}/rows").status_code == 503
        (tmp_path / "storage").unlink()
        (tmp_path / "away").rename(tmp_path / "storage")
        assert service.client.get(f"/datasets/{dataset['id']}/rows").status_code == 200
