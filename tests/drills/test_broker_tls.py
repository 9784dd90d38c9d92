"""A Redis that speaks only TLS, with a certificate for `localhost` that it signed itself."""

import subprocess
from contextlib import closing

import pytest
import redis

from graftwood.broker.client import Broker, UntrustedBrokerError
from graftwood.errors import InputError
from graftwood.jobs.submit import submit
from graftwood.settings import Settings
from tests.jobs.helpers import look, open_backend, upload
from tests.support.deployment import Deployment
from tests.support.machine import program
from tests.support.servers import Redis


class TlsRedis(Redis):
    def __init__(self):
        super().__init__()
        self.ca = self.folder / "the certificate.pem"
        command = [program("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048"]
        command += ["-subj", "/CN=drill", "-addext", "subjectAltName=DNS:localhost"]
        command += ["-keyout", "key.pem", "-out", self.ca]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        self.command += ["--port", "0", "--tls-port", str(self.port), "--tls-auth-clients", "no"]
        self.command += ["--tls-cert-file", str(self.ca), "--tls-key-file", "key.pem"]

    def answers(self):
        try:
            options = {"ssl": True, "ssl_ca_certs": self.ca, "retry": None}
            with redis.Redis("localhost", self.port, **options) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    def url(self, host="localhost", query=""):
        return f"rediss://{host}:{self.port}/{next(self.numbers)}{query.format(ca=self.ca)}"


@pytest.fixture(scope="module")
def server():
    with TlsRedis() as server:
        yield server


def publish(url, **settings):
    with closing(Broker(Settings(broker_url=url, **settings))) as broker:
        broker.publish("job_1")
        return broker.waiting()


@pytest.mark.parametrize("query", ["", "?ssl_cert_reqs=required", "?ssl_check_hostname=false"])
def test_an_unknown_authority_is_refused_with_the_remedies(server, query):
    remedies = r"self.signed.*GRAFTWOOD_BROKER_CA.*GRAFTWOOD_BROKER_VERIFY=false"
    with pytest.raises(UntrustedBrokerError, match=remedies):
        publish(server.url(query=query))


def test_a_trusted_certificate_must_be_for_the_host(server):
    assert publish(server.url(), broker_ca=server.ca) == 1
    assert publish(server.url(query="?ssl_cert_reqs=required"), broker_ca=server.ca) == 1
    with pytest.raises(UntrustedBrokerError, match="mismatch"):
        publish(server.url("127.0.0.1"), broker_ca=server.ca)


def test_verifying_can_be_turned_off(server):
    assert publish(server.url("127.0.0.1"), broker_verify=False) == 1


@pytest.mark.parametrize(
    ("host", "query"),
    [
        ("127.0.0.1", "?ssl_cert_reqs=none"),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_NONE"),
        ("127.0.0.1", "?ssl_ca_certs={ca}&ssl_check_hostname=false"),
        ("localhost", "?ssl_ca_certs={ca}"),
        ("localhost", "?ssl_cert_reqs=required&ssl_ca_certs={ca}"),
    ],
)
def test_options_in_the_url_stand(server, host, query):
    assert publish(server.url(host, query)) == 1


@pytest.mark.parametrize("name", ["absent.pem", "log"])
def test_a_file_without_certificates_is_refused(server, name):
    with pytest.raises(InputError, match="GRAFTWOOD_BROKER_CA"):
        publish(server.url(), broker_ca=server.folder / name)


def test_a_worker_says_why_it_refuses_and_works_once_it_trusts(server, tmp_path):
    settings = {"home": tmp_path, "broker_url": server.url()}
    with (
        open_backend(**settings, broker_ca=server.ca) as backend,
        Deployment(tmp_path, **settings) as deployment,
    ):
        refused = deployment.run("worker")
        assert refused.returncode == 1
        assert "GRAFTWOOD_BROKER_CA" in refused.stderr
        worker = deployment.start("worker", GRAFTWOOD_BROKER_CA=str(server.ca))
        job = submit(backend, "train", "sizes", {"dataset": upload(backend).id})
        worker.wait_for(lambda: look(backend, job).state == "succeeded", "the job succeeded")
        assert "insecure" not in worker.output
