"""A real Prometheus on loopback, with the stack's own configuration and a faster clock."""

import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import yaml

from loadtests.plumbing.postgresql import free_port
from tests.deploy.support import DEPLOY, RULES, program
from tests.support.server import PATIENCE, eventually


class Prometheus:
    def __init__(self, folder, target):
        """It expects a GPU. Alerts do not wait out their `for`, which promtool's cases cover."""
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        [targets] = yaml.safe_load((DEPLOY / "prometheus/targets/gpu.yml").read_text())
        groups = [
            group | {"rules": [rule | {"for": "0s"} for rule in group["rules"]]}
            for group in RULES["groups"]
        ]
        for name, content in {
            "prometheus.yml": config,
            "targets.yml": [targets | {"targets": [target]}],
            "alerts.yml": {"groups": groups},
        }.items():
            (folder / name).write_text(yaml.safe_dump(content))
        self._address = f"127.0.0.1:{free_port()}"
        self._command = [
            program("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self._address}",
            "--log.level=warn",
        ]

    def __enter__(self):
        self._process = subprocess.Popen(self._command)
        try:
            eventually(self._has_scraped)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def api(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=PATIENCE) as response:
            return json.load(response)["data"]

    def query(self, expression, at=""):
        """Each series' labels and value."""
        found = self.api("query", query=expression, time=at)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def good_scrape(self):
        """Its time. On a busy machine a later scrape may time out, and hide every series."""
        [(_, moment)] = eventually(lambda: self.query("timestamp(up) and up == 1"))
        return moment

    def _has_scraped(self):
        assert self._process.poll() is None, "Prometheus stopped"
        try:
            return self.query("up == 1")
        except urllib.error.URLError:
            return False
