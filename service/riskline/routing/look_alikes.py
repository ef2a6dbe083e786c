"""Address poisoning: a recipient made to look like one that the customer has paid.

Wallets show an address's two ends, so that is all that a thief has to match.
"""

from collections.abc import Collection
from os.path import commonprefix

from riskline.domain import addresses

# By what every address of a form starts with: the characters after it that must match, at both
# ends together. Two unrelated addresses do so less than once in a million.
_FORMS = {"0x": 7, "T": 4, "bc1q": 5, "bc1p": 5, "1": 4, "3": 4}
_SHORTEST_ADDRESS = 33


def resembled(recipient: str, paid: Collection[str]) -> str:
    """The paid address that it only looks like. Empty if there is none, or it was paid itself."""
    start = next((own for own in _FORMS if recipient.startswith(own)), "")
    if not start or len(recipient) < _SHORTEST_ADDRESS:
        return ""
    body, fewest = len(start), _FORMS[start]
    like = [
        other
        for other in paid
        if (other[-1] == recipient[-1] or other[body : body + 1] == recipient[body])
        if other.startswith(start) and _shared_ends(recipient, other) - body >= fewest
    ]
    return "" if addresses.key(recipient) in map(addresses.key, like) else min(like, default="")


def _shared_ends(one: str, other: str) -> int:
    return len(commonprefix([one, other]) + commonprefix([one[::-1], other[::-1]]))  # noqa: RUF071
