import csv
import os
import tracemalloc
from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskline.bundle.schema import Feature
from riskline.domain.errors import InvalidInputError
from riskline.domain.totals import NAMES
from riskline.domain.transfers import Direction, Source
from riskline.files import source
from riskline.files.table import Table
from riskline.files.transfers import TransferFiles, read_transfers, spool
from riskline.files.transfers.entries import EntryReader
from riskline.files.transfers.pipe import follow
from riskline.ledger.totals import Totals
from tests.files.samples import (
    API_ETHER,
    API_TOKEN,
    COIN,
    ETL_ETHER,
    ETL_TOKEN,
    HASH,
    INTERNAL,
    PAGE,
    PAYMENT,
    PLAIN,
    REPORTED,
    SCOUT_API,
    SCOUT_ETHER,
    SCOUT_INTERNAL,
    SCOUT_TOKEN,
    SECONDS,
    TIMED,
    TOKEN,
    TRACE,
    WEB_ETHER,
    WEB_TOKEN,
    WEI,
    WHEN,
    WHOLE_TOKENS,
    A,
    B,
    as_csv,
    as_lines,
    piped,
    read,
    renamed,
    reply,
    without,
)

LAYOUTS = {
    "plain": (PLAIN, PAYMENT),
    "plain, in named wei": (renamed(PLAIN, amount="Value (wei)") | {"Value (wei)": WEI}, PAYMENT),
    "plain, failed": (PLAIN | {"status": "Failed"}, PAYMENT._replace(failed=True)),
    "plain, a token": (
        PLAIN | {"asset": COIN, "decimals": 6, "amount": "2.5"},
        TOKEN._replace(amount=2_500_000, decimals=6, source=Source.TABLE),
    ),
    "plain, a contract": (
        PLAIN | {"symbol": "C", "contract_address": COIN},
        WHOLE_TOKENS._replace(source=Source.TABLE),
    ),
    "plain, day and time apart": (PLAIN | {"date": WHEN[:10], "time": WHEN[11:]}, PAYMENT),
    "web": (WEB_ETHER | {"From": A.upper()}, REPORTED),
    "web, newer": (renamed(WEB_ETHER, Txhash="Transaction Hash"), REPORTED),
    "web, failed": (WEB_ETHER | {"Status": "Error(0)"}, REPORTED._replace(failed=True)),
    "web, a creation": (
        WEB_ETHER | {"To": "", "ContractAddress": COIN},
        REPORTED._replace(recipient="", created_contract=COIN),
    ),
    "web, internal": (renamed(WEB_ETHER, To="TxTo") | {"ParentTxFrom": B, "Status": 0}, INTERNAL),
    "web, tokens": (WEB_TOKEN, WHOLE_TOKENS),
    "web, older tokens": (renamed(WEB_TOKEN, TokenValue="Value"), WHOLE_TOKENS),
    "web, a spam token": (
        WEB_TOKEN | {"TokenValue": f"{2**256 - 1:,}", "TokenName": "€" * 99},
        WHOLE_TOKENS._replace(amount=2**256 - 1, token_name="€" * 85),
    ),
    "web page": (PAGE, REPORTED),
    "txlist": (API_ETHER | {"isError": "1"}, REPORTED._replace(failed=True)),
    "txlistinternal": (API_ETHER | {"traceId": "0"}, INTERNAL),
    "tokentx": (API_TOKEN, TOKEN._replace(decimals=6)),
    "tokentx, a spam token": (API_TOKEN | {"tokenDecimal": 10**18}, TOKEN),
    "txlist, by its receipt": (
        API_ETHER | {"txreceipt_status": "0", "blockHash": HASH},
        REPORTED._replace(failed=True, block_hash=HASH),
    ),
    "blockscout": (SCOUT_ETHER, REPORTED),
    "blockscout, failed": (SCOUT_ETHER | {"Status": "error"}, REPORTED._replace(failed=True)),
    "blockscout, tokens": (SCOUT_TOKEN, TOKEN._replace(token_name="C", decimals=6)),
    "blockscout, older tokens": (
        without(SCOUT_TOKEN, "TokenDecimals"),
        TOKEN._replace(token_name="C"),
    ),
    "blockscout, internal": (SCOUT_INTERNAL, INTERNAL),
    "blockscout, undone": (
        SCOUT_INTERNAL | {"ErrCode": "Parent reverted"},
        INTERNAL._replace(failed=True),
    ),
    "blockscout, the first call": (SCOUT_INTERNAL | {"Index": 0}, REPORTED),
    "blockscout's txlistinternal": (SCOUT_API, INTERNAL),
    "etl": (ETL_ETHER | {"receipt_status": 0}, REPORTED._replace(position=3, failed=True)),
    "etl, tokens": (ETL_TOKEN | TIMED, TOKEN._replace(position=5)),
    "etl, traces": (TRACE, INTERNAL),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_exact_transfer_as_csv_json_or_a_pipe(save, layout):
    row, transfer = LAYOUTS[layout]
    found = read(save([row]), save([row], "jsonl"), save(reply([row]), "json"))
    assert found + piped(as_csv([row])) + piped(as_lines([row])) == [transfer] * 5


@pytest.mark.parametrize(
    "time",
    [
        *(SECONDS * 1000**power for power in range(4)),
        *(float(SECONDS), WHEN + " UTC", "2023-11-14T23:13:20+01:00", "14.11.2023 22:13:20"),
        *("20231114221320", "2023-11-15 0:13:20+02:00", datetime.fromtimestamp(SECONDS, UTC)),
    ],
)
def test_times_are_read_in_every_usual_form(save, time):
    assert read(save([PLAIN | {"time": time}], "parquet")) == [PAYMENT]


def test_a_float_of_ether_becomes_the_wei_of_its_shortest_form(save):
    rows = [PLAIN | {"amount": amount} for amount in (0.1, 1e-18, 123456.789)]
    assert [t.amount for t in read(save(rows, "parquet"))] == [10**17, 1, 123456789 * 10**15]


def test_the_unit_option_is_for_plain_tables_alone(save):
    assert read(save([PLAIN | {"amount": WEI}]), save([WEB_ETHER]), wei=True) == [PAYMENT, REPORTED]
    with pytest.raises(InvalidInputError, match="not a whole number of wei; leave out --unit"):
        read(save([PLAIN]), wei=True)


def test_a_stream_keeps_what_moves_funds_and_counts_the_rest(save):
    others = [{"type": "block", "number": 7, "timestamp": SECONDS}, {"type": "log", "data": "0x"}]
    changes = {"call_type": "delegatecall"}, {"value": 0}
    reward = TRACE | {"trace_type": "reward", "transaction_hash": None, "from_address": None}
    items = [*others, reward, *(TRACE | change for change in changes), ETL_ETHER, TRACE]
    notes = []
    found = read(save(items, "jsonl"), notes=notes), piped(as_lines(items), notes)
    assert found == ([REPORTED._replace(position=3), INTERNAL],) * 2
    assert [note.partition("no transfer: ")[2] for note in notes] == [
        "logs, contracts and other items of a stream, 2; rewards and genesis balances, 1; "
        "delegate and static calls, 1; inner calls of no value, 1."
    ] * 2


@pytest.mark.parametrize(
    "timed", [ETL_ETHER, {"number": 7, "parent_hash": 1, "timestamp": SECONDS}]
)
def test_a_token_file_takes_its_times_from_another_in_either_order(save, timed):
    files = [save([ETL_TOKEN]), save([timed])]
    for ordered in files, files[::-1]:
        assert TOKEN._replace(position=5) in read(*ordered)


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        ([{"who": A, "when": 1}], "csv", 'layout is unknown.* starts with "who"'),
        (f"{WHEN},{A},{B},1\n", "csv", "the header is missing"),
        ([PLAIN | {"amount": WEI}], "csv", "line 2: .* more ether than exists.* --unit wei"),
        ([PLAIN | {"amount": "1,234"}], "csv", "could hold a decimal mark"),
        ([PLAIN | {"amount": "-1"}], "csv", "amount is negative"),
        ([PLAIN | {"amount": "1e999999999"}], "csv", "not a number"),
        ([PLAIN | {"from": ""}], "jsonl", "line 1: sender is empty"),
        ([PLAIN | {"from": A + "\u200b"}], "csv", r"sender .*u200b.* is not an address"),
        ([PLAIN | {"to": "0xbbbb...bbbb"}], "csv", "recipient .* is not an address"),
        ([PLAIN | {"time": "01/02/2024"}], "csv", "the day or the month"),
        ([PLAIN | {"time": "1.7E+09"}], "csv", "time .* cannot be read"),
        ([PLAIN | {"status": 0}], "csv", "success in some files and failure in others"),
        ([PLAIN | {"direction": "up"}], "csv", "write deposit or withdrawal"),
        ([API_ETHER | {"value": "1.234E+21"}], "csv", "has rounded it"),
        ([API_TOKEN | {"tokenID": 1, "tokenSymbol": "N"}], "csv", "lists NFTs"),
        ([ETL_TOKEN | {"block_number": 8}], "csv", "has no times.* block 8"),
        (
            reply("Invalid API Key", "NOTOK"),
            "json",
            'error reply from Etherscan: "Invalid API Key"',
        ),
        ("\n", "jsonl", "is empty"),
        (reply(None, "Query Timeout"), "json", "error reply from Etherscan"),
        (reply([API_ETHER])[:-9], "json", "not valid JSON"),
    ],
)
def test_a_bad_file_is_refused_before_any_transfer_is_given_out(save, content, suffix, message):
    with pytest.raises(InvalidInputError, match=message):
        next(read_transfers([save([PLAIN]), save(content, suffix)], tell=print))


@pytest.mark.parametrize(
    ("content", "suffix", "note"),
    [
        (reply([], "No transactions found"), "json", "holds no transfers"),
        ([WEB_TOKEN], "csv", "18 are assumed"),
        ([WEB_ETHER] * 5000, "csv", "exactly 5,000 rows"),
        (reply([API_ETHER] * 1000), "json", "exactly 1,000 rows"),
        ([PLAIN, dict.fromkeys(PLAIN, "") | {"hash": "Total", "amount": 1}], "csv", "skipped"),
    ],
    ids=["empty", "decimals", "limit", "page", "total"],
)
def test_what_is_missing_or_assumed_is_told(save, content, suffix, note):
    read(save(content, suffix), notes=(notes := []))
    assert [note in told for told in notes] == [True]


@pytest.mark.parametrize(
    ("second", "note"),
    [
        ("0x1,100,1700000001,USDC", "times that contradict"),
        ("0x1,,1700000001,USDC", "times that contradict"),
        ("0x2,101,1699999999,USDT", "times that contradict"),
        ("0x2,101,1700000000,USDT", ""),
        ("0x2,99,1699999988,USDC", ""),
        (",101,1700000012,USDC", ""),
    ],
)
def test_times_that_hide_the_order_of_money_are_told(save, second, note):
    rows = f"hash,block,time,asset,from,to,amount\n0x1,100,1700000000,USDT,a,b,5\n{second},b,c,5"
    notes = []
    list(read_transfers([save(rows)], tell=notes.append))
    assert [note in told for told in notes] == [True] * bool(note)


def test_swaps_that_no_hash_joins_are_told(save):
    rows = "time,asset,from,to,amount\n1700000000,USDT,a,b,5\n1700000000,USDC,b,a,5"
    notes = []
    list(read_transfers([save(rows)], tell=notes.append))
    assert ["swaps cannot be seen" in told for told in notes] == [True]


def test_a_repeated_transaction_is_one_transfer_unless_it_has_no_hash(save):
    assert len({each.identity for each in read(save([PLAIN] * 3))}) == 1
    hashless = save([without(PLAIN, "hash")] * 3)
    assert len({each.identity for each in read(hashless, hashless)}) == 3
    assert piped(hashless.read_text()) == read(hashless)
    assert read(hashless)[0].hash == "row-809b3a56ce7428f9e4ed973a13e7c72e"


def test_customers_directions_and_repeats_come_with_their_rows(save):
    rows = [PLAIN | {"Customer ID": "007", "type": way} for way in ("deposit", "OUT", "out")]
    with TransferFiles([save(rows)], tell=print) as files:
        [batch] = files.batches()
    assert batch.customers == ("007",) * 3
    assert batch.directions == (Direction.DEPOSIT, Direction.WITHDRAWAL, Direction.WITHDRAWAL)
    assert batch.repeated == [False, False, True]


@given(st.lists(st.tuples(st.sampled_from([A, B]), st.integers(1, 3)), min_size=2), st.randoms())
def test_like_transfers_are_numbered_alike_whatever_their_order_or_source(save, moves, shuffler):
    def ledger(transfers):
        return {(each.identity, each.amount) for each in transfers}

    logs = [
        ETL_TOKEN | TIMED | {"to_address": to, "value": value, "log_index": log}
        for log, (to, value) in enumerate(moves)
    ]
    rows = [API_TOKEN | {"to": to, "value": value} for to, value in moves]
    expected = ledger(read(save(logs)))
    assert len({identity for identity, _ in expected}) == len(moves)
    shuffler.shuffle(logs)
    shuffler.shuffle(rows)
    assert ledger(read(save(rows), save(logs[1:]), save(rows), save(logs[:1] * 2))) == expected
    assert ledger(piped(as_lines(logs * 2))) == ledger(piped(as_csv(rows))) == expected


def test_a_pipe_gives_what_has_arrived_without_waiting_for_its_end():
    ends = os.pipe()
    with open(ends[0]) as pipe, open(ends[1], "w", buffering=1) as sink:  # noqa: PTH123
        chunks = follow(EntryReader(print).stream(pipe))
        for log, occurrence in (5, 0), (6, 1), (5, 0):
            sink.write(as_lines([ETL_TOKEN | TIMED | {"log_index": log}]))
            assert next(chunks) == [TOKEN._replace(position=log, occurrence=occurrence)]
        sink.write(as_lines([PLAIN]) + "oops\n")
        assert next(chunks) == [PAYMENT]
        with pytest.raises(InvalidInputError, match="standard input line 5 is not valid JSON"):
            next(chunks)


def test_no_row_stays_in_memory(save, monkeypatch):
    def peak_bytes(count):
        path = save([without(PLAIN, "hash") | {"time": SECONDS + n // 2} for n in range(count)])
        tracemalloc.start()
        try:
            assert sum(map(len, read_transfers([path], tell=print))) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(spool, "CHUNK_ROWS", 100)
    monkeypatch.setattr(source, "_CHUNK_ROWS", 100)
    # The lesser of two, since now and then Python regrows a megabyte table of its own.
    small, large = (min(peak_bytes(count), peak_bytes(count)) for count in (500, 3_500))
    assert large - small < 3_000 * 20


def test_real_exports_are_read_whole(real_data):
    counts = {"transactions.csv": 33, "internal.csv": 30, "tokens.csv": 30, "api-tokentx.json": 20}
    for name, count in counts.items():
        assert len({t.identity for t in read(real_data / f"exports/etherscan-{name}")}) == count
    assert read(real_data / "exports/etl-transactions.csv") == [
        each._replace(failed=False, source=Source.TABLE, created_contract="")
        for each in read(real_data / "exports/etl-transactions.jsonl")
    ]


@pytest.fixture(scope="module")
def published(real_data):
    """Each address's first row of the public table."""
    table = Table(real_data / "ethereum/accounts.csv", NAMES)
    rows = {}
    for chunk in table.rows([Feature(name=name, fill=0) for name in NAMES], ["address"]):
        for address, values in zip(chunk.texts[0], chunk.features, strict=True):
            rows.setdefault(address, values)
    return rows


def agreeing(address, history, published):
    return np.isclose(Totals.of(address, history).values(), published[address], 1e-5, 2e-6)


def test_six_real_histories_give_their_rows_of_the_public_table(real_data, published):
    folder = real_data / "exports/table-accounts"
    addresses = [path.stem.removeprefix("txlist-") for path in folder.glob("txlist-*")]
    assert len(addresses) == 6
    for address in addresses:
        files = list(folder.glob(f"*-{address}.csv"))
        history = {each.identity: each for each in read(*files)}.values()
        assert agreeing(address, history, published)[: 38 if len(files) == 2 else 22].all(), address


def test_most_addresses_of_both_sources_agree_on_the_ether_totals(real_data, published):
    cut, histories = datetime(2019, 4, 15, tzinfo=UTC).timestamp() * 10**6, defaultdict(list)
    for each in read(real_data / "transfers/transfers.parquet"):
        for party in {each.sender, each.payee} if each.time < cut else ():
            histories[party].append(each)
    with (real_data / "transfers/addresses.csv").open() as file:
        shared = [row["address"] for row in csv.DictReader(file) if row["part"] == "table"]
    matching = sum(agreeing(each, histories[each], published)[:22].all() for each in shared)
    assert matching >= 780
