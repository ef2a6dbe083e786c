"""The deploy files, and the programs that read them."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.server import environment

DEPLOY = ROOT / "deploy"
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
ALERTS = {r["alert"]: r for group in RULES["groups"] for r in group["rules"] if "alert" in r}
DASHBOARDS = {
    path.name: json.loads(path.read_text())
    for path in sorted((DEPLOY / "grafana/dashboards").glob("*.json"))
}


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed (see docs/development.md)")


def run(*command, **options):
    """The output of a command that has to succeed."""
    options = {"env": environment()} | options
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compose_config(folder, *files):
    flags = (f"--file={folder / name}" for name in ("compose.yaml", *files))
    return json.loads(run(program("docker-compose"), *flags, "config", "--format=json"))


def kustomized(overlay):
    """Its objects, by kind and name."""
    built = run(program("kustomize"), "build", DEPLOY / "kubernetes" / overlay)
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(built)}


def copy_of_deploy(folder):
    """Without the secrets and settings of whoever runs the stack from this checkout."""
    private = shutil.ignore_patterns("secrets", "*.env")
    return shutil.copytree(DEPLOY, folder / "deploy", ignore=private)
