"""The one account of a customer or an address, which every page, export, command and RPC shows."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from riskline.domain import addresses, limits, released
from riskline.domain.batches import Question
from riskline.domain.cases import Case, Outcome
from riskline.domain.decisions import Decision
from riskline.domain.errors import NotFoundError, quoted
from riskline.domain.transfers import Direction, Transfer
from riskline.ledger import ledger
from riskline.ledger.valuing import Valuer
from riskline.review import address_account, case_account, grounds, money, related, search
from riskline.review.address_account import AddressAccount
from riskline.review.grounds import Listed
from riskline.review.money import Money
from riskline.review.related import Related, Tie
from riskline.review.search import DECISIONS_AT_ONCE, Found
from riskline.store.backends import bulk
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, transfers

_TRANSFERS_SHOWN = 200


@dataclass
class Total:
    transfers: int = 0
    usd: Decimal = Decimal(0)
    # Of those, how many have no value in dollars.
    unvalued: int = 0


class SubjectAccount(NamedTuple):
    subject_id: str
    # A page of its decisions, and the ids of all.
    found: Found
    decision_ids: list[str]
    # Each transfer that moved money counts once, with its latest decision's outcome.
    totals: dict[tuple[Direction, Outcome], Total]
    policy_versions: list[int]
    related: Related
    # By case: the decision to show for it.
    leading: dict[str, Decision]
    # The denied come first, and then the most exposed.
    addresses: list[AddressAccount]
    # Of the addresses that it has sent from, but for exchanges and our own wallets.
    money: Money
    # The latest, newest first.
    transfers: list[Transfer]
    names: Listed

    @property
    def cases(self) -> list[tuple[Case, Tie]]:
        """Its own. An address's are those that scored it, for any customer."""
        key = addresses.key(self.subject_id)
        return [own for own in self.related.cases if addresses.key(own[1].through) in ("", key)]


def of_subject(connection: Connection, subject_id: str, before_id: str = "") -> SubjectAccount:
    """It reads all of the subject's decisions, and its addresses' whole histories."""
    subject_id = addresses.folded(limits.check_text("subject_id", subject_id, required=True))
    before_id = limits.check_text("before", before_id)
    gathering = related.Gathering(connection, subject_id)
    tally = _Tally(before_id, ledger.stored_valuer(connection))
    for page in related.decisions_on(connection, subject_id):
        gathering.add(page)
        tally.add(connection, search.with_fates(connection, page))
    scored = (question for question, _ in tally.latest)
    questions = list(dict.fromkeys([*address_account.itself(connection, subject_id), *scored]))
    if not (tally.decision_ids or questions):
        raise NotFoundError(
            f"no decision, transfer or list names {quoted(subject_id)}; "
            "letter case counts, except in the console's search"
        )

    used = address_account.read(connection, questions, tally.latest.values())
    used.sort(key=lambda own: (own.is_denied, own.known.exposure.address_share), reverse=True)
    its_own = [
        own.known
        for own in used
        if addresses.key(own.known.address) == addresses.key(subject_id)
        or (addresses.key(own.known.address) in tally.senders and not own.is_shared)
    ]
    its_accounts = [accounts.named(own.address, own.chain) for own in its_own]
    ties = gathering.finish(used)
    leading: dict[str, Decision] = {}
    for part in bulk.in_parts([case for case, _ in ties.unsettled], DECISIONS_AT_ONCE):
        leading |= case_account.leading(connection, part)
    shown, more = tally.shown[:DECISIONS_AT_ONCE], tally.shown[DECISIONS_AT_ONCE:]
    then = (made.screening.exposure for made in tally.latest.values() if made.screening)
    return SubjectAccount(
        subject_id=subject_id,
        found=search.with_fates(connection, shown, shown[-1].id if more else ""),
        decision_ids=tally.decision_ids,
        totals=dict(sorted(tally.totals.items())),
        policy_versions=sorted(tally.policy_versions),
        related=ties,
        leading=leading,
        addresses=used,
        money=money.read(connection, its_own),
        transfers=transfers.latest(connection, its_accounts, _TRANSFERS_SHOWN),
        names=grounds.names_on(connection, [*then, *(e for own in used for e in own.exposures)]),
    )


class _Tally:
    """Of decisions that come newest first."""

    def __init__(self, before_id: str, valuer: Valuer) -> None:
        self._before_id, self._valuer = before_id, valuer
        self._counted: set[tuple[str, Direction]] = set()
        self.decision_ids: list[str] = []
        self.shown: list[Decision] = []
        self.totals: dict[tuple[Direction, Outcome], Total] = defaultdict(Total)
        self.policy_versions: set[int] = set()
        # The keys of the addresses that were scored as its own, and not as whom it paid.
        self.senders: set[str] = set()
        # For each address and asset.
        self.latest: dict[tuple[Question, str], Decision] = {}

    def add(self, connection: Connection, page: Found) -> None:
        worth = _worth(connection, page, self._valuer)
        for made in page.decisions:
            self.decision_ids.append(made.id)
            self.policy_versions.add(made.versions.policy)
            if len(self.shown) <= DECISIONS_AT_ONCE and (
                not self._before_id or made.id < self._before_id
            ):
                self.shown.append(made)
            if (then := made.screening) is None:
                continue
            asset = then.transfer.asset if then.transfer else ""
            self.latest.setdefault((address_account.scored_by(then), asset), made)
            if then.direction is not Direction.WITHDRAWAL:
                self.senders.add(addresses.key(then.address))
            if made.id in worth and (made.transaction_id, then.direction) not in self._counted:
                self._counted.add((made.transaction_id, then.direction))
                total, usd = self.totals[then.direction, page.outcome(made)], worth[made.id]
                total.transfers += 1
                total.usd += usd or 0
                total.unvalued += usd is None


def _worth(connection: Connection, page: Found, valuer: Valuer) -> dict[str, Decimal | None]:
    """By decision, where money moved. The report that stands in the ledger has the last word."""
    told = {
        made.id: (released.upgraded(then.transfer), then.value)
        for made in page.decisions
        if (then := made.screening) and then.transfer and made.id not in page.withdrawn
    }
    standing = transfers.standing(connection, [own.identity.hex() for own, _ in told.values()])
    worth = {}
    for decision_id, (own, value) in told.items():
        stands = standing.get(own.identity.hex(), own)
        if not stands.failed:
            agreed = value if stands.amount == own.amount else valuer.value(stands)
            worth[decision_id] = agreed.usd if agreed else None
    return worth
