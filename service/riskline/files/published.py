"""What publishers' lists share. Unlike an operator's, they hold no ids, and cannot be edited."""

from collections.abc import Callable

import base58

from riskline.domain.addresses import Address
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import NAME_BYTES, REASON_BYTES, Entry
from riskline.files.addresses import listed_address

# Every address of these can be checked.
_CHECKED_CURRENCIES = ("BTC", "XBT", "ETH", "ETC", "TRX")
_EVM_CHARACTERS = 42


def published_address(
    text: str, currency: str, place: str, tell: Callable[[str], None] | None
) -> Address:
    """Refuses a piece of an address, which a plain list would take for a customer's id."""
    address = listed_address(text, place, tell)
    is_evm = address.key.startswith("0x") and len(address.key) == _EVM_CHARACTERS
    if currency in _CHECKED_CURRENCIES and not is_evm and not address.chain:
        try:
            # The shortest of Bitcoin's are too like ids for `parse` to know them.
            base58.b58decode_check(address.written)
        except ValueError:
            raise InvalidInputError(
                f"{quoted(text)} is not a whole {currency} address; fetch the file again"
            ) from None
    return address


def published_entry(address: Address, *, reason: str, category: str, name: str) -> Entry:
    return Entry(
        written=address.written,
        reason=_fitted(reason, REASON_BYTES),
        category=category,
        name=_fitted(name, NAME_BYTES),
    )


def _fitted(text: str, size: int) -> str:
    """A long name is no reason to leave its address unlisted."""
    words = text[:size].replace("\0", " ").split()
    return " ".join(words).encode(errors="replace")[:size].decode(errors="ignore").rstrip()
