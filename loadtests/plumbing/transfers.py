"""Generated transfers, and traffic of deposits."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from loadtests.plumbing.traffic import Traffic, placeholder
from riskline.client import Client
from riskline.domain.cases import DAY, SECOND
from riskline.domain.messages import transfer_message
from riskline.domain.transfers import Transfer
from riskline.v1.ledger_pb2 import ScoreTransfersRequest

# Histories end before this, and deposits come after.
NOW = 1_750_000_000 * SECOND
_ETHER = 10**18
_CALL_ROWS = 5_000

_draw = random.Random(0)
_seconds = itertools.count(NOW // SECOND)


def address() -> str:
    return f"0x{_draw.randbytes(20).hex()}"


def transfer(sender: str, recipient: str, time: int | None = None, ether: float = 1) -> Transfer:
    """Without a time, it is later than all before."""
    amount = round(_draw.lognormvariate(0, 0.2) * ether * _ETHER)
    time = next(_seconds) * SECOND if time is None else time
    return Transfer(f"0x{_draw.randbytes(32).hex()}", time, sender, recipient, amount)


def holders_history(holder: str, count: int) -> Iterator[Transfer]:
    """Two years of regular receipts and payments, which the shipped model mostly clears."""
    pool, venue = address(), address()
    for number in range(count):
        time = NOW - (count - number) * (730 * DAY // count)
        yield transfer(holder, venue, time, 2) if number % 3 == 2 else transfer(pool, holder, time)


def hubs_history(hub: str, count: int) -> Iterator[Transfer]:
    """It is paid by a new address and pays another, in turn, every minute."""
    for number in range(count):
        time = NOW - (count - number) * 60 * SECOND
        yield transfer(hub, address(), time) if number % 2 else transfer(address(), hub, time)


def in_calls(transfers: Iterable[Transfer], size: int = _CALL_ROWS) -> Iterator[list[Transfer]]:
    remaining = iter(transfers)
    while part := list(itertools.islice(remaining, size)):
        yield part


def record(client: Client, transfers: Iterable[Transfer], size: int = _CALL_ROWS) -> None:
    for part in in_calls(transfers, size):
        client.record_transfers(map(transfer_message, part))


class Deposits(Traffic):
    """The senders take turns. Each call has new hashes, and a later time than the last."""

    _TIME = Timestamp(seconds=2**34 - 1)

    def __init__(self, senders: Sequence[str], wallet: str, rows_per_call: int) -> None:
        def request(own: Sequence[str]) -> bytes:
            message = ScoreTransfersRequest(request_id=placeholder(0))
            for number, sender in enumerate(own, 1):
                message.transfers.append(transfer_message(transfer(sender, wallet, ether=0.01)))
                message.transfers[-1].hash = placeholder(number)
                message.transfers[-1].time.CopyFrom(self._TIME)
            return message.SerializeToString()

        starts = range(0, len(senders), rows_per_call)
        requests = (request(senders[start : start + rows_per_call]) for start in starts)
        super().__init__("/riskline.v1.TransferService/ScoreTransfers", requests, rows_per_call)
        self._unset = self._TIME.SerializeToString()

    def fresh_message(self) -> bytes:
        now = Timestamp(seconds=next(_seconds)).SerializeToString()
        return super().fresh_message().replace(self._unset, now)
