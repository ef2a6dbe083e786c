"""The ordinary command, started on loopback with what Compose and Kubernetes would give it."""

import http.client
import json
import shutil
import ssl
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from loadtests.plumbing.postgresql import Postgresql, programs
from riskline.client import Tls
from tests.deploy.support import DEPLOY, compose_config, copy_of_deploy, kustomized, program, run
from tests.support.accounts import transaction
from tests.support.server import Server, eventually, refusal, riskline


def is_healthy(server, env):
    """What the image's health check says."""
    port = {"RISKLINE_HTTP_PORT": str(urlsplit(server.http).port)}
    check = (sys.executable, DEPLOY / "healthcheck.py")
    return riskline(command=check, env=env | port).returncode == 0


@pytest.mark.usefixtures("postgresql")
def test_composes_secrets_and_sql_let_the_service_in_by_password_as_no_superuser(tmp_path):
    compose = copy_of_deploy(tmp_path) / "compose"
    run(compose / "make-secrets")
    config = compose_config(compose)

    def with_secrets(service, text):
        """Points `text` at a folder that has only the secrets that Compose gives this service."""
        (tmp_path / service).mkdir(exist_ok=True)
        for name in (secret["source"] for secret in config["services"][service]["secrets"]):
            shutil.copy(config["secrets"][name]["file"], tmp_path / service / name)
        return text.replace("/run/secrets", str(tmp_path / service))

    # Its own server, since it must ask for a password.
    with Postgresql() as database:
        admin, script = database.new_database(), (compose / "create-database.sql").read_text()
        script = with_secrets("postgres", script)
        run(programs() / "psql", "-v", "ON_ERROR_STOP=1", admin, input=script)
        with psycopg.connect(admin) as connection:
            role = "SELECT rolsuper FROM pg_roles WHERE rolname = 'riskline_service'"
            assert connection.execute(role).fetchone() == (False,)
            [rules] = connection.execute("SHOW hba_file").fetchone()
        database.stop("fast")
        Path(rules).write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        database.start()

        settings = json.dumps(config["services"]["riskline"]["environment"])
        settings = settings.replace("@postgres/", f"@127.0.0.1:{database.port}/")
        env = json.loads(with_secrets("riskline", settings))
        key = riskline("keys", "create", "first-admin", "--role", "admin", env=env).stdout.strip()
        with Server(env["RISKLINE_DATABASE"], env=env) as server:
            assert is_healthy(server, env)
            assert server.connect(api_key=key).score([transaction()])
            password = (compose / "secrets/database-password").read_text()
            assert password not in server.banner + server.log + json.dumps(config)
        assert not is_healthy(server, env)
        Path(env["PGSERVICEFILE"]).write_text("[riskline]\npassword=another\n")
        assert "password authentication failed" in refusal(riskline("keys", "list", env=env))


def test_kubernetes_settings_start_it_and_its_probes_tell_stopping_from_dead(tmp_path, sqlite_url):
    objects = kustomized("production")
    [spec] = objects["Deployment", "riskline"]["spec"]["template"]["spec"]["containers"]
    settings = objects["ConfigMap", spec["envFrom"][0]["configMapRef"]["name"]]["data"]
    [mount] = (mount["mountPath"] for mount in spec["volumeMounts"] if mount["name"] == "tls")
    run(
        *(program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
        *("-subj", "/CN=riskline", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-out", tmp_path / "tls.crt", "-keyout", tmp_path / "tls.key"),
    )
    # A longer delay, so that a slow machine cannot miss it.
    longer = {"RISKLINE_SHUTDOWN_DELAY_SECONDS": "600"}
    assert longer.keys() <= settings.keys()
    env = {name: value.replace(mount, str(tmp_path)) for name, value in settings.items()} | longer

    def passes(probe):
        request = spec[f"{probe}Probe"]["httpGet"]
        assert (request["scheme"], request["port"]) == ("HTTPS", "http")
        trust = ssl.create_default_context(cafile=tmp_path / "tls.crt")
        kubelet = http.client.HTTPSConnection(urlsplit(server.http).netloc, context=trust)
        with closing(kubelet):
            kubelet.request("GET", request["path"])
            return kubelet.getresponse().status == 200

    with Server(sqlite_url, env=env) as server:
        assert all(map(passes, ("startup", "readiness", "liveness")))
        assert is_healthy(server, env)
        server.process.terminate()
        eventually(lambda: not passes("readiness"))
        assert passes("liveness")
        assert not is_healthy(server, env)
        assert server.connect(tls=Tls(tmp_path / "tls.crt")).score([transaction()])
