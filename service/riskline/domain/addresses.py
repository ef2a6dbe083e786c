"""Addresses, read in one place for transfers, lists, rules and search.

One key has three spellings: 0x… on EVM chains, and T… and 41… on Tron. An id that is no address,
such as a customer's, stays the text that it is.
"""

import functools
import re
from typing import NamedTuple

import base58
import bech32

from riskline.domain import limits
from riskline.domain.chains import BITCOIN, TRON
from riskline.domain.errors import InvalidInputError, quoted

# Mints come from it and burns go to it. Nobody holds its key.
NOBODY = "0x" + "0" * 40

_REMEMBERED = 1 << 16
_TRON_PREFIX = b"\x41"
_HEX = re.compile(r"0[xX][0-9a-fA-F]+")
_EVM = re.compile(r"0[xX]([0-9a-fA-F]{40})")
_PLAIN_EVM = re.compile(r"0x[0-9a-f]{40}")
_TRON_HEX = re.compile(r"41([0-9a-fA-F]{40})")
_TRON = re.compile(r"[Tt][0-9A-Za-z]{33}")
_BITCOIN = re.compile(r"(?![0-9a-fA-F]+\Z)[13][1-9A-HJ-NP-Za-km-z]{32,33}")
_BECH32 = re.compile(r"(bc|tb|ltc)1([0-9a-z]{38,87})", re.IGNORECASE | re.ASCII)
# Those of bech32 and of bech32m.
_BECH32_RESIDUES = (1, 0x2BC830A3)
_UNPREFIXED = re.compile(r"[0-9a-fA-F]{40}")
_HASH = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")
# With a few digits too few or too many, or padded to 32 bytes.
_DAMAGED_EVM = re.compile(r"0x(?:[0-9a-f]{36,39}|[0-9a-f]{41,44}|0{24}[0-9a-f]{40})")
_NO_ADDRESS = re.compile(r"[^\w.:@/=-]|\.\.|://", re.ASCII)
# A link, or an address with the end of a sentence.
_WRAPS_AN_ADDRESS = re.compile(r"\b(?:0x[0-9a-fA-F]{40}|T[0-9A-Za-z]{33})\b")
_DAMAGED_TRON = re.compile(r"T(?=.*[a-z])[1-9A-HJ-NP-Za-km-z]{29,36}")


class Address(NamedTuple):
    # The same for every spelling. Lists and the ledger go by it.
    key: str
    # In the usual form of the spelling that it came in.
    written: str
    # The chain that its spelling belongs to, if only one.
    chain: str = ""

    def on(self, chain: str) -> str:
        """As that chain writes it."""
        if chain == TRON:
            return _in_base58(self.key) if _PLAIN_EVM.fullmatch(self.key) else self.written
        return self.key if self.chain == TRON else self.written


def parse(text: str, field: str = "") -> Address:
    """Refuses a damaged address or a stray character, which would slip past every list."""
    try:
        if len(text) > limits.ID_BYTES:
            limits.check_text("it", text.strip())
        return _parse(text)
    except InvalidInputError as error:
        if not text.strip():
            raise InvalidInputError(f"{field or 'the address'} is empty; it is required") from None
        named = f"{field} {quoted(text)}".lstrip()
        raise InvalidInputError(f"{named} is not an address; {error}") from None


def parse_listed(text: str, field: str = "") -> Address:
    """What a list or a rule may name: an address, a transaction's hash, or a caller's own id."""
    address = parse(text, field)
    if hashed := _HASH.fullmatch(address.key):
        return Address(f"0x{hashed[1].lower()}", address.written)
    if address.key[:2].lower() == "0x" and not _PLAIN_EVM.fullmatch(address.key):
        named = f"{field} {quoted(text)}".lstrip()
        raise InvalidInputError(
            f"{named} is not an address; 0x must lead 40 hex digits, or 64 for a hash"
        )
    return address


def lenient(text: str) -> Address:
    """For text that is stored already, and so cannot be refused."""
    try:
        return parse(text)
    except InvalidInputError:
        return Address(key(text), folded(text))


def key(text: str) -> str:
    """What any id is looked up by. It refuses nothing."""
    size = len(text := text.strip())
    if size == 42 and _PLAIN_EVM.fullmatch(text):
        return text
    if size < 33 or size > 91 or ":" in text:
        return folded(text)
    if digits := _HASH.fullmatch(text) or _EVM.fullmatch(text):
        return f"0x{digits[1].lower()}"
    if size == 40 and _UNPREFIXED.fullmatch(text):
        return f"0x{text.lower()}"
    try:
        return _parse(text).key
    except InvalidInputError:
        return folded(text)


def spellings(text: str) -> list[str]:
    """Every way that an id may have been written, but for letter case."""
    own = key(text)
    found = [text, own]
    if _PLAIN_EVM.fullmatch(own):
        found += _in_base58(own), f"41{own[2:]}", own[2:]
    elif hashed := _HASH.fullmatch(own):
        found.append(hashed[1])
    return list(dict.fromkeys(found))


def folded(text: str) -> str:
    """Hex addresses and hashes have no case. Other spellings, such as base58, do."""
    lower = text.lower()
    return lower if lower != text and _HEX.fullmatch(text) else text


@functools.lru_cache(maxsize=_REMEMBERED)
def _parse(text: str) -> Address:
    if _PLAIN_EVM.fullmatch(text := text.strip()):
        return Address(text, text)
    if evm := _EVM.fullmatch(text):
        _check_letter_case(evm[1])
        return Address(text.lower(), text.lower())
    if tron := _TRON_HEX.fullmatch(text):
        own = f"0x{tron[1].lower()}"
        return Address(own, _in_base58(own), TRON)
    if _TRON.fullmatch(text):
        payload = _from_base58(text)
        if payload[:1] != _TRON_PREFIX:
            raise InvalidInputError("it is not one of Tron's; copy it again")
        return Address(f"0x{payload[1:].hex()}", text, TRON)
    if _BITCOIN.fullmatch(text):
        _from_base58(text)
        return Address(text, text, BITCOIN)
    if segwit := _BECH32.fullmatch(text):
        prefix = segwit[1].lower()
        _check_bech32(prefix, segwit[2].lower())
        return Address(text.lower(), text.lower(), BITCOIN * (prefix == "bc"))
    return _other(folded(text))


def _other(text: str) -> Address:
    if _UNPREFIXED.fullmatch(text):
        raise InvalidInputError("0x must lead 40 hex digits, so put 0x before it")
    if _DAMAGED_EVM.fullmatch(text):
        raise InvalidInputError("0x must lead 40 hex digits")
    if _DAMAGED_TRON.fullmatch(text):
        raise InvalidInputError("Tron's have 34 characters; copy it again")
    if not text or _NO_ADDRESS.search(text) or _WRAPS_AN_ADDRESS.search(text):
        raise InvalidInputError(
            "give it whole, and alone, in ASCII letters, digits and . _ : @ / = -"
        )
    return Address(text, text)


def _check_letter_case(digits: str) -> None:
    """Mixed case is EIP-55's checksum."""
    if digits in (digits.lower(), digits.upper()):
        return
    # It takes a third of a second to import, and most addresses come in lower case.
    from eth_utils.address import is_checksum_address

    if not is_checksum_address(f"0x{digits}"):
        raise InvalidInputError(
            "its capitals fail the checksum, so a digit may be wrong; copy it again, "
            "or write it in lower case if it is right"
        )


def _check_bech32(prefix: str, rest: str) -> None:
    values = [bech32.CHARSET.find(letter) for letter in rest]
    residue = bech32.bech32_polymod([*bech32.bech32_hrp_expand(prefix), *values])
    if -1 in values or residue not in _BECH32_RESIDUES:
        raise InvalidInputError("it fails its checksum; copy it again")


def _from_base58(text: str) -> bytes:
    try:
        return base58.b58decode_check(text)
    except ValueError:
        raise InvalidInputError(
            "it fails its checksum; copy it again, with its letter case"
        ) from None


@functools.lru_cache(maxsize=_REMEMBERED)
def _in_base58(own: str) -> str:
    return base58.b58encode_check(_TRON_PREFIX + bytes.fromhex(own[2:])).decode()
