"""What publishers' lists share. Unlike an operator's, they hold no ids, and cannot be edited."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import base58

from riskline.domain.addresses import NOBODY, Address
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import NAME_BYTES, REASON_BYTES, Entry
from riskline.files.addresses import listed_address

# Every address of these can be checked.
_CHECKED_CURRENCIES = ("BTC", "XBT", "ETH", "ETC", "TRX")
_EVM_CHARACTERS = 42
_SHORTEST_ADDRESS = 25
# With a larger share of damaged addresses, the fault is the file's and no typing error.
_DAMAGED_SHARE = 0.1


class Mention(NamedTuple):
    """What a publisher says of an address."""

    place: str
    address: str
    currency: str
    reason: str
    category: str
    name: str


def published_entries(
    mentions: Sequence[Mention], tell: Callable[[str], None], *, trusting: bool = False
) -> Iterator[tuple[str, Entry]]:
    """OFAC itself has dropped a digit, and one such slip must not keep the rest unlisted."""
    damaged = 0
    for mention in mentions:
        try:
            address = whole_address(mention, None if trusting else tell)
        except InvalidInputError as error:
            damaged += 1
            if trusting or damaged > _DAMAGED_SHARE * len(mentions):
                raise InvalidInputError(f"{mention.place}: {error}") from None
            tell(
                f"Warning: {mention.place}: {error}. It was left out; look up the address of "
                f"{quoted(mention.name)}, and list it yourself."
            )
            continue
        if address.key == NOBODY:
            tell(f"{mention.place}: left out the zero address, since every mint comes from it.")
            continue
        entry = Entry(
            written=address.written,
            reason=_fitted(mention.reason, REASON_BYTES),
            category=mention.category,
            name=_fitted(mention.name, NAME_BYTES),
        )
        yield address.key, entry


def whole_address(mention: Mention, tell: Callable[[str], None] | None) -> Address:
    """Refuses a piece of an address, which a plain list would take for a customer's id."""
    address = listed_address(mention.address, mention.place, tell)
    if not _is_whole(address, mention.currency):
        raise InvalidInputError(f"{quoted(mention.address)} is not a whole address; copy it again")
    return address


def _is_whole(address: Address, currency: str) -> bool:
    if address.chain or (address.key.startswith("0x") and len(address.key) == _EVM_CHARACTERS):
        return True
    if currency in _CHECKED_CURRENCIES:
        try:
            # The shortest of Bitcoin's are too like ids for `parse` to know them.
            base58.b58decode_check(address.written)
        except ValueError:
            return False
    return len(address.written) >= _SHORTEST_ADDRESS


def _fitted(text: str, size: int) -> str:
    """A long name is no reason to leave its address unlisted."""
    words = text[:size].replace("\0", " ").split()
    return " ".join(words).encode(errors="replace")[:size].decode(errors="ignore").rstrip()
