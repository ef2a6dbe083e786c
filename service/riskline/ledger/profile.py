"""All that the ledger keeps of an account's behaviour: its totals and its habits."""

from dataclasses import dataclass
from typing import Self

from riskline.domain import assets
from riskline.domain.transfers import Transfer
from riskline.ledger.habits import Habits
from riskline.ledger.totals import Totals

# Leads the mark of a token that habits leave out. The totals and habits use other letters.
_OTHER_TOKENS = "v"

# The totals', the habits' and its own.
Marks = tuple[list[str], list[str], list[str]]


@dataclass(slots=True)
class Profile:
    totals: Totals
    habits: Habits
    # The marks that are known to be set. The totals and the habits share it.
    seen: set[str]

    @classmethod
    def restored(cls, address: str, chain: str, saved: str | None = None) -> Self:
        of_totals, _, of_habits = (saved or "").partition("\n")
        totals = Totals.restored(address, chain, of_totals)
        habits = Habits.restored(address, chain, of_habits)
        habits.seen = totals.seen
        return cls(totals, habits, totals.seen)

    def saved(self) -> str:
        return f"{self.totals.saved()}\n{self.habits.saved()}"

    def marks(self, transfer: Transfer) -> Marks:
        of_habits = self.habits.marks(transfer)
        of_other_token = not of_habits and transfer.amount and transfer.moves_funds
        own = [_OTHER_TOKENS + transfer.asset] if of_other_token else []
        return self.totals.marks(transfer), of_habits, own

    def add(self, transfer: Transfer, marks: Marks) -> list[str]:
        """Returns the marks that this transfer is the first to set."""
        of_totals, of_habits, own = marks
        new = self.totals.add(transfer, of_totals)
        if of_habits:
            new += self.habits.add(transfer, of_habits)
        elif own and transfer.payee == self.habits.address and own[0] not in self.seen:
            self.seen.add(own[0])
            new += own
        return new

    def passed_over(self, added: Transfer, marks: Marks) -> str:
        """The mark that a receipt left unset, by being dust."""
        of_habits = marks[1]
        is_receipt = of_habits and added.payee == self.habits.address
        return of_habits[0] if is_receipt and of_habits[0] not in self.seen else ""

    def is_funded(self, paying: Transfer | None) -> bool:
        """Whether a receipt of value is known. An unshipped token vouches only for itself."""
        if (funded := self.habits.is_funded(paying)) or paying is None:
            return funded
        is_other = assets.shipped(paying.chain, paying.asset) is None
        return is_other and _OTHER_TOKENS + paying.asset in self.seen
