"""Invented transfers, and a ledger to keep them in."""

import uuid

from riskline.domain.batches import Screened
from riskline.domain.messages import transfer_message
from riskline.domain.transfers import Transfer
from riskline.ledger import exposure, screening

ETHER = 10**18
DAY = 86_400 * 10**6
START = 1_600_000_000 * 10**6


def fresh_address():
    return "0x" + uuid.uuid4().hex + "00000000"


def transfer(sender, recipient, ether=1, day=0, **fields):
    name = "0x" + uuid.uuid4().hex * 2
    return Transfer(
        name, START + round(day * DAY), sender, recipient, round(ether * ETHER), **fields
    )


def message(sender, recipient, ether=1, day=0, **fields):
    """Fields are those of the protobuf message."""
    sent = transfer_message(transfer(sender, recipient, ether, day))
    sent.MergeFrom(type(sent)(**fields))
    return sent


def ordinary_history(address):
    """Two years of a holder whom the shipped model clears. It ends before day 0."""
    pool, venue = fresh_address(), fresh_address()
    paid = [message(pool, address, 1 + day % 7 / 50, -day) for day in range(5, 730, 5)]
    return paid + [message(address, venue, 2, -day - 1) for day in range(10, 700, 10)]


def record(database, transfers):
    def write(connection):
        screening.hold(connection)
        return screening.record(connection, transfers).added

    return database.write(write)


def look_up(database, *rows):
    """Rows are addresses, or what `Screened` takes."""
    rows = [Screened(row) if isinstance(row, str) else Screened(*row) for row in rows]

    def write(connection):
        screening.hold(connection)
        recorded = screening.record(connection, [row.transfer for row in rows if row.transfer])
        exposure.catch_up(connection, 10**9)
        return screening.look_up(connection, rows, recorded)

    return database.write(write)
