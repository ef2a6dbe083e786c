import json
import re
from decimal import Decimal

import pytest

from riskline.domain import assets
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Kind, Source, Transfer
from tests.files.samples import (
    HASH,
    PAYMENT,
    SECONDS,
    TRON_A,
    TRON_B,
    TRON_COIN,
    A,
    B,
    as_csv,
    piped,
    read,
    spooled,
)

USDT = assets.with_symbol("tron", "USDT").id
TXID = HASH[2:]
HEX_A, HEX_B = (f"41{each[2:]}" for each in (A, B))
TRX = Transfer(
    TXID, PAYMENT.time, TRON_A, TRON_B, 5, asset="TRX", chain="tron", source=Source.EXPLORER
)
TRC20 = TRX._replace(kind=Kind.TOKEN, asset=TRON_COIN, decimals=6, token_name="C")

SCAN = {"wallet": TRON_A, "timestamp": SECONDS * 1000, "tx_id": TXID, "status": 0}
SCAN |= {"from_address": TRON_A, "to_address": TRON_B, "quant": 5, "token_id": TRON_COIN}
SCAN |= {"token_abbr": "USDT", "token_name": "C", "token_decimal": 6, "token_type": "trc20"}
SCAN |= {"contract_return": "SUCCESS", "result": "SUCCESS"}
EVENT = {"transaction_id": TXID, "block_timestamp": SECONDS * 1000, "type": "Transfer"}
EVENT |= {"from": TRON_A, "to": TRON_B, "value": "5"}
EVENT |= {"token_info": {"address": TRON_COIN, "name": "C", "symbol": "USDT", "decimals": 6}}
INNER = {"internal_tx_id": "01", "from_address": HEX_A, "to_address": HEX_B}
INNER |= {"data": {"note": "call", "rejected": False, "call_value": {"_": 5}}}
LISTED_INNER = INNER | {"tx_id": TXID, "block_timestamp": SECONDS * 1000}


def page(rows, **meta):
    return json.dumps({"data": rows, "success": True, "meta": {"at": 1} | meta})


def transaction(kind, result="SUCCESS", inner=(), **value):
    contract = {"type": kind, "parameter": {"value": {"owner_address": HEX_A} | value}}
    return {
        "txID": TXID,
        "block_timestamp": SECONDS * 1000,
        "ret": [{"contractRet": result}],
        "raw_data": {"contract": [contract]},
        "internal_transactions": inner,
    }


@pytest.mark.parametrize(
    ("cells", "failed"),
    [
        ({"status": 2}, False),
        ({"contract_return": "OUT_OF_ENERGY"}, True),
        ({"result": "FAILED"}, True),
    ],
)
def test_tronscans_results_tell_failure_and_its_status_does_not(save, cells, failed):
    assert read(save([SCAN | cells])) == [TRC20._replace(failed=failed)]


def test_a_header_that_ran_into_column_numbers_is_read(save):
    text = as_csv([SCAN]).replace("result", "result" + ",".join(map(str, range(len(SCAN)))))
    text = text.replace("SUCCESS,SUCCESS", "SUCCESS,FAILED")
    assert read(save(text)) == piped(text) == [TRC20._replace(failed=True)]


def test_a_row_under_its_other_wallet_is_a_repeat(save):
    rows = [SCAN, SCAN, SCAN | {"wallet": TRON_B}]
    batch = spooled(save(rows))
    assert batch.repeated == [False, False, True]
    for found in batch.transfers, piped(as_csv(rows)):
        assert [each.occurrence for each in found] == [0, 1, 0]


def test_tronscans_reply_is_read_and_says_that_there_is_more(save):
    row = {"transaction_id": TXID, "block_ts": SECONDS * 1000, "status": 0, "quant": "5"}
    row |= {"from_address": TRON_A, "to_address": TRON_B, "contract_address": TRON_COIN}
    row |= {"confirmed": True, "contractRet": "SUCCESS", "finalResult": "SUCCESS", "revert": False}
    row |= {"tokenInfo": {"tokenId": TRON_COIN, "tokenName": "C", "tokenDecimal": 6}}
    text = json.dumps({"total": 9, "token_transfers": [row]})
    assert read(save(text, "json"), notes=(notes := [])) == [TRC20]
    assert ["history is cut" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (EVENT, TRC20),
        (transaction("TransferContract", to_address=HEX_B, amount=5), TRX),
        (
            transaction("TransferContract", to_address=HEX_B, amount=5) | {"blockNumber": 7},
            TRX._replace(block=7),
        ),
        *(
            (
                transaction("TransferAssetContract", to_address=HEX_B, amount=5, asset_name=name),
                TRX._replace(kind=Kind.TOKEN, asset=asset),
            )
            for name, asset in [
                ("1000001", "1000001"),
                (b"1000001".hex(), "1000001"),
                ("USDT", "trc10-55534454"),
            ]
        ),
        (
            transaction("TriggerSmartContract", "REVERT", contract_address=HEX_B, call_value=5),
            TRX._replace(failed=True),
        ),
        (
            transaction("TriggerSmartContract", inner=[INNER], contract_address=HEX_B),
            TRX._replace(kind=Kind.INTERNAL),
        ),
        (LISTED_INNER, TRX._replace(kind=Kind.INTERNAL)),
        (
            LISTED_INNER
            | {"data": {"note": "call", "rejected": True, "call_value": {"1000001": 5}}},
            TRX._replace(kind=Kind.TOKEN, asset="1000001", failed=True),
        ),
    ],
)
def test_trongrids_rows_give_their_exact_transfer(save, row, expected):
    assert read(save(page([row]), "json")) == piped(page([row])) == [expected]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (EVENT | {"type": "Approval"}, "approvals, 1"),
        (EVENT | {"token_info": {}}, "no contract given, 1"),
        (transaction("TriggerSmartContract", contract_address=HEX_B), "trc20 reply), 1"),
        (transaction("FreezeBalanceV2Contract", frozen_balance=5), "other operations, 1"),
        (
            LISTED_INNER | {"data": {"note": "freezeForEnergy", "call_value": {"_": 5}}},
            "operations, 1",
        ),
    ],
)
def test_trongrids_other_rows_are_counted(save, row, reason):
    assert read(save(page([row]), "json"), notes=(notes := [])) == []
    assert [reason in note for note in notes] == [True]


def test_an_unconfirmed_copy_is_the_same_transfer_and_a_next_page_is_told(save):
    text = page([EVENT | {"_unconfirmed": True}, EVENT], fingerprint="x")
    notes = []
    assert read(save(text, "json"), notes=notes) == piped(text, notes) == [TRC20] * 2
    assert ["history is cut" in note for note in notes] == [True, True]


@pytest.mark.parametrize(
    ("text", "chain", "message"),
    [
        ('{"success": false, "error": "bad key", "statusCode": 401}', "", 'TronGrid: "bad key"'),
        ('{"Error": "too often"}', "", 'error reply from TronGrid: "too often"'),
        (page([{"txID": TXID, "raw_data": 1}]), "", "item 1: it is not a whole transaction"),
        (page([EVENT | {"type": "Mint"}]), "", 'type is "Mint"'),
        (page([EVENT]), "bsc", "it is on tron, but --chain is bsc"),
    ],
)
def test_a_bad_reply_is_refused(save, text, chain, message):
    with pytest.raises(InvalidInputError, match=message):
        read(save(text, "json"), chain=chain)


def test_the_real_export_gives_each_transfer_once(real_data):
    found = {each.identity: each for each in read(real_data / "tron/tronscan-trc20.csv")}
    dollars = [each.units for each in found.values() if each.asset == USDT and not each.failed]
    assert (len(dollars), sum(dollars)) == (10_525, Decimal("66554716.729485"))


def test_the_real_replies_are_read_whole(real_data, save):
    text, other = (
        (real_data / f"tron/trongrid-{name}.json").read_text() for name in ("trc20", "transactions")
    )
    # Its publisher changed the last letter of the account, which the other reply has right.
    with pytest.raises(InvalidInputError, match="fails its checksum"):
        read(save(text, "json"))
    damaged, account = (re.search(r"accounts/(\w+)", each)[1] for each in (text, other))
    tokens = spooled(save(text.replace(damaged, account), "json"))
    assert [each.asset for each in tokens.transfers] == [USDT] * 20
    assert sum(tokens.repeated) == 1
    found = read(real_data / "tron/trongrid-transactions.json", notes=(notes := []))
    assert sorted(each.kind for each in found) == [Kind.EXTERNAL] * 7 + [Kind.TOKEN]
    assert notes[-1].endswith("trc20 reply), 17.")
