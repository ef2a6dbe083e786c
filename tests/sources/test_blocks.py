"""Mainnet's blocks as transfers, and what a node may send in their place."""

import json
from collections import Counter

import msgspec
import pytest

from loadtests.plumbing.recorded_node import RecordedNode
from riskline.domain import assets
from riskline.domain.addresses import NOBODY
from riskline.domain.transfers import Kind
from riskline.sources import evm
from riskline.sources.wire import SourceError
from tests.sources.rig import rigged, settings_for
from tests.support.explorers import TRANSFER, Reply, StandIn, standing_in
from tests.support.transfers import fresh_address

BLOCKS = "4404763", "13998626", "15753009", "16899757"


def recorded(real_data, number):
    folder = real_data / "nodes" / number
    return [json.loads((folder / f"{n}.json").read_text()) for n in ("block", "receipts", "traces")]


def transfers_of(block, receipts, frames, chain="ethereum"):
    typed = msgspec.convert(
        (block, receipts, frames), tuple[evm.Block, list[evm.Receipt], list[evm.Frame] | None]
    )
    return [transfer for own in evm.of_block(chain, *typed) for transfer in own]


def coin_paid(transfers):
    paid = (
        own for own in transfers if own.kind is not Kind.TOKEN and own.amount and not own.failed
    )
    return Counter((own.hash, own.sender, own.payee, own.amount) for own in paid)


def test_the_coin_matches_rosettas_reading(real_data):
    theirs = json.loads((real_data / "nodes/13998626/rosetta.json").read_text())["block"]
    expected = Counter()
    for sent in theirs["transactions"]:
        calls = [own for own in sent["operations"] if own["type"] == "CALL"]
        for out, into in zip(calls[::2], calls[1::2], strict=True):
            parties = (own["account"]["address"].lower() for own in (out, into))
            expected[
                sent["transaction_identifier"]["hash"], *parties, int(into["amount"]["value"])
            ] += 1
    assert coin_paid(transfers_of(*recorded(real_data, "13998626"))) == expected
    assert expected.total() == 8


@pytest.mark.parametrize("number", BLOCKS)
def test_the_transfers_match_a_plain_count(real_data, number):
    block, receipts, frames = recorded(real_data, number)

    def payments(frame):
        if frame.get("error"):
            return
        if int(frame.get("value") or "0", 16) and frame["type"] not in ("DELEGATECALL", "CALLCODE"):
            yield frame["from"], frame["to"], int(frame["value"], 16)
        for inner in frame.get("calls") or ():
            yield from payments(inner)

    names = [sent["hash"] for sent in block["transactions"]]
    coin = Counter(
        (name, *paid) for name, top in zip(names, frames, strict=True) for paid in payments(top)
    )
    tokens = Counter(
        (log["transactionHash"], log["address"], log["topics"][2][-40:], int(log["data"], 16))
        for receipt in receipts
        for log in receipt["logs"]
        if len(log["topics"]) == 3 and log["topics"][0] == TRANSFER
    )
    found = transfers_of(block, receipts, frames)
    assert coin_paid(found) == coin
    assert tokens == Counter(
        (t.hash, t.asset, t.payee[2:], t.amount) for t in found if t.kind is Kind.TOKEN
    )
    assert len({own.identity for own in found}) == len(found)

    # Wrapping is logged, so a node that does not trace still gives it, under the same identities.
    def wrapping(transfers):
        wrapper = assets.wrapper("ethereum")
        own = (t for t in transfers if t.kind is not Kind.TOKEN and t.amount and not t.failed)
        return {t for t in own if wrapper in (t.sender, t.payee)}

    assert wrapping(transfers_of(block, receipts, None)) == wrapping(found)


def test_mints_withdrawals_and_logs_of_the_coin():
    word, sender, payee = "0x" + "1" * 64, fresh_address(), fresh_address()
    sent = {"hash": word, "from": sender, "to": payee, "value": "0x5", "mint": "0x7"}
    block = {"number": "0x1", "hash": word, "parentHash": word, "timestamp": "0x1"}
    block |= {
        "transactions": [sent],
        "withdrawals": [{"index": "0xa", "address": payee, "amount": "0x2"}],
    }
    logs = [
        {"address": logger, "topics": [TRANSFER, word, word], "data": word}
        for logger in ("0x0000000000000000000000000000000000001010", "0x" + "f" * 39 + "e")
    ]
    receipt = {"transactionHash": word, "blockHash": word, "blockNumber": "0x1"}
    receipt |= {"transactionIndex": "0x0", "status": "0x0", "logs": logs}
    assert [
        (t.sender, t.payee, t.amount, t.failed)
        for t in transfers_of(block, [receipt], None, "base")
    ] == [
        (sender, payee, 5, True),
        (NOBODY, sender, 7, False),
        (NOBODY, payee, 2 * 10**9, False),
    ]


@pytest.fixture(scope="module")
def mainnet(real_data):
    with RecordedNode(real_data / "nodes", 10) as node:
        yield node


@pytest.fixture
def provider(mainnet):
    class Provider(StandIn):
        def answer(self, asked):
            return Reply(mainnet.answer(asked).encode())

    with standing_in(Provider) as server:
        yield server


def error(code, message):
    return {"error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    ("method", "reply", "cause"),
    [
        ("eth_getBlockByNumber", {"result": None}, "does not have block 4"),
        ("eth_getBlockReceipts", {"result": None}, "does not have the receipts"),
        ("eth_getBlockReceipts", {"result": []}, "does not have the receipts"),
        ("eth_getBlockReceipts", error(4444, "pruned history unavailable"), "pruned history"),
        ("eth_getBlockReceipts", error(-32005, "rate limit exceeded"), "refused a call"),
        ("eth_getBlockReceipts", {}, "neither a result nor an error"),
        ("debug_traceBlockByHash", {"result": []}, "does not have the traces"),
        ("debug_traceBlockByHash", {"result": None}, "gave no trace"),
        ("debug_traceBlockByHash", {"result": [{"error": "timeout"}]}, "another form"),
        (
            "debug_traceBlockByHash",
            error(-32000, "historical state is not available"),
            "historical",
        ),
    ],
)
def test_a_bad_reply_is_no_empty_block(ledger_file, provider, method, reply, cause):
    provider.spoil = lambda asked: Reply(reply) if asked["method"] == method else None
    with (
        rigged(ledger_file, settings_for(node=provider.url)) as rig,
        pytest.raises(SourceError, match=cause),
    ):
        rig.run(rig.sources.nodes["ethereum"].block(4))


def test_a_node_may_not_trace_but_may_not_stop_tracing(ledger_file, provider):
    def refuse(asked):
        return Reply(error(-32601, "no such thing")) if "trace" in asked["method"] else None

    with rigged(ledger_file, settings_for(node=provider.url)) as rig:
        node = rig.sources.nodes["ethereum"]
        whole = rig.run(node.block(4))
        provider.spoil = refuse
        with pytest.raises(SourceError, match="no such thing"):
            rig.run(node.block(4))
    with rigged(ledger_file, settings_for(node=provider.url)) as rig:
        node = rig.sources.nodes["ethereum"]
        assert (len(rig.run(node.block(4)).transactions), node.traces) == (
            len(whole.transactions),
            False,
        )
