import pytest

from riskline.domain import reports
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Source
from tests.files.samples import (
    COIN,
    ETL_ETHER,
    ETL_TOKEN,
    HASH,
    INTERNAL,
    REPORTED,
    TIMED,
    TOKEN,
    TRACE,
    B,
    as_lines,
    piped,
    read,
    spooled,
    without,
)

UNSURE = without(ETL_ETHER, "receipt_status")
TRANSACTION = REPORTED._replace(position=3)
RECEIPT = {"transaction_hash": HASH, "transaction_index": 3, "block_number": 7}
RECEIPT |= {"cumulative_gas_used": 1, "contract_address": "", "status": 1}
GETH = without(TRACE, "block_timestamp") | {"transaction_hash": "", "transaction_index": 3}
GETH |= {"trace_address": "", "status": ""}


def call(path, **cells):
    return GETH | {"trace_address": path} | cells


def test_a_transaction_ranks_as_a_table_until_some_file_tells_its_success(save):
    assert read(save([UNSURE])) == [TRANSACTION._replace(source=Source.TABLE)]
    other = RECEIPT | {"transaction_hash": "0x1", "transaction_index": 4, "status": 0}
    assert read(save([UNSURE]), save([other]))[0] == TRANSACTION._replace(source=Source.TABLE)


@pytest.mark.parametrize("status", [0, 1])
def test_a_receipt_tells_success_and_the_created_contract_in_either_order(save, status):
    files = [
        save([UNSURE | {"to_address": ""}]),
        save([RECEIPT | {"status": status, "contract_address": COIN}]),
    ]
    expected = TRANSACTION._replace(failed=not status, recipient="", created_contract=COIN)
    assert read(*files) == read(*files[::-1], notes=(notes := [])) == [expected]
    assert [note.endswith("receipts, 1.") for note in notes] == [True]


def test_geths_traces_join_their_transaction_by_block_and_index(save):
    others = [
        UNSURE | {"hash": "0x1", "transaction_index": 4},
        UNSURE | {"hash": "0x2", "block_number": 8},
    ]
    batch = spooled(save([call(""), call("0")]), save([UNSURE, *others]))
    assert batch.transfers[:3] == [TRANSACTION, INTERNAL._replace(position=3), TRANSACTION]
    assert batch.repeated == [False, False, True, False, False]


def test_a_trace_whose_transaction_is_missing_is_refused(save):
    with pytest.raises(InvalidInputError, match=r"line 2: .* transaction 3 of block 7 .* add"):
        read(save([call("0")]), save([UNSURE | {"transaction_index": 4}]))


def test_a_top_trace_is_its_transaction_and_says_whether_it_failed(save):
    assert read(save([TRACE | {"trace_address": ""}])) == [REPORTED]
    found = read(save([UNSURE]), save([call("", error="Out of gas")]))
    assert found == [TRANSACTION._replace(failed=True)] * 2


def test_a_failed_call_undoes_those_below_it_in_any_order(save):
    calls = [
        call("1", value=0, error="Reverted", call_type="delegatecall"),
        call("1,0,2", value=1),
        call("10", value=2),
        call("0,1", value=3),
    ]
    piping = piped(as_lines([ETL_ETHER, *calls]))
    for found in piping, read(save([UNSURE]), save(calls[::-1])):
        assert {each.amount: each.failed for each in found[1:]} == {1: True, 2: False, 3: False}


def test_a_failed_receipt_undoes_its_calls(save):
    found = read(save([call("0")]), save([UNSURE]), save([RECEIPT | {"status": 0}]))
    assert [each.failed for each in found] == [True, True]


def test_a_creation_and_a_self_destruct_move_their_value(save):
    rows = [TRACE | {"trace_type": each, "call_type": ""} for each in ("create2", "suicide")]
    assert read(save(rows)) == [INTERNAL._replace(recipient="", created_contract=B), INTERNAL]


def test_a_transfer_that_moved_to_a_later_block_is_one_transfer_there(save):
    early = ETL_TOKEN | TIMED | {"block_hash": "0xa"}
    late = early | {"block_number": 8, "log_index": 9, "block_hash": "0xb"}
    for rows in [early, late], [late, early]:
        batch = spooled(save(rows))
        assert batch.repeated == [row is early for row in rows]
        assert piped(as_lines(rows)) == batch.transfers
        assert len({each.identity for each in batch.transfers}) == 1
        assert reports.best(batch.transfers) == TOKEN._replace(
            block=8, position=9, block_hash="0xb"
        )
