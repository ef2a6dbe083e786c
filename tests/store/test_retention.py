import os
import subprocess

import pytest

from loadtests.plumbing.postgresql import programs
from riskline.client import Verdict
from riskline.domain import cases
from riskline.domain.decisions import GraphMode, Lineage
from riskline.review import labels
from riskline.store.log import decisions, retention
from tests.support.accounts import transaction
from tests.support.casework import open_case
from tests.support.load import Load
from tests.support.server import Server, refusal, riskline
from tests.support.stored import assert_verifies, store_call, verify


def remaining(database):
    return {d.id for d in decisions.newest_first(database, decisions.DecisionFilter(), None, 10**5)}


def citing(*decision_ids):
    return [Lineage(GraphMode.ONLINE, cited_decision_ids=decision_ids)]


def test_pruning_takes_only_old_clear_decisions_without_a_case(database, database_url):
    _, *kept = store_call(database, "CLEAR", "FLAG", "REVIEW", "CLEAR", days_old=40, audited={3})
    kept += store_call(database, "CLEAR", days_old=29)
    store_call(database, *["CLEAR"] * 4500, days_old=50)

    result = riskline("store", "prune", "--older-than-days", 30, "--database", database_url)
    assert result.stdout == "Deleted 4,501 CLEAR decisions.\n"
    assert remaining(database) == set(kept)
    verify(database)
    too_soon = riskline("store", "prune", "--older-than-days", 6, "--database", database_url)
    assert "at least 7 days" in refusal(too_soon)


@pytest.mark.parametrize("between", [0, 2500])
def test_pruning_keeps_what_a_kept_decision_cites_however_far_back(database, between):
    def chain(last_route):
        made = []
        for age, route in [(60, "CLEAR"), (50, "CLEAR"), (40, last_route)]:
            made += store_call(database, route, days_old=age, lineages=citing(*made[-1:]))
        return made

    kept = chain("FLAG")
    chain("CLEAR")
    kept += store_call(database, "CLEAR", days_old=35)
    kept += store_call(database, "CLEAR", lineages=citing(kept[-1]))
    if between:
        store_call(database, *["CLEAR"] * between, days_old=45)

    assert retention.prune(database, 30, "test") == 3 + between
    assert remaining(database) == set(kept)
    verify(database)


def test_a_whole_graph_stays_while_any_of_its_nodes_does(database):
    whole = [Lineage(GraphMode.WHOLE)] * 3
    kept = store_call(database, "CLEAR", "FLAG", "CLEAR", days_old=40, lineages=whole)
    store_call(database, "CLEAR", "CLEAR", "CLEAR", days_old=40, lineages=whole)
    retention.prune(database, 30, "test")
    assert remaining(database) == set(kept)
    verify(database)


def test_a_pruned_call_is_not_returned_in_part_to_its_request_id(database):
    store_call(database, "CLEAR", "FLAG", days_old=40, request_id="old")
    retention.prune(database, 30, "test")
    assert len(store_call(database, "CLEAR", "FLAG", request_id="old")) == 2


def test_a_backup_taken_under_load_restores_whole(new_database, tmp_path):
    url, backup, sent = new_database(), tmp_path / "backup", [transaction()]
    path = {"PATH": f"{programs()}{os.pathsep}{os.environ['PATH']}"}
    with Server(url) as server:
        first = server.client.score(sent, request_id="before")
        case = server.client.resolve_case(open_case(server.client), Verdict.VERDICT_ILLICIT)
        evidence = server.client.get_case(case.id)
        with Load(server.address, callers=2) as load:
            load.wait_for_decisions(300)
            before = list(load.acknowledged)
            assert riskline("store", "backup", backup, "--database", url, env=path).returncode == 0
        assert not load.failures
    assert "never overwrites" in refusal(riskline("store", "backup", backup, "--database", url))

    restored_url = f"sqlite:///{backup}"
    if url.startswith("postgresql"):
        restored_url = new_database()
        restore = [programs() / "pg_restore", "--no-owner", "--dbname", restored_url, backup]
        subprocess.run(restore, check=True)
    with Server(restored_url) as restored:
        load.acknowledged = before
        load.assert_all_stored(restored.client)
        assert restored.client.get_case(case.id) == evidence
        assert restored.client.score(sent, request_id="before") == first
        assert restored.client.replay_decision(first[0].id).matches
        assert open_case(restored.client).id
    assert_verifies(restored_url)


def test_a_decision_with_a_late_label_is_kept(database):
    labelled, _ = store_call(database, "CLEAR", "CLEAR", days_old=50)
    labels.import_late(database, [labels.Notice(labelled, cases.Verdict.ILLICIT)], "test")
    assert retention.prune(database, 30, "test") == 1
    assert remaining(database) == {labelled}
