import json
from decimal import Decimal

import pytest

from riskline.domain import assets
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Direction
from tests.files.samples import (
    API_ETHER,
    API_TOKEN,
    COIN,
    INTERNAL,
    PAYMENT,
    PLAIN,
    SCOUT_API,
    SCOUT_ETHER,
    SCOUT_INTERNAL,
    SCOUT_TOKEN,
    SECONDS,
    TRON_A,
    TRON_B,
    A,
    B,
    as_lines,
    piped,
    read,
    renamed,
    reply,
    spooled,
    without,
)

USDT = assets.with_symbol("ethereum", "USDT").id
HASHLESS = {"time": SECONDS, "from": A, "to": B, "amount": "2.5"}
# As the release with database 0005 computed them.
STAND_INS = [
    ({}, "9f29fd5759ba145590e4815f05e91d7a"),
    ({"from": A.upper()}, "9f29fd5759ba145590e4815f05e91d7a"),
    ({"asset": "Ether"}, "9f29fd5759ba145590e4815f05e91d7a"),
    ({"asset": "USDT"}, "f5e38df0843849e03cf76e387b6b06f1"),
    ({"asset": "usdt"}, "8320c6fdab5b8b009215512051569211"),
    ({"asset": "USDT", "decimals": 6}, "bbd52f6faeaf35c11c0eb6ead2bb2196"),
    ({"asset": COIN.upper()}, "05d04cbcd9e8db8edf1814c82d87bab4"),
    ({"symbol": "C", "contract_address": COIN}, "05d04cbcd9e8db8edf1814c82d87bab4"),
    (
        {"symbol": "ETH", "contract_address": COIN, "decimals": 6},
        "9f29fd5759ba145590e4815f05e91d7a",
    ),
    ({"token_contract_address": COIN, "decimals": 6}, "9f29fd5759ba145590e4815f05e91d7a"),
    ({"token_contract_address": COIN, "symbol": "C"}, "6462a79d8b1e81345e899b6d5ff6636e"),
    ({"to": "", "contract_address": COIN}, "ba17a8d81adccc7e0bc1ed9d1af9cea5"),
    ({"from": TRON_A, "to": TRON_B}, "7cba4e1f821bd6f582615d7e61b190de"),
    ({"from": TRON_A, "to": TRON_B, "asset": "USDT"}, "a00c2829b96dbdef92799131551eb2c2"),
    (
        {"from": f"41{A[2:].upper()}", "to": TRON_B, "asset": "TRX", "decimals": 6},
        "5525583ade53eb4f088d692f41f80da7",
    ),
    ({"asset": "BNB", "decimals": 18, "chain": "bsc"}, "cc6198927ed43a2f4f13b91d8aee6b77"),
]


@pytest.mark.parametrize(("cells", "digest"), STAND_INS)
def test_a_stand_in_hash_stays_as_it_was_released(save, cells, digest):
    assert [each.hash for each in read(save([HASHLESS | cells]))] == [f"row-{digest}"]


def test_equal_rows_with_no_hash_are_separate_in_different_blocks_too(save):
    found = read(save([HASHLESS | {"block": block} for block in (7, 8)]))
    assert [each.occurrence for each in found] == [0, 1]


@pytest.mark.parametrize(
    ("cells", "asset", "amount", "assumed"),
    [
        ({"asset": "usdt"}, USDT, 2_500_000, False),
        ({"asset": USDT, "symbol": "ETH"}, USDT, 2_500_000, False),
        ({"token_address": "", "symbol": "USDT"}, USDT, 2_500_000, False),
        ({"symbol": "USDT", "token_contract_address": COIN}, COIN, 25 * 10**17, True),
        ({"symbol": "ETH", "contract_address": COIN}, COIN, 25 * 10**17, True),
        ({"asset": "USDT", "token": COIN}, COIN, 25 * 10**17, True),
        ({"symbol": "ETH", "contract": "0x" + "e" * 40}, "ETH", 25 * 10**17, False),
        ({"asset": COIN, "symbol": "visit us! \u202e"}, COIN, 25 * 10**17, True),
        ({"asset": COIN, "decimals": 10**30}, COIN, 25 * 10**17, True),
        ({"asset": COIN, "decimals": 255}, COIN, 2**256 - 1, False),
        ({"from": TRON_A, "to": TRON_B}, "TRX", 2_500_000, False),
        ({"from": TRON_A, "to": TRON_B, "asset": "TRX", "decimals": 6}, "TRX", 2_500_000, False),
        ({"from": TRON_A, "to": TRON_B, "amount": 10**9}, "TRX", 10**15, False),
    ],
)
def test_whole_units_take_the_decimals_of_the_asset_that_they_name(
    save, cells, asset, amount, assumed
):
    [found] = read(save([HASHLESS | cells]))
    assert (found.asset, found.amount, found.decimals_assumed) == (asset, amount, assumed)


def test_another_file_gives_decimals_only_for_its_own_chain_and_if_none_disagrees(save):
    whole = save([HASHLESS | {"asset": COIN}])
    six = HASHLESS | {"asset": COIN, "decimals": 6}
    found = read(whole, save([six]))[0]
    assert (found.amount, found.decimals, found.decimals_assumed) == (2_500_000, 6, False)
    for others in [six | {"chain": "base"}], [six, six | {"decimals": 8}]:
        assert read(whole, save(others))[0] == read(whole)[0]


def test_a_tokens_name_never_blocks_a_reply(save):
    [found] = read(save(reply([API_TOKEN | {"tokenName": "a\ud83d\0"}]), "json"))
    assert found.token_name == "a?"


@pytest.mark.parametrize(
    ("cells", "failed"),
    [
        *(({"status": word}, False) for word in ("Success", "COMPLETED", "ok", 1, "")),
        *(({"status": word}, True) for word in ("Out of gas", "REVERT", "Cancelled")),
        ({"tx_status": "failed"}, True),
        ({"status": "confirmed", "result": "OUT_OF_ENERGY"}, True),
        ({"error": "bad opcode"}, True),
        ({"error": "none"}, False),
        ({"network_fee": 1, "fee_currency": "ETH", "toIsContract": 0, "statement": 1}, False),
    ],
)
def test_a_status_is_understood(save, cells, failed):
    assert read(save([PLAIN | cells])) == [PAYMENT._replace(failed=failed)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (PLAIN | {"status": "pending"}, '"pending", which does not say whether the funds moved'),
        (PLAIN | {"status": -1}, "does not say whether"),
        (PLAIN | {"srcChain": "base"}, 'column "srcChain" may name .* rename it "chain"'),
        (PLAIN | {"coin type": "X"}, 'column "coin type" may name'),
        (PLAIN | {"status": "ok", "settlement_status": "x"}, '"settlement_status" may name'),
        (API_ETHER | {"l1Status": "x"}, '"l1Status" may name .* understood; remove it'),
        (PLAIN | {"asset": "USDT", "currency": "DAI"}, 'two assets, "USDT" and "DAI"'),
        (PLAIN | {"asset": "USDT", "amount": 10**80}, "passes 256 bits"),
        (SCOUT_API | {"callType": "authcall"}, 'type is "authcall", which is unknown'),
        (PLAIN | {"value_usd": "-3"}, 'value_usd is "-3"'),
        (renamed(PLAIN, amount="value_usd"), "no column for the amount"),
    ],
)
def test_what_is_not_understood_is_refused_in_a_file_and_a_pipe(save, row, message):
    with pytest.raises(InvalidInputError, match=message):
        read(save([row]))
    with pytest.raises(InvalidInputError, match=message):
        piped(as_lines([row]))


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (PLAIN | {"type": "Approval"}, "approvals"),
        (SCOUT_API | {"callType": "delegatecall"}, "delegate and static calls"),
        (SCOUT_INTERNAL | {"CallType": "callcode"}, "delegate and static calls"),
        (API_ETHER | {"traceId": "0", "type": "delegatecall"}, "delegate and static calls"),
        (SCOUT_TOKEN | {"TokensTransferred": ""}, "NFTs"),
        (without(API_TOKEN, "value") | {"tokenID": 1, "tokenSymbol": "N"}, "NFTs"),
    ],
)
def test_a_row_that_pays_nobody_is_counted(save, row, reason):
    assert read(save([row, row], "jsonl"), notes=(notes := [])) == []
    assert [note.endswith(f"no transfer: {reason}, 2.") for note in notes] == [True]


@pytest.mark.parametrize("rows", [[SCOUT_API], []])
def test_an_incomplete_reply_is_read_with_a_warning(save, rows):
    text = json.dumps({"status": "2", "message": "Some are not yet processed", "result": rows})
    assert read(save(text, "json"), notes=(notes := [])) == [INTERNAL] * len(rows)
    assert "is incomplete" in notes[0]


def test_dollar_values_come_with_their_rows(save):
    rows = [PLAIN | {"Amount (USD)": value} for value in ("$1,250.50", "", "1e-2")]
    batch = spooled(save(rows))
    assert batch.values == [Decimal("1250.50"), None, Decimal("0.01")]
    assert batch.transfers == [PAYMENT] * 3


@pytest.mark.parametrize(
    ("row", "given", "expected"),
    [
        (PLAIN, None, None),
        (PLAIN | {"type": "out"}, None, Direction.WITHDRAWAL),
        (PLAIN | {"type": "out"}, Direction.DEPOSIT, Direction.DEPOSIT),
        (PLAIN | {"direction": "out"}, Direction.DEPOSIT, Direction.WITHDRAWAL),
        (SCOUT_ETHER, None, None),
        (API_ETHER | {"direction": "OUT"}, Direction.DEPOSIT, Direction.DEPOSIT),
        (API_ETHER | {"direction": "withdrawal"}, Direction.DEPOSIT, Direction.WITHDRAWAL),
    ],
)
def test_a_direction_column_outranks_the_option_and_that_a_type(save, row, given, expected):
    assert spooled(save([row]), direction=given).directions == [expected]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(("proof", "month"), [("13/11/2023", 3), ("11/13/2023 1:05 PM", 1)])
def test_slashed_dates_are_read_in_the_one_order_that_fits_the_file(save, suffix, proof, month):
    found = read(save([PLAIN | {"time": time} for time in ("01/03/2023", proof)], suffix))
    spelt = ("2023-03-01", "2023-11-13") if month == 3 else ("2023-01-03", "2023-11-13 13:05")
    assert found == read(save([PLAIN | {"time": time} for time in spelt]))


def test_dates_in_both_orders_are_refused(save):
    with pytest.raises(InvalidInputError, match=r"starts with the day, and .* with the month"):
        read(save([PLAIN | {"time": time} for time in ("13/11/2023", "11/13/2023")]))
