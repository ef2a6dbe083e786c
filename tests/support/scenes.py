"""Situations at the desk, set up in this process on a store that a console may be serving."""

from riskline.api.transfer_requests import read_transfers_call, read_withdrawal_call
from riskline.domain import addresses
from riskline.domain.cases import Command, Verdict
from riskline.domain.policy import Entry, ListKind
from riskline.domain.roles import Author
from riskline.review import case_account, rules, subject_account
from riskline.routing import changes
from riskline.store.ledger import rechecks
from riskline.v1.ledger_pb2 import CheckWithdrawalRequest, ScoreTransfersRequest
from riskline.v1.transfer_pb2 import Transfer
from tests.support.accounts import fresh_id
from tests.support.by_hand import Service
from tests.support.server import eventually
from tests.support.transfers import catch_up, fresh_address, message, ordinary_history


def usdt(sender, recipient, dollars, day=0, **fields):
    return message(
        sender, recipient, day=day, asset="USDT", amount=str(dollars * 10**6), kind=3, **fields
    )


def account_of(database, case_id):
    with database.read() as connection:
        return case_account.of_case(connection, case_id)


class Desk(Service):
    def __init__(self, database, **options):
        super().__init__(database, four_eyes=False, **options)
        self.customer = fresh_id()
        self.thief, self.mule, self.sender, self.us = (fresh_address() for _ in range(4))

    def list(self, kind, address, **entry):
        """Returns the name of the list, which is a new one."""
        name, entries = f"l{fresh_id()[:8]}", {addresses.key(address): Entry(address, **entry)}
        changes.import_list(self.database, name, ListKind(kind), entries, Author("admin"))
        catch_up(self.database)
        return name

    def deny_the_thief(self):
        return self.list(
            "DENY", self.thief, name="Heist wallet", reason="a bridge hack", category="stolen"
        )

    def launder(self):
        self.record(usdt(self.thief, self.mule, 900, -3), usdt(self.mule, self.sender, 900, -2))

    def make_ordinary(self):
        self.record(*ordinary_history(self.sender))

    def deposit(self, **fields):
        return message(self.sender, self.us, 2, **{"subject_id": self.customer} | fields)

    def check_withdrawal(self, recipient, customer=None):
        planned = Transfer(recipient=recipient, amount="5", subject_id=customer or self.customer)
        call = read_withdrawal_call(CheckWithdrawalRequest(withdrawal=planned), self.slot)
        return self.pipeline().screen([call])[0].decision(0)

    def screen_many(self, count):
        """Cleared deposits from another address of the customer's."""
        self.list("OWN", own := fresh_address())
        sent = [message(own, self.us, subject_id=self.customer) for _ in range(count)]
        self.pipeline().screen_alone(
            read_transfers_call(ScoreTransfersRequest(transfers=sent), self.slot)
        )

    def settle(self, case_id, verdict, note=""):
        revision = self.desk.case(case_id).revision
        command = Command(
            case_id, "analyst", note=note, verdict=Verdict(verdict), revision=revision
        )
        return self.desk.apply(rules.resolve, command)

    def reverse(self, case_id, verdict):
        self.desk.apply(rules.reopen, Command(case_id, "lead"))
        return self.settle(case_id, verdict)

    def wait_for_the_servers_rechecks(self):
        """Taking the steps here too would leave one of the server's own still to land."""

        def are_done():
            with self.database.read() as connection:
                return not rechecks.exist(connection)

        catch_up(self.database)
        eventually(are_done)

    def opened_late(self):
        """A token's deposit that was cleared, until its source was listed."""
        self.list("ALLOW", self.sender)
        self.launder()
        made = self.screen(sent := usdt(self.sender, self.us, 500, subject_id=self.customer))
        assert made.case_id is None
        self.deny_the_thief()
        self.recheck()
        return self.stored(made), sent

    def case(self, case_id):
        return account_of(self.database, case_id)

    def subject(self, name):
        with self.database.read() as connection:
            return subject_account.of_subject(connection, name)
