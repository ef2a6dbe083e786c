import csv
import io
import json
from dataclasses import replace

import pytest

from riskline.cli.retrain import _verdicts
from riskline.client import Verdict
from tests.support.accounts import BUNDLE, CLEAR, FLAG, transaction
from tests.support.casework import history, open_case
from tests.support.server import Server, refusal, riskline
from tests.support.variants import variant


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db") as running:
        yield running


@pytest.fixture
def command(server, tmp_path):
    own = {"XDG_CACHE_HOME": str(tmp_path)}
    return lambda *arguments: riskline(*arguments, "--server", server.address, env=own)


@pytest.fixture
def review(command):
    def run(*arguments):
        result = command("review", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_a_case_can_be_worked_from_the_command_line(server, review):
    case = open_case(server.client, id="007")
    [listed] = map(json.loads, review("list", "--json", "--transaction", "007").splitlines())
    assert (listed["id"], listed["transaction_id"]) == (case.id, "007")
    assert case.decision.reasons[0].feature in review("claim", case.id, "--reviewer", "first")
    refused = riskline("review", "resolve", case.id, "licit", "--server", server.address)
    assert 'held by "first"' in refusal(refused)
    for command, *rest in (["renew"], ["release"], ["comment", "odd"], ["escalate"]):
        review(command, case.id, *rest, "--reviewer", "first")
    review("resolve", case.id, "illicit", "--note", "a mixer", "--reviewer", "first")

    assert len(history(server.client, case)) == 7
    assert "a mixer" in review("show", case.id)
    assert case.id in review("list", "--state", "resolved", "--verdict", "illicit", "--csv")
    assert json.loads(review("export", case.id))["case"]["state"] == "RESOLVED"
    assert "of 1;" in review("overview")
    review("reopen", case.id)
    assert "007" in review("list")


def test_users_text_stays_text_in_spreadsheets_and_terminals(server, review):
    texts = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "[bold]x[/]\x1b[2J"]
    cases = [open_case(server.client, id=text) for text in texts]
    rows = {row["case"]: row for row in csv.DictReader(io.StringIO(review("list", "--csv")))}
    assert [rows[case.id]["transaction"] for case in cases[:5]] == [f"'{t}" for t in texts[:5]]
    shown = review("show", cases[-1].id)
    assert "[bold]x[/]" in shown
    assert "\x1b" not in shown


def test_a_verdict_is_refused_if_the_case_has_changed_since_it_was_shown(server, command, review):
    case = open_case(server.client)
    review("show", case.id)
    [flagged] = server.client.score([transaction(FLAG, id=case.transaction_id, subject_id="large")])
    assert "decision attached" in refusal(command("review", "resolve", case.id, "licit"))
    assert flagged.id in review("show", case.id)
    review("resolve", case.id, "illicit")
    assert flagged.id in command("decisions", "list", "--subject", "large").stdout
    assert "hold, by a verdict of illicit" in command("decisions", "show", flagged.id).stdout
    [exported] = json.loads(server.client.export_subject("large"))["cases"]
    assert exported["history"][-1]["details"]["decisions"] == [case.decision.id, flagged.id]


def test_late_labels_feed_retraining_and_judge_the_shadow_but_not_the_audit(
    server, command, tmp_path
):
    client, file = server.client, tmp_path / "chargebacks.csv"
    cleared, flagged = client.score([transaction(CLEAR), transaction(FLAG)])
    judged = client.resolve_case(open_case(client), Verdict.VERDICT_LICIT)
    named = [cleared.transaction_id, flagged.id, "absent", judged.transaction_id]
    rows = "".join(f"{key};Illicit;chargeback\r\n" for key in named)
    file.write_text(f"Transaction ID;Label;Source\r\n{rows}", "utf-8-sig")
    overview = client.get_overview()

    assert command("labels", "import", file).stdout.splitlines() == [
        "Added 2 labels; 0 known already, 1 unknown id, 1 conflict.",
        "Unknown: absent",
        f"Conflict: {judged.transaction_id} stays licit, by the verdict of case {judged.id}",
    ]
    assert client.get_overview() == overview
    learnt = {row.transaction_id: row.illicit for row in _verdicts(client, "ethereum")}
    assert [learnt[d.transaction_id] for d in (cleared, flagged, judged)] == [True, True, False]

    variant(
        tmp_path / "shadow", thresholds=replace(BUNDLE.manifest.thresholds, flag_probability=0.0)
    )
    client.shadow_model(client.register_model(tmp_path / "shadow"))
    report = json.loads(command("labels", "compare", "--json").stdout)
    marks = {name: (own["right"], own["missed"]) for name, own in report.items()}
    assert marks == {"as_decided": ("1", "1"), "live": ("1", "1"), "shadow": ("2", "0")}

    file.write_text("id,label\nx,perhaps\n")
    assert 'line 2: the label is "perhaps"' in refusal(command("labels", "import", file))
