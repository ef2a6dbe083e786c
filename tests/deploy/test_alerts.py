import re

import pytest
import yaml

from tests.conftest import ROOT
from tests.deploy.support import ALERTS, DEPLOY, RULES, program, run

CASES = sorted((ROOT / "tests/deploy/alerts").glob("*.yml"))


@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_alerts_fire_and_stay_quiet_as_their_cases_say(cases):
    assert "SUCCESS" in run(program("promtool"), "test", "rules", cases)


def test_every_alert_has_a_case_that_fires_and_one_that_stays_quiet():
    shown = {
        (check["alertname"], "exp_alerts" in check)
        for path in CASES
        for case in yaml.safe_load(path.read_text())["tests"]
        for check in case["alert_rule_test"]
    }
    assert shown == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_alert_links_to_its_own_runbook_entry():
    page = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"^### (Riskline\w+)$", page, re.MULTILINE)) == set(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{name.lower()}"
        assert f"### {name}\n\n{rule['labels']['severity'].title()}: " in page


def test_the_operators_rule_object_holds_the_same_rules():
    printed = yaml.safe_load(run(DEPLOY / "kubernetes/prometheus-rule", cwd="/"))
    assert (printed["kind"], printed["spec"]) == ("PrometheusRule", RULES)
