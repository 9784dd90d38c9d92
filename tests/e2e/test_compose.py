"""docker-compose.yml with no Docker engine: Compose reads it; its commands run as processes."""

import os
import secrets
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support.conformance import FOLDER, check_case
from tests.support.deployment import Deployment, Process
from tests.support.machine import REPO, program, wait_until

SECRETS = {name: secrets.token_hex(24) for name in ("POSTGRES_PASSWORD", "GRAFTWOOD_ADMIN_KEY")}


@pytest.fixture(scope="module")
def compose_config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    shutil.copy(REPO / "docker-compose.yml", folder)
    has_plugin = (
        shutil.which("docker")
        and subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
    )
    compose = ["docker", "compose"] if has_plugin else [program("docker-compose")]
    outside = {name: value for name, value in os.environ.items() if name not in SECRETS}

    def config(variables):
        lines = [f"{name}={value}\n" for name, value in variables.items()]
        (folder / ".env").write_text("".join(lines))
        return subprocess.run(
            [*compose, "config"], cwd=folder, env=outside, capture_output=True, text=True
        )

    return config


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(compose_config, secret):
    result = compose_config(SECRETS | {secret: ""})
    assert result.returncode != 0
    assert secret in result.stderr


def test_settings_in_the_env_file_reach_the_containers(compose_config):
    settings = {"GRAFTWOOD_MAX_ROWS": "5", "AWS_DEFAULT_REGION": "eu-west-1"}
    settings["GRAFTWOOD_OIDC_ROLES"] = '{"model risk": "admin"}'
    held_back = {"GRAFTWOOD_HOME": "/no/volume", "GRAFTWOOD_OIDC_CLIENT_SECRET": "hunter2"}
    result = compose_config(SECRETS | settings | held_back)
    services = yaml.safe_load(result.stdout)["services"]
    for name in ("migrate", "api", "worker"):
        environment = services[name]["environment"]
        assert settings.items() <= environment.items()
        assert environment["GRAFTWOOD_HOME"] == "/data"
        for secret in ("GRAFTWOOD_ADMIN_KEY", "GRAFTWOOD_OIDC_CLIENT_SECRET"):
            assert bool(environment[secret]) == (name == "api")
    assert str(services["postgres"]["shm_size"]) in ("1gb", str(2**30))


def test_the_files_own_commands_make_a_working_service(
    compose_config, postgres_server, redis_server, tmp_path
):
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    services = yaml.safe_load(result.stdout)["services"]

    with Deployment(tmp_path, admin_key=SECRETS["GRAFTWOOD_ADMIN_KEY"]) as deployment:
        database = postgres_server.new_database()
        # All that differs from the containers: where things listen, and where they are kept.
        addresses = {
            "/data": str(tmp_path / "home"),
            "0.0.0.0": "127.0.0.1",
            "8045": str(deployment.port),
            "postgresql+psycopg://graftwood@postgres:5432/graftwood": database,
            "redis://redis:6379/0": redis_server.new_database(),
        }
        image = {k: v for k, v in deployment.environment.items() if k not in SECRETS}

        def environment(name):
            settings = {k: addresses.get(v, v) for k, v in services[name]["environment"].items()}
            for variable in ("GRAFTWOOD_DATABASE_URL", "GRAFTWOOD_BROKER_URL"):
                assert "127.0.0.1:" in settings[variable]
            return image | settings

        def start(name):
            executable, *arguments = services[name]["command"]
            assert executable == "graftwood"
            deployment.environment = environment(name)
            return deployment.start(*(addresses.get(word, word) for word in arguments))

        def is_healthy(name):
            _, executable, *arguments = services[name]["healthcheck"]["test"]
            executable = {"python": sys.executable, "graftwood": deployment.executable}[executable]
            command = [executable, *(a.replace("8045", addresses["8045"]) for a in arguments)]
            return subprocess.run(command, env=environment(name)).returncode == 0

        assert start("migrate").popen.wait(60) == 0
        assert not is_healthy("api")
        assert not is_healthy("worker")
        api = start("api")
        workers = [start("worker") for _ in range(services["worker"]["deploy"]["replicas"])]
        api.wait_for(deployment.is_ready, "it was ready")
        wait_until(lambda: is_healthy("api"), "the API's health check")
        wait_until(lambda: is_healthy("worker"), "the worker's health check", 120)

        check_case(deployment.client, FOLDER / "cases/synthetic-missing-default.json")
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(Process.stop, (api, *workers))) == [0, 0, 0]
