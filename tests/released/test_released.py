"""What a release wrote from invented data, opened by today's code."""

import json
import os
from contextlib import closing

import grpc
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from loadtests.plumbing.postgresql import programs
from riskline.domain import ids
from riskline.domain.cases import DAY
from riskline.domain.errors import TamperedError
from riskline.store.backends.database import Database
from riskline.store.log import earlier, retention
from tests.released.calls import empty_request, reply_to
from tests.released.conftest import only
from tests.released.ledger import TRON_MULE, UNPREFIXED
from tests.support.server import Server, eventually, riskline
from tests.support.stored import drop_guards, run_sql, verify
from tests.support.transfers import message

# The release missed its listed funder, so the upgrade opens a case.
MISSED = [TRON_MULE]


def repeat(server, method, request):
    return MessageToDict(reply_to(server, method, ParseDict(request, empty_request(method))))


def as_then(now, then):
    """Without the fields that were added since."""
    if isinstance(then, dict):
        return {name: as_then(now.get(name), value) for name, value in then.items()}
    if isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def test_every_call_can_be_retried_and_every_decision_replayed(released):
    with Server(released.url, *released.models) as server:
        eventually(lambda: not server.client.get_policy().pending_addresses)
        for method, request, reply in released.calls:
            if request.get("add") == [{"address": UNPREFIXED}]:
                # The release took an entry that could match nothing.
                with pytest.raises(grpc.RpcError, match="put 0x before it"):
                    repeat(server, method, request)
                continue
            again = repeat(server, method, request)
            if (
                method == "GetDecision"
                and reply["decision"].get("screening", {}).get("address") in MISSED
            ):
                reply |= {"outcome": "OUTCOME_PENDING"}
            # A repeated change returns its case as it stands now, which GetCase checks.
            if method.startswith(("Score", "Get")):
                assert as_then(again, reply) == reply

        stored = [request["id"] for method, request, _ in released.calls if method == "GetDecision"]
        assert [decision.id for decision in server.client.list_decisions()] == stored
        assert all(server.client.replay_decision(one).matches for one in stored)

        assert server.client.score_transfers([message("a", "b")], model="generated-accounts")
        [spelled] = server.client.list_decisions(transaction_id="0x" + "aB" * 20)
        assert list(server.client.list_decisions(subject_id="Zoë")) == [spelled]
        evidence = json.loads(server.client.export_case(next(server.client.list_cases()).id))
        assert all(entry["chain"] for entry in evidence["decisions"] + evidence["history"])
    with closing(Database(released.url, upgrade=False)) as database:
        assert verify(database, *released.checkpoints).position


@only("0001")
@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (
            "UPDATE events SET verdict = 'LICIT' WHERE verdict = 'ILLICIT'",
            r"event \d+, was changed",
        ),
        ("UPDATE decisions SET route = 'CLEAR' WHERE route = 'FLAG'", r"decision \S+ was changed"),
        ("DELETE FROM decisions WHERE route = 'CLEAR' AND lineage IS NULL", "was deleted"),
        ("INSERT INTO events (id, create_time, kind) VALUES (999, 1, 'FLAGGED')", "999 is not in"),
    ],
)
def test_its_rows_are_sealed_in_steps_after_the_upgrade(released, monkeypatch, statement, named):
    monkeypatch.setattr(earlier, "_ROWS_PER_STEP", 7)
    with closing(Database(released.url)) as database:
        while database.write(earlier.seal_step):
            verify(database)
        drop_guards(released.url)
        run_sql(released.url, statement)
        with pytest.raises(TamperedError, match=named):
            verify(database)


def test_pruning_takes_its_old_rows_and_leaves_the_chain_valid(released, monkeypatch):
    with closing(Database(released.url)) as database:
        database.write(earlier.seal_step)
        drop_guards(released.url)
        later = ids.now() + 30 * DAY
        monkeypatch.setattr(ids, "now", lambda: later)
        assert retention.prune(database, 7, "test")
        verify(database)


def test_a_backup_is_of_the_format_that_was_found(released, tmp_path):
    path = {"PATH": f"{programs()}{os.pathsep}{os.environ['PATH']}"}
    before = run_sql(released.url, "SELECT * FROM alembic_version")
    result = riskline("store", "backup", tmp_path / "copy", "--database", released.url, env=path)
    assert result.returncode == 0, result.stderr
    assert run_sql(released.url, "SELECT * FROM alembic_version") == before
