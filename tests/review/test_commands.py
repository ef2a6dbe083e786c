import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from riskline.cli.retrain import _verdicts
from riskline.client import LateLabel, ListKind, Verdict
from tests.support.accounts import BUNDLE, CLEAR, FLAG, fresh_id, transaction
from tests.support.casework import history, open_case
from tests.support.server import Server, refusal, riskline
from tests.support.transfers import fresh_address, message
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


def test_a_row_of_the_list_vouches_only_for_what_it_showed(server, command, review):
    joined, escalated, plain = (open_case(server.client) for _ in range(3))
    server.client.score([transaction(FLAG, id=joined.transaction_id)])
    review("list", "--order", "newest")
    server.client.escalate_case(escalated)
    assert "several decisions" in refusal(command("review", "resolve", joined.id, "licit"))
    assert "case escalated" in refusal(command("review", "resolve", escalated.id, "licit"))
    review("resolve", plain.id, "inconclusive")
    assert "review reopen" in refusal(command("review", "open", plain.decision.id))


def test_a_case_and_its_decision_show_the_amount_the_path_and_the_label(server, command, review):
    client, (thief, mule, exchange) = server.client, (fresh_address() for _ in range(3))
    client.import_list("thieves", ListKind.LIST_KIND_DENY, {thief: ""})
    denied, exposed = client.score_transfers(
        [message(thief, mule, 8.25, 1), message(mule, exchange, 1.5, 2)]
    )
    client.import_labels([LateLabel(id=exposed.id, verdict=Verdict.VERDICT_ILLICIT, note="police")])
    for shown in (review("show", exposed.case_id), command("decisions", "show", exposed.id).stdout):
        for text in ("1.5 ETH", "100.0%", "1 hop from", thief, "8.25 ETH", "late label", "police"):
            assert text in shown
    assert "thieves" in command("decisions", "show", denied.id).stdout
    client.import_list("mules", ListKind.LIST_KIND_DENY, {mule: ""})
    assert "deny list mules" in review("show", exposed.case_id).partition("listed")[2]


def test_a_label_is_not_guessed_where_the_file_or_the_id_is_ambiguous(server, command, tmp_path):
    file, name = tmp_path / "labels.csv", fresh_id()
    one, other = server.client.score(transaction(CLEAR, id=name, subject_id=own) for own in "ab")
    file.write_text(f"decision_id,label\n{one.id},0\n{one.id},1\n")
    assert "line 3: an earlier row gives" in refusal(command("labels", "import", file))
    file.write_text(f"decision_id,transaction_id,label\n,{name},1\n{one.id},,1\n")
    assert f"{name} was scored for several subjects" in command("labels", "import", file).stdout
    late = [server.client.get_decision(own.id).late_label.verdict for own in (one, other)]
    assert late == [Verdict.VERDICT_ILLICIT, Verdict.VERDICT_UNSPECIFIED]


def test_late_labels_feed_retraining_and_judge_the_shadow_but_not_the_audit(
    server, command, tmp_path
):
    def marks():
        report = json.loads(command("labels", "compare", "--json").stdout)
        return {name: np.array([int(x["right"]), int(x["missed"])]) for name, x in report.items()}

    client, file = server.client, tmp_path / "chargebacks.csv"
    variant(
        tmp_path / "shadow", thresholds=replace(BUNDLE.manifest.thresholds, flag_probability=0.0)
    )
    client.shadow_model(client.register_model(tmp_path / "shadow"))
    cleared, flagged = client.score([transaction(CLEAR), transaction(FLAG)])
    judged = client.resolve_case(open_case(client), Verdict.VERDICT_LICIT)
    named = [cleared.transaction_id, flagged.id, "absent", judged.transaction_id]
    rows = "".join(f"{key};Illicit;chargeback\r\n" for key in named)
    file.write_text(f"Transaction ID;Label;Source\r\n{rows}", "utf-8-sig")
    overview, before = client.get_overview(), marks()

    assert command("labels", "import", file).stdout.splitlines() == [
        "Added 2 labels; 0 known already, 1 unknown id, 1 conflict.",
        "Unknown: absent",
        f"Conflict: {judged.transaction_id} stays licit, by the verdict of case {judged.id}",
    ]
    assert client.get_overview() == overview
    learnt = {row.transaction_id: row.illicit for row in _verdicts(client, "ethereum")}
    assert [learnt[d.transaction_id] for d in (cleared, flagged, judged)] == [True, True, False]

    added = {name: tuple(own - before[name]) for name, own in marks().items()}
    assert added == {"as_decided": (1, 1), "live": (1, 1), "shadow": (2, 0)}

    file.write_text("id,label\nx,perhaps\n")
    assert 'line 2: the label is "perhaps"' in refusal(command("labels", "import", file))
