"""The ledger, lists and policy of the release with database 0005, after the upgrade."""

from contextlib import closing

import grpc
import pytest
from google.protobuf.json_format import ParseDict

from riskline.api.transfer_requests import read_transfers
from riskline.client import Cause, Route, Transfer
from riskline.domain import ids
from riskline.domain.errors import NotFoundError, TamperedError
from riskline.domain.transfers import Direction
from riskline.store.backends.database import Database
from riskline.store.ledger import accounts, list_history, policies, transfers
from riskline.store.migrations import ledger_move
from riskline.v1.ledger_pb2 import ScoreTransfersRequest
from riskline.v1.ledger_pb2_grpc import TransferServiceStub
from tests.released import ledger as then
from tests.released.conftest import only
from tests.support.server import Server, eventually
from tests.support.stored import run_sql, verify
from tests.support.transfers import look_up, record

pytestmark = only("0005")


def sent(released):
    return [
        transfer
        for method, request, _ in released.calls
        if method.endswith("Transfers")
        for transfer in request["transfers"]
    ]


def test_a_move_that_is_cut_off_at_every_step_loses_and_doubles_nothing(released, monkeypatch):
    step, steps = ledger_move.step, []

    def second_step_dies(connection):
        steps.append(step(connection))
        if steps[-1] and len(steps) % 2 == 0:
            raise KeyboardInterrupt
        return steps[-1]

    monkeypatch.setattr(ledger_move, "_ROWS_PER_STEP", 3)
    monkeypatch.setattr(ledger_move, "step", second_step_dies)
    opened = None
    while opened is None:
        try:
            opened = Database(released.url)
        except KeyboardInterrupt:
            continue
    assert len(steps) > 30
    with closing(opened), opened.read() as connection:
        assert run_sql(released.url, "SELECT count(*) FROM transfers") == [(len(sent(released)),)]
        sizes = {name: own.size for name, own in policies.every_list(connection).items()}
        assert sizes == {"pools": 1, "stolen": 3}


def test_amounts_of_one_asset_end_on_one_scale(released):
    with closing(Database(released.url)) as database:
        with database.read() as connection:
            own = transfers.latest(connection, [accounts.named(then.MULE, "ethereum")], 99)
        usdt = [transfer for transfer in own if transfer.asset == then.USDT]
        assert [transfer.units for transfer in usdt] == [100, 300]
        payment = usdt[0]._replace(hash="0x1", sender=then.MULE, recipient="us", time=2 * 10**15)
        [known] = look_up(database, (then.MULE, payment, Direction.DEPOSIT))
    assert known.screening.exposure.share == 0.75


def test_a_failure_that_was_merged_into_a_later_block_yields_to_that_blocks_report(released):
    mined = read_transfers([Transfer(**then.moved(33, then.POOL, then.HOLDER, 5, block=33))])
    with closing(Database(released.url)) as database:
        record(database, mined)
        with database.read() as connection:
            [stands] = transfers.standing(connection, [mined[0].identity.hex()]).values()
    assert not stands.failed


def test_a_retry_that_names_no_model_is_answered_by_the_one_that_it_had(released):
    request, reply = next((a, b) for method, a, b in released.calls if method == "ScoreTransfers")
    again = ParseDict(request, ScoreTransfersRequest())
    with Server(released.url) as server:
        call = TransferServiceStub(server.channel).ScoreTransfers
        again.model = ""
        assert [d.id for d in call(again).decisions] == [d["id"] for d in reply["decisions"]]
        again.model = "deposits"
        with pytest.raises(grpc.RpcError, match="another payload"):
            call(again)


def test_transfers_keep_their_ids_and_listings_hold_in_every_spelling(released):
    request, reply = next((a, b) for method, a, b in released.calls if method == "ScoreTransfers")
    with Server(released.url, *released.models) as server:
        client = server.client
        eventually(lambda: not client.get_policy().pending_addresses)
        again = ParseDict(request, ScoreTransfersRequest()).transfers
        assert client.record_transfers(again) == 0
        made = client.score_transfers(again[:4], model="generated-accounts")
        assert [d.transaction_id for d in made] == [
            d["transactionId"] for d in reply["decisions"][:4]
        ]
        assert (
            made[0].screening.exposure.share
            == reply["decisions"][0]["screening"]["exposure"]["share"]
        )
        assert made[0].screening.history_length == int(
            reply["decisions"][0]["screening"]["historyLength"]
        )

        assert [entry.address for entry in client.list_entries("stolen")] == [
            then.UNPREFIXED,
            then.TRON_THIEF,
            then.THIEF,
        ]
        from_unprefixed = Transfer(**then.moved(99, f"0x{then.UNPREFIXED}", then.WALLET, 1))
        [denied] = client.score_transfers([from_unprefixed], model="generated-accounts")
        assert Cause.CAUSE_DENIED in denied.causes

        # The release cleared it, since the thief was listed in base58 and had paid in hex.
        [missed] = client.list_decisions(subject_id=then.TRON_MULE)
        assert missed.route == Route.ROUTE_CLEAR
        assert "its exposure is 100.0%" in client.get_case(missed.case_id).history[0].note


def test_moved_lists_are_sealed_and_their_earlier_past_is_refused(released):
    before = ids.now()
    with closing(Database(released.url)) as database:
        with database.read() as connection:
            now = list_history.lists_at(connection, ids.now())
            assert {name: own.size for name, own in now.items()} == {"pools": 1, "stolen": 3}
            with pytest.raises(NotFoundError, match="kept from the upgrade on"):
                list_history.lists_at(connection, before)
            assert list_history.policy_version_at(connection, before) == 1
        assert verify(database).position
        run_sql(released.url, "DELETE FROM listed WHERE list = 'pools'")
        with pytest.raises(TamperedError, match="list pools, version"):
            verify(database)
