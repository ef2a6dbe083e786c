"""A row's cells as a checked transfer. Amounts go from text to integers, never through a float."""

import hashlib
import re
import zlib
from collections.abc import Mapping
from decimal import Context
from typing import NamedTuple, TypeVar

from riskline.domain import limits
from riskline.domain.assets import ETHER, USUAL_DECIMALS
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import LARGEST_AMOUNT, Direction, Kind, Transfer, checked
from riskline.files import headers, numbers, times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.source import Fraction
from riskline.files.transfers.layouts import Layout, Origin, Row

_Meaning = TypeVar("_Meaning")

_EXACT = Context(prec=200, traps=[])
# More than all the ether that there is.
_TOO_MUCH_ETHER = 200_000_000 * 10**USUAL_DECIMALS
_MOST_DECIMALS = 255
_ETHER_NAMES = ("eth", "ether", "ethereum")
_ETHER_UNIT = re.compile(r"\s*(?:eth|ether)\Z", re.IGNORECASE)
_ZERO = re.compile(r"[0.]*(?:E-\d+)?")
_GROUPED = re.compile(r"\d{1,3}(?:\D\d{3}){1,4}|\d{1,19}[.,]00?", re.ASCII)
_TRUTH = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "error(0)", "error(1)"), True),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False),
}
_FAILED = re.compile(r"fail|error|revert|reject|cancel|drop|false", re.IGNORECASE)
_KINDS = {
    **{kind.lower(): kind for kind in Kind},
    **{"normal": Kind.EXTERNAL, "erc20": Kind.TOKEN, "erc-20": Kind.TOKEN},
}
_DIRECTIONS = {
    **dict.fromkeys(("deposit", "in", "incoming", "inbound"), Direction.DEPOSIT),
    **dict.fromkeys(
        ("withdrawal", "withdraw", "out", "outgoing", "outbound"), Direction.WITHDRAWAL
    ),
}


class ReadRow(NamedTuple):
    """A transfer whose `occurrence` is still to be set, and what else its row says."""

    transfer: Transfer
    # Whether a like row is another transfer. Otherwise it is this one again.
    countable: bool
    # Tells the like rows of one transaction apart, or is -1.
    log: int
    customer: str
    direction: Direction | None
    # The amount was given in whole tokens, and their decimals were assumed.
    assumed: bool


class RowReader:
    def __init__(
        self,
        layout: Layout,
        mark: DecimalMark | None,
        block_times: Mapping[int, int],
        *,
        wei: bool,
    ) -> None:
        """`wei` is for a plain table whose header names no unit."""
        self.layout, self._mark, self._block_times = layout, mark, block_times
        self._plain = layout.origin is Origin.PLAIN
        self._trace = layout.origin is Origin.ETL and layout.kind is Kind.INTERNAL
        self._timed = "time" in layout.columns
        unit = headers.key(layout.amounts[0])
        if self._plain:
            self.in_wei = unit.endswith("wei") or (wei and "eth" not in unit)
        else:
            self.in_wei = layout.origin is not Origin.WEB

    def entry(self, row: Row) -> ReadRow | None:
        """None for a trace that is no internal transfer."""
        kind, asset, failed = self.layout.kind, row.asset, self._failed(row)
        recipient, created = row.recipient, "" if row.recipient else row.created
        if self._trace:
            if not _moves_ether(row):
                return None
            if row.type.startswith("create"):
                recipient, created = "", recipient
        if kind is None:
            # Beside a recipient, a contract is a token's.
            asset = "" if asset.lower() in _ETHER_NAMES else (recipient and row.created) or asset
            kind = _meaning("kind", row.kind, _KINDS) or _KINDS.get(row.type.lower())
            kind = kind or (Kind.TOKEN if asset else Kind.EXTERNAL)
        block, decimals = _whole("block", row.block), _whole("decimals", row.decimals)
        if decimals and decimals > _MOST_DECIMALS and not self._plain:
            decimals = None
        places = USUAL_DECIMALS if decimals is None or kind is not Kind.TOKEN else decimals
        amount = self._amount(row.amount, places)
        if row.amount_out:
            amount = max(amount, self._amount(row.amount_out, places))
        # Anyone can airdrop a token with an absurd name or amount. That must not block a history.
        name = row.token_name and _shortened(row.token_name)
        if kind is Kind.TOKEN and self.layout.origin is Origin.WEB:
            amount = min(amount, LARGEST_AMOUNT)
        if amount > _TOO_MUCH_ETHER and kind is not Kind.TOKEN and not self.in_wei:
            raise InvalidInputError(
                f"amount {quoted(row.amount)} is more ether than exists; "
                "if the amounts are in wei, add --unit wei"
            )
        transfer = checked(
            Transfer(
                _id("hash", row.hash or ("?" if self._plain else "")),
                self._time(row, block),
                _id("sender", row.sender),
                _id("recipient", recipient),
                amount,
                kind,
                asset or ETHER,
                block,
                _whole("position", row.position),
                0,
                failed,
                created,
                name,
                decimals,
            )
        )
        return ReadRow(
            transfer if row.hash else Transfer(_digest(transfer), *transfer[1:]),
            kind is not Kind.EXTERNAL or not row.hash,
            zlib.crc32(",".join(re.findall(r"\d+", row.log)).encode()) if row.log else -1,
            row.customer and limits.check_text("customer", _id("customer", row.customer)),
            _meaning("direction", row.direction, _DIRECTIONS) or _DIRECTIONS.get(row.type.lower()),
            kind is Kind.TOKEN and decimals is None and not self.in_wei,
        )

    def _time(self, row: Row, block: int | None) -> int:
        if row.day and ":" in row.time[:3]:
            return times.instant(f"{row.day} {row.time}")
        if self._timed:
            return times.instant(row.time)
        if block is None or block not in self._block_times:
            raise InvalidInputError(
                f"the file has no times, and no other file gives that of block {block}; "
                "add ethereum-etl's file of those transactions or blocks"
            )
        return self._block_times[block]

    def _amount(self, text: str, places: int) -> int:
        scale = 0 if self.in_wei else min(places, _MOST_DECIMALS)
        if text.isascii() and text.isdigit() and len(text) < 100:
            return int(text) * int(10**scale)
        if not text:
            raise InvalidInputError("amount is blank; give a number")
        if self.in_wei:
            numbers.check_unrounded("amount", text)
        elif text[-1:].isalpha():
            text = _ETHER_UNIT.sub("", text)
        mark = DecimalMark.POINT if isinstance(text, Fraction) else self._mark
        number = numbers.plain(text, mark or _mark_of(text))
        exact = _EXACT.create_decimal(number or "NaN").scaleb(scale, _EXACT)
        if not exact.is_finite() or exact.adjusted() > 100:
            raise InvalidInputError(f"amount {quoted(text)} is not a number that can be sent")
        # A float's shortest form can have digits below one wei.
        amount = round(exact)
        if self.in_wei and amount != exact:
            advice = "leave out --unit wei" if self._plain else "export the file again"
            raise InvalidInputError(f"amount {quoted(text)} is not a whole number of wei; {advice}")
        return amount

    def _failed(self, row: Row) -> bool:
        if row.status == "0":
            raise InvalidInputError(
                'status "0" means success in some files and failure in others; '
                'rename that column "failed" or "success"'
            )
        return bool(
            _meaning("failed", row.failed, _TRUTH)
            or _meaning("success", row.succeeded, _TRUTH) is False
            or (row.status and (self._trace or _FAILED.match(row.status)))
        )


def _mark_of(text: str) -> DecimalMark:
    """Where no look at the whole file has settled it."""
    marks = numbers.possible_marks(text) if "," in text else []
    if len(marks) > 1:
        raise InvalidInputError(numbers.doubt_about(text))
    return marks[0] if marks else DecimalMark.POINT


def _moves_ether(trace: Row) -> bool:
    """The top trace is the transaction itself, and a delegate call only repeats its value."""
    inner = trace.hash and trace.log not in ("", "[]")
    moving = trace.type != "call" or trace.call_type == "call"
    return bool(inner and moving and not _ZERO.fullmatch(trace.amount))


def _shortened(name: str) -> str:
    return name.replace("\0", "").encode()[: limits.ID_BYTES].decode(errors="ignore").strip()


def _id(field: str, text: str) -> str:
    return numbers.check_unrounded(field, text) if "+" in text else text


def _whole(field: str, text: str) -> int | None:
    if not text:
        return None
    if text.isascii() and text.isdigit() and len(text) < 20:
        return int(text)
    if not _GROUPED.fullmatch(text):
        raise InvalidInputError(f"{field} {quoted(text)} is not a whole number")
    return int(re.sub(r"[.,]0{1,2}\Z|\D", "", text))


def _meaning(field: str, text: str, meanings: Mapping[str, _Meaning]) -> _Meaning | None:
    if not text:
        return None
    try:
        return meanings[text.lower()]
    except KeyError:
        usual = " or ".join(dict.fromkeys(str(word).lower() for word in meanings.values()))
        raise InvalidInputError(f"{field} is {quoted(text)}; write {usual}") from None


def _digest(transfer: Transfer) -> str:
    """Stands for a missing hash. It is stored, so its form must not change."""
    parts = transfer.time, transfer.sender, transfer.recipient, transfer.amount, transfer.asset
    return "row-" + hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:32]
