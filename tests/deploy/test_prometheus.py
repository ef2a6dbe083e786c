"""The dashboards, the alerts and the metric reference, against a scraped service."""

import math
import re
from collections import Counter
from itertools import product

import pytest
import yaml

from riskline.bundle import shipped
from riskline.client import Transfer, Verdict
from riskline.v1.policy_pb2 import LIST_KIND_DENY
from riskline.v1.scoring_pb2 import ScoreStreamRequest
from riskline.webhooks.endpoints import SECRET_VARIABLE
from tests.conftest import ROOT
from tests.deploy.prometheus import Prometheus
from tests.deploy.support import DASHBOARDS, DEPLOY, RULES, program
from tests.support import accounts
from tests.support.load import Load
from tests.support.publisher import publishing
from tests.support.receiver import Receiver
from tests.support.server import Server, eventually
from tests.support.variants import reviews_everything, variant

VARIABLES = {"$job": "riskline", "$instance": ".*", "$model": "ethereum", "$__rate_interval": "5m"}
QUERIES = [
    (panel["title"], target)
    for dashboard in DASHBOARDS.values()
    for panel in dashboard["panels"]
    for target in panel["targets"]
]


def filled(query):
    return re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)


def scraping(server, folder):
    return Prometheus(folder, server.http.removeprefix("http://"))


def label_names(series):
    """Of all together, since Prometheus leaves an empty label out."""
    return {name for labels, _ in series for name in labels}


def firing(prometheus, name):
    """Those that have fired at any time."""
    fired = prometheus.query(
        f'max_over_time(ALERTS{{alertname="{name}", alertstate="firing"}}[1h])'
    )
    return [labels for labels, _ in fired]


@pytest.fixture(scope="module", params=[1, 2], ids=["one worker", "two workers"])
def scraped(request, tmp_path_factory):
    """A service that has had each kind of call, a shadow and audits, and its Prometheus."""
    program("prometheus")
    folder = tmp_path_factory.mktemp("scraped")
    settings = ("--workers", request.param, "--device=cpu", "--audit-share=0.2")
    settings += ("--case-due-hours=0",)
    url, secret = f"sqlite:///{folder}/riskline.db", {SECRET_VARIABLE: "A" * 32}
    with (
        Receiver() as refusing,
        Server(
            url, *settings, "--webhook", refusing.url, f"--node=base={refusing.url}", env=secret
        ) as server,
        scraping(server, folder) as prometheus,
    ):
        client = server.client
        deposit = Transfer(hash="h", sender="bad", recipient="us", amount="1", time={"seconds": 1})
        with publishing() as publisher:
            client.set_list_urls("sanctions", LIST_KIND_DENY, [publisher.serve("/", "bad")])
        client.score_transfers([deposit])
        reviews_everything(folder / "next")
        client.shadow_model(client.register_model(folder / "next"))
        with Load(server.address, callers=2, rows=20) as load:
            load.wait_for_decisions(1500)
            message = ScoreStreamRequest(request_id="one", transactions=[accounts.transaction()])
            assert len(list(client.score_stream([message]))) == 1
            # The deposit may be drawn too, and its verdict would count for another model.
            audits = [case for case in client.list_cases(model="ethereum") if case.audit]
            for case in audits[:60]:
                client.resolve_case(case, Verdict.VERDICT_ILLICIT)
            for needed in (
                "riskline_drift",
                "riskline_source_failing == 1",
                "riskline_webhook_backlog_age_seconds > 0",
                "rate(riskline_batch_rows_count[5m]) > 0",
                'rate(riskline_shadow_rows_total{outcome="compared"}[5m]) > 0',
                "riskline_audit_verdicts == 60",
            ):
                eventually(lambda needed=needed: prometheus.query(needed))
        assert not load.failures
        yield server, prometheus


def test_every_dashboard_query_returns_numbers_with_the_labels_its_legend_names(scraped):
    _, prometheus = scraped
    moment = prometheus.good_scrape()
    assert len(QUERIES) > len(DASHBOARDS) == 2
    for title, target in QUERIES:
        series = prometheus.query(filled(target["expr"]), moment)
        named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        assert any(math.isfinite(value) for _, value in series), (title, target["expr"])
        assert label_names(series) == named, (title, series)


def test_every_dashboard_variable_finds_values(scraped):
    _, prometheus = scraped
    for dashboard in DASHBOARDS.values():
        _, *queried = dashboard["templating"]["list"]
        for variable in queried:
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            values = prometheus.api(f"label/{label}/values", **{"match[]": filled(series)})
            assert any(re.fullmatch(VARIABLES[f"${variable['name']}"], own) for own in values)


def test_every_series_that_a_rule_reads_exists(scraped):
    _, prometheus = scraped
    for rule in (rule for group in RULES["groups"] for rule in group["rules"]):
        for selector in re.findall(r"[\w:]*riskline_[\w:]+(?:{[^}]*})?", rule["expr"]):
            assert eventually(lambda selector=selector: prometheus.query(selector))


def test_real_conditions_raise_their_alerts_and_a_healthy_service_raises_no_outage(scraped):
    _, prometheus = scraped
    for name in ("RisklineOnCpu", "RisklineBacklogOld", "RisklineAuditErrors"):
        eventually(lambda name=name: "ethereum" in {a["model"] for a in firing(prometheus, name)})
    for name in ("Errors", "Shedding", "Restarting", "StoreUnreadable", "VersionsDiffer"):
        assert firing(prometheus, f"Riskline{name}") == []


def test_the_docs_list_exactly_the_metrics_that_are_exposed_with_their_types_and_labels(scraped):
    server, prometheus = scraped
    exposed, moment = {}, prometheus.good_scrape()
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)$", server.get("/metrics")[1], re.MULTILINE):
        series = prometheus.query(name + "_count" * (kind == "histogram"), moment)
        assert series, name
        exposed[name] = (
            kind,
            label_names(series) - {"__name__", "job", "instance", "expected_device"},
        )
    page = (ROOT / "docs/monitoring.md").read_text()
    bullets = re.findall(r"^- \*\*(Counter|Histogram|Gauge)s(.*(?:\n  .*)*)", page, re.MULTILINE)
    assert exposed == {
        name: (kind.lower(), set(re.findall(r"\w+", labels)))
        for kind, text in bullets
        for name, labels in re.findall(r"`(riskline_\w+)([^`]*)`", text)
    }


def test_shifted_traffic_raises_the_drift_alert_and_the_real_test_rows_do_not(
    real_rows, sqlite_url, tmp_path
):
    program("prometheus")
    shifted, changed = real_rows.copy(), "total_ether_received"
    # As if a caller had started to send this one amount in gwei.
    shifted[:, accounts.NAMES.index(changed)] *= 1e9
    variant(tmp_path / "twin", name="twin")
    with (
        Server(sqlite_url, "--model", shipped.BUNDLE, "--model", tmp_path / "twin") as server,
        scraping(server, tmp_path) as prometheus,
    ):
        for model, rows in (("ethereum", real_rows), ("twin", shifted)):
            for start in range(0, len(rows), 100):
                sent = accounts.packed(rows[start : start + 100])
                server.client.score(sent, model=model, schema_id=accounts.SCHEMA_ID)
            measured = f'riskline_drift_rows{{model="{model}"}} == {len(rows)}'
            eventually(lambda measured=measured: prometheus.query(measured))

        for name in ("RisklineDrift", "RisklineReviewRate"):
            alerts = eventually(lambda name=name: firing(prometheus, name))
            assert {alert["model"] for alert in alerts} == {"twin"}
        moment = prometheus.good_scrape()
        [(worst, _)] = prometheus.query('topk(1, riskline_feature_drift{model="twin"})', moment)
        assert worst["feature"] == changed
        distances = prometheus.query("riskline_drift", moment)
        assert len(distances) == 6
        print(*(f"\n{s['model']} {s['signal']} {value:.3f}" for s, value in distances))


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_are_described_do_not_overlap_and_use_the_chosen_data_source(name):
    dashboard, covered = DASHBOARDS[name], Counter()
    [source] = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    )["datasources"]
    chooser = dashboard["templating"]["list"][0]
    assert (chooser["name"], chooser["query"]) == ("datasource", source["type"])
    for panel in dashboard["panels"]:
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        covered.update(product(range(x, x + width), range(y, y + height)))
        assert x + width <= 24
        assert panel["description"]
        assert panel["datasource"]["uid"] == "${datasource}"
    assert set(covered.values()) == {1}
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
