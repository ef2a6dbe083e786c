"""Address poisoning: a recipient made to look like one that the customer has paid.

Wallets show an address's two ends, so that is all that a thief has to match.
"""

from collections.abc import Collection
from os.path import commonprefix

from msgspec.structs import replace

from riskline.domain import addresses
from riskline.domain.transfers import Direction
from riskline.routing.router import Named
from riskline.store.backends.database import Connection
from riskline.store.cases import payees

# By what every address of a form starts with: the characters after it that must match, at both
# ends together. Two unrelated addresses do so less than once in a million.
_FORMS = {"0x": 7, "T": 4, "bc1q": 5, "bc1p": 5, "1": 4, "3": 4}
_SHORTEST_ADDRESS = 33


def mark(connection: Connection, rows: Named) -> None:
    withdrawals = {
        row: own.screening
        for row, own in rows.details.items()
        if own.screening and own.screening.direction is Direction.WITHDRAWAL
    }
    customers = {row: addresses.key(rows.subject_ids[row]) for row in withdrawals}
    paid = payees.paid_by(connection, set(customers.values()))
    for row, screening in withdrawals.items():
        if like := resembled(screening.address, paid.get(customers[row], ())):
            marked = screening._replace(looks_like=like)
            rows.details[row] = replace(rows.details[row], screening=marked)


def resembled(recipient: str, paid: Collection[str]) -> str:
    """The paid address that it only looks like. Empty if there is none, or it was paid itself."""
    start = next((own for own in _FORMS if recipient.startswith(own)), "")
    if not start or len(recipient) < _SHORTEST_ADDRESS:
        return ""
    if addresses.key(recipient) in map(addresses.key, paid):
        return ""
    for other in sorted(own for own in paid if own.startswith(start)):
        ends = commonprefix([recipient, other]) + commonprefix([recipient[::-1], other[::-1]])  # noqa: RUF071
        if len(ends) - len(start) >= _FORMS[start]:
            return other
    return ""
