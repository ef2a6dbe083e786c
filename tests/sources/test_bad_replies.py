"""No bad reply passes for an empty history, names a key, or loses anything."""

import asyncio
import threading
from contextlib import closing

import pytest

from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError
from riskline.sources import settings, wire
from riskline.sources.turns import Pace
from riskline.sources.wire import SourceError
from riskline.store.backends.database import Database
from tests.sources.rig import rigged, settings_for
from tests.support.explorers import (
    KEY,
    TRON_USDT,
    USDT,
    Blockscout,
    Etherscan,
    Reply,
    TronGrid,
    in_base58,
    standing_in,
)
from tests.support.transfers import fresh_address, set_list

THIEF, MULE, SENDER, US = (fresh_address() for _ in range(4))
EMPTY = {"status": "0", "message": "No transactions found", "result": []}
ROW = {"blockNumber": "1", "timeStamp": "1", "hash": "0x1", "from": THIEF, "to": MULE, "value": "1"}


def notok(said):
    return Reply({"status": "0", "message": "NOTOK", "result": said})


def rows(*listed):
    return Reply({"status": "1", "message": "OK", "result": listed})


BAD = {
    "rate": (Etherscan, notok("Max rate limit reached"), "refused a call.*Max rate"),
    "key": (Etherscan, notok(f"Invalid API Key {KEY}"), "RISKLINE_EXPLORER_KEY_ETHEREUM"),
    "time-out in a 200": (Etherscan, Reply(EMPTY | {"message": "Query Timeout"}), "Query Timeout"),
    "null": (Etherscan, Reply({"status": "1", "message": "OK", "result": None}), "an error"),
    "lagging": (Etherscan, Reply(EMPTY), "does not list 0x"),
    "429": (Blockscout, Reply({}, 429, (("retry-after", "0"),)), "status 429"),
    "502": (Etherscan, Reply(b"", 502), "status 502"),
    "redirect": (Etherscan, Reply(b"", 302, (("location", f"/?{KEY}"),)), "status 302"),
    "page": (Etherscan, Reply(b"<html>Just a moment</html>"), "is not JSON"),
    "cut": (Etherscan, Reply(b'{"status": "1", "result": [', missing=9), "broke off"),
    "short": (Etherscan, Reply(b'{"status": "1", "result": ['), "is cut"),
    "oversized": (Etherscan, Reply(b" " * (2 << 20)), "over 1 MiB"),
    "field missing": (Etherscan, rows(ROW), "lacks a field"),
    "bad row": (
        Etherscan,
        rows(ROW | {"value": KEY, "contractAddress": "", "isError": "0"}),
        "cannot be read",
    ),
    "silent": (Etherscan, None, "did not answer in 0.5 seconds"),
    "tron error": (TronGrid, Reply({"success": False, "error": "busy"}), "an error.*busy"),
    "tron 403": (TronGrid, Reply({"Error": "suspended"}, 403), "status 403"),
    "tron nothing": (TronGrid, Reply({}), "another form"),
    "tron lagging": (TronGrid, Reply({"data": [], "meta": {}}), "does not list"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_reply_holds_the_deposit_names_its_cause_and_passes(ledger_file, monkeypatch, name):
    (kind, reply, cause), let_go = BAD[name], threading.Event()
    monkeypatch.setattr(wire, "REPLY_BYTES", 1 << 20)
    token = TRON_USDT if kind is TronGrid else USDT
    set_list(ledger_file, "DENY", [THIEF])
    with standing_in(kind) as explorer, rigged(ledger_file, settings_for(explorer)) as rig:
        explorer.chain.pay(THIEF, MULE, 500, token)
        explorer.chain.pay(MULE, SENDER, 500, token)
        paid = explorer.chain.pay(SENDER, US, 500, token)
        explorer.chain.mine(20)
        held = rig.at_once(rig.call(paid))

        def spoil(asked):
            if asked.get("address") == MULE or in_base58(MULE) in asked["path"]:
                return reply or (let_go.wait() and None)
            return None

        with monkeypatch.context() as patch:
            explorer.spoil = spoil
            patch.setattr(wire, "REPLY_SECONDS", 30 if reply else 0.5)
            with pytest.raises(SourceError, match=cause) as failure:
                rig.trace()
        assert KEY[:8] not in str(failure.value)
        rig.decide_again()
        assert rig.desk.case(held.case_id).lead.only_waits

        explorer.spoil = lambda asked: let_go.set()
        rig.trace()
        rig.decide_again()
        assert rig.desk.case(held.case_id).lead.score.route is Route.FLAG


def test_a_passing_failure_is_retried_and_counted_and_an_incomplete_list_is_cut(ledger_file):
    with standing_in(Blockscout) as explorer, rigged(ledger_file, settings_for(explorer)) as rig:
        replies = [Reply({}, 429), Reply({}, 503), None, Reply(EMPTY | {"status": "2"})]
        explorer.spoil = lambda asked: replies.pop(0) if "address" in asked and replies else None
        explorer.chain.pay(MULE, SENDER, 5)
        made = rig.check(explorer.chain.pay(SENDER, US, 5))
    assert (made.score.route, made.screening.coverage.history) == (Route.REVIEW, "CUT")
    for result in "refused", "failed":
        labels = {"chain": "ethereum", "source": "explorer", "result": result}
        assert rig.metrics.registry.get_sample_value("riskline_source_calls_total", labels) == 1


def test_processes_share_one_rate_and_one_retry_after(database_url, monkeypatch):
    slept = []

    async def note(seconds):
        slept.append(seconds)

    async def take_turns(paces):
        await paces[0].hold_off(100)
        monkeypatch.setattr(asyncio, "sleep", note)
        for pace in paces * 2:
            await pace.wait()

    with closing(Database(database_url)) as one, closing(Database(database_url)) as other:
        urls = "https://host/v2/api?chainid=1", "https://HOST/other"
        asyncio.run(take_turns([Pace(one, urls[0], 0.01), Pace(other, urls[1], 0.01)]))
    assert [round(seconds / 105) for seconds in slept] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"explorers": [f"https://host/{KEY}?a=b"]}, "must start with a chain"),
        ({"explorers": [f"ethereum=host/{KEY}"]}, "must be a URL"),
        ({"explorers": ["eth=http://a", "1=http://b"]}, "twice"),
        ({"explorers": [], "nodes": ["tron=http://a"]}, "EVM chains"),
        ({"explorers": ["eth=http://a"], "confirmations": ["eth=0"]}, "from 1"),
        ({"explorers": ["eth=http://a"], "confirmations": ["base=3"]}, "has no --node"),
        ({"explorers": ["eth=http://a"], "start_blocks": ["eth=3"]}, "has no --node"),
        ({"explorers": [], "rate": float("nan")}, "above 0"),
    ],
)
def test_a_wrong_setting_is_refused_without_its_url(options, said):
    with pytest.raises(InvalidInputError, match=said) as refusal:
        settings.from_options(**options)
    assert KEY not in str(refusal.value)
