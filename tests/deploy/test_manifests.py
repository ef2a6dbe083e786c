"""The Compose and Kubernetes files, as their own tools read them."""

import json
import re
import stat
from pathlib import Path

import pytest
import typer
import yaml

from riskline.api.operations import DRAIN_SECONDS
from riskline.cli.app import app
from riskline.webhooks.endpoints import SECRET_VARIABLE
from tests.conftest import ROOT
from tests.deploy.support import (
    DASHBOARDS,
    DEPLOY,
    compose_config,
    copy_of_deploy,
    kustomized,
    program,
    run,
)

OVERLAYS = ["base", "gpu", "production"]
SERVE = typer.main.get_command(app).commands["serve"]
DEFAULTS = {option.envvar: option.default for option in SERVE.params}
VERSION = re.search(r'^version = "(.+)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
# What a stop takes at most, after its delay: the drain, and the wait for workers.
STOP_SECONDS = DRAIN_SECONDS + 5


@pytest.fixture
def compose(tmp_path):
    return copy_of_deploy(tmp_path) / "compose"


def mounts(service):
    return {v["target"]: Path(v["source"]) for v in service["volumes"] if v["type"] == "bind"}


def pod_and_settings(objects):
    pod = objects["Deployment", "riskline"]["spec"]["template"]
    source = pod["spec"]["containers"][0]["envFrom"][0]
    return pod, objects["ConfigMap", source["configMapRef"]["name"]]["data"]


@pytest.mark.parametrize("more", [[], ["compose.gpu.yaml"]], ids=["cpu", "gpu"])
def test_the_stack_is_confined_on_loopback_and_mounts_only_files_that_exist(compose, more):
    run(compose / "make-secrets")
    config = compose_config(compose, *more)
    services = config["services"]
    assert set(services) == {"riskline", "postgres", "prometheus", "grafana"}
    for service in services.values():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert all(path.exists() for path in mounts({"volumes": []} | service).values())
    assert "ports" not in services["postgres"]
    assert all(Path(secret["file"]).stat().st_size for secret in config["secrets"].values())
    assert services["riskline"]["image"] == f"riskline:{VERSION}" + "-cuda" * bool(more)
    assert int(services["riskline"]["stop_grace_period"].removesuffix("s")) > STOP_SECONDS

    [target] = yaml.safe_load(
        mounts(services["prometheus"])["/etc/prometheus/targets.yml"].read_text()
    )
    assert target["targets"] == [f"riskline:{DEFAULTS['RISKLINE_HTTP_PORT']}"]
    assert target.get("labels") == ({"expected_device": "cuda"} if more else None)


def test_publishing_the_service_leaves_the_monitoring_on_loopback(compose):
    (compose / ".env").write_text("PUBLISH_ADDRESS=192.0.2.1\n")
    (compose / "riskline.env").write_text("RISKLINE_AUDIT_SHARE=0.01\n")
    services = compose_config(compose)["services"]
    published = {(n, p["host_ip"]) for n, s in services.items() for p in s.get("ports", [])}
    assert published == {
        ("riskline", "192.0.2.1"),
        ("prometheus", "127.0.0.1"),
        ("grafana", "127.0.0.1"),
    }
    assert services["riskline"]["environment"]["RISKLINE_AUDIT_SHARE"] == "0.01"


def test_prometheus_and_grafana_find_their_files_where_compose_mounts_them(compose, tmp_path):
    services = compose_config(compose)["services"]
    (etc := tmp_path / "etc").mkdir()
    for target, source in mounts(services["prometheus"]).items():
        (etc / Path(target).name).write_text(source.read_text())
    checked = run(program("promtool"), "check", "config", etc / "prometheus.yml")
    assert "1 rule files found" in checked
    assert "WARNING" not in checked

    grafana = mounts(services["grafana"])
    [provider] = grafana["/etc/grafana/provisioning/dashboards"].iterdir()
    folder = yaml.safe_load(provider.read_text())["providers"][0]["options"]["path"]
    assert {path.name for path in grafana[folder].iterdir()} == set(DASHBOARDS)


def test_secrets_are_random_private_kept_on_a_second_run_and_ignored_by_git(compose):
    def passwords():
        run(compose / "make-secrets", umask=0o077)
        return {path.name: path.read_text() for path in (compose / "secrets").glob("*-password")}

    first = passwords()
    assert passwords() == first
    assert len({value for value in first.values() if re.fullmatch("[0-9a-f]{48}", value)}) == 3
    assert stat.S_IMODE((compose / "secrets").stat().st_mode) == 0o700
    # The containers' users are not the files' owner.
    assert all(path.stat().st_mode & stat.S_IROTH for path in (compose / "secrets").iterdir())
    private = ["secrets/database-password", ".env", "riskline.env"]
    assert run("git", "check-ignore", *private, cwd=DEPLOY / "compose").split() == private


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_is_confined_holds_no_secret_and_leaves_time_to_drain(overlay):
    objects = kustomized(overlay)
    pod, settings = pod_and_settings(objects)
    spec, [container] = pod["spec"], pod["spec"]["containers"]
    assert "Secret" not in {kind for kind, _ in objects}
    assert spec["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["image"].removesuffix("-cuda") == f"riskline:{VERSION}"
    # Links would set RISKLINE_PORT to a URL.
    assert spec["enableServiceLinks"] is False

    delay, ready = int(settings["RISKLINE_SHUTDOWN_DELAY_SECONDS"]), container["readinessProbe"]
    assert ready["periodSeconds"] * ready["failureThreshold"] < delay
    assert delay + STOP_SECONDS < spec["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_everything_in_an_overlay_selects_the_pods_and_their_ports(overlay):
    objects = kustomized(overlay)
    pod, _ = pod_and_settings(objects)
    ports = {p["name"]: p["containerPort"] for p in pod["spec"]["containers"][0]["ports"]}
    assert ports == {"grpc": DEFAULTS["RISKLINE_PORT"], "http": DEFAULTS["RISKLINE_HTTP_PORT"]}
    selectors = [
        objects["PodDisruptionBudget", "riskline"]["spec"]["selector"]["matchLabels"],
        objects["NetworkPolicy", "riskline"]["spec"]["podSelector"]["matchLabels"],
    ]
    for name in ("riskline", "riskline-headless"):
        service = objects["Service", name]["spec"]
        assert all(ports[port["targetPort"]] == port["port"] for port in service["ports"])
        selectors.append(service["selector"])
    assert all(s and s.items() <= pod["metadata"]["labels"].items() for s in selectors)
    scaled = objects["HorizontalPodAutoscaler", "riskline"]["spec"]["scaleTargetRef"]
    assert "replicas" not in objects[scaled["kind"], scaled["name"]]["spec"]


def test_the_gpu_overlay_asks_for_a_gpu_insists_on_it_and_tells_prometheus():
    pod, settings = pod_and_settings(kustomized("gpu"))
    [container] = pod["spec"]["containers"]
    assert container["image"].endswith("-cuda")
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert settings["RISKLINE_DEVICE"] == "cuda"

    [endpoint] = kustomized("production")["PodMonitor", "riskline"]["spec"]["podMetricsEndpoints"]
    [rule] = endpoint["relabelings"]
    discovered = {
        "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", name): value
        for name, value in pod["metadata"]["labels"].items()
    }
    assert (rule["targetLabel"], discovered[rule["sourceLabels"][0]]) == ("expected_device", "cuda")


def test_the_production_overlay_carries_both_dashboards():
    carried = kustomized("production")["ConfigMap", "riskline-dashboards"]["data"]
    assert {n.removeprefix("riskline-"): json.loads(t) for n, t in carried.items()} == DASHBOARDS


def test_every_setting_that_the_deploy_files_name_is_one_that_serve_reads():
    tracked = run("git", "ls-files", "deploy", "Dockerfile", "docs/operations.md", cwd=ROOT).split()
    text = "".join((ROOT / path).read_text() for path in tracked)
    secrets = {"RISKLINE_API_KEY", SECRET_VARIABLE}
    assert set(re.findall(r"RISKLINE_[A-Z_]+", text)) - DEFAULTS.keys() == secrets


def test_the_image_gets_all_that_is_shipped_under_models():
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    let_in = {path for rule in rules if rule.startswith("!models/") for path in ROOT.glob(rule[1:])}
    assert let_in == set((ROOT / "models").iterdir())
