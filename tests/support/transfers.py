"""Invented transfers, and a ledger to keep them in."""

import uuid

from riskline.bundle import folder, shipped
from riskline.domain import addresses
from riskline.domain.batches import Question
from riskline.domain.features import FeatureSet
from riskline.domain.messages import transfer_message
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.domain.transfers import Transfer
from riskline.ledger.ledger import Ledger
from riskline.routing import changes
from riskline.telemetry.metrics import Metrics

DEPOSITS = folder.load(shipped.DEPOSITS)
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


def ledger_of(database):
    return Ledger(database, Metrics())


def record(database, transfers):
    return ledger_of(database).record(transfers)


def catch_up(database):
    ledger = ledger_of(database)
    while ledger.catch_up_step():
        pass


def set_list(database, kind, listed, name=""):
    entries = {addresses.key(address): Entry(address) for address in listed}
    changes.import_list(database, name or kind.lower(), ListKind(kind), entries, Author("test"))


def ask(database, *rows):
    """Rows are addresses, or what `Question` takes. It does not wait for exposure."""
    questions = [Question(row) if isinstance(row, str) else Question(*row) for row in rows]
    ledger = ledger_of(database)
    while True:
        with database.read() as connection:
            valuer = ledger.valuer(connection)
        viewpoints = ledger.record_and_place(questions, valuer)
        with database.read() as connection:
            answers = ledger.answer(connection, questions, viewpoints, list(FeatureSet))
        ledger.keep(answers.summaries)
        if all(answers.known):
            return answers.known


def look_up(database, *rows):
    """The same, once exposure has caught up."""
    record(database, [row[1] for row in rows if not isinstance(row, str)])
    catch_up(database)
    return ask(database, *rows)
