"""A row's cells as a checked transfer, whatever file or reply they came from."""

import re
import zlib
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from riskline.domain import assets, limits
from riskline.domain.assets import USUAL_DECIMALS
from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.transfers import LARGEST_AMOUNT, Direction, Kind, Transfer, checked
from riskline.files import numbers, times
from riskline.files.decimal_mark import DecimalMark
from riskline.files.transfers import amounts, words
from riskline.files.transfers.cells import Layout, Movement, Origin, Row, Skip
from riskline.files.transfers.chain_choice import ChainChoice, is_coin
from riskline.files.transfers.families import plain

# More whole coins than there are, by the coin's symbol.
_TOO_MANY = {assets.ETHER: 200_000_000, "BNB": 200_000_000, "BTC": 21_000_000}
_TOO_MANY_OF_ANY = 10**12
_FEWEST_TOO_MANY = min(_TOO_MANY.values()) * 10**USUAL_DECIMALS


class ReadRow(NamedTuple):
    """A transfer whose `occurrence` is still to be set, and what else its row says."""

    transfer: Transfer
    origin: Origin
    # Whether a like row is another transfer. Otherwise it is this one again.
    countable: bool
    # Tells the like rows of one transaction apart, or is -1.
    log: int
    # A like row in another listing of the same file is this one again.
    listing: str
    customer: str
    direction: Direction | None
    value: Decimal | None


@dataclass
class RowReader:
    """Reads the rows of one file or reply, which messages call `name`."""

    name: object
    chains: ChainChoice
    clock: times.Clock = field(default_factory=times.Clock)
    mark: DecimalMark | None = None
    # For a plain table whose header names no unit.
    wei: bool = False
    # For rows with no column of directions.
    direction: Direction | None = None

    def entry(self, row: Row, layout: Layout) -> ReadRow | Skip:
        movement = layout.mapper(row)
        if isinstance(movement, Skip):
            return movement
        is_plain = layout.origin is Origin.PLAIN
        coin = "" if movement.asset else movement.coin or layout.coin
        chain = self.chains.stated(row, layout, coin)
        if is_plain and chain and is_coin(movement.asset, chain):
            kind = Kind.EXTERNAL if movement.kind is Kind.TOKEN else movement.kind
            movement = movement._replace(kind=kind, asset="")
        transfer = self._transfer(row, layout, movement, chain)
        self.chains.confirm(transfer, chain, coin, layout.origin, self.name)
        return ReadRow(
            transfer,
            layout.origin,
            transfer.kind is not Kind.EXTERNAL or not row.hash,
            zlib.crc32(",".join(re.findall(r"\d+", row.log)).encode()) if row.log else -1,
            row.listing,
            row.customer and limits.check_text("customer", _id("customer", row.customer)),
            self._direction(row, is_plain) if row.direction or row.type else self.direction,
            amounts.dollars(row.value_usd, self.mark) if row.value_usd else None,
        )

    def _transfer(self, row: Row, layout: Layout, movement: Movement, chain: str) -> Transfer:
        is_token = movement.kind is Kind.TOKEN
        time = self.clock.instant(f"{row.day} {row.time}" if _has_day_apart(row) else row.time)
        stated = amounts.token_decimals(row.decimals) if row.decimals else None
        decimals = stated if is_token else None
        is_whole = not (layout.in_smallest_unit or self._is_told_wei(layout))
        places = _places(decimals) if is_whole else None
        amount = self._amount(row, layout, movement, places)
        hash_ = _id("hash", row.hash)
        if not hash_ and layout.origin is Origin.PLAIN:
            own = _places(stated if plain.stand_in_token(row) else None) if is_whole else None
            covered = amount if own == places else self._amount(row, layout, movement, own)
            hash_ = plain.stand_in_hash(row, time, covered)
        recipient = "" if movement.creates else _id("recipient", row.recipient)
        block = amounts.whole("block", row.block)
        transfer = checked(
            Transfer(
                hash=hash_,
                time=time,
                sender=_id("sender", row.sender),
                recipient=recipient,
                # Anyone can airdrop a token with an absurd amount. That must not block a history.
                amount=min(amount, LARGEST_AMOUNT) if is_token else amount,
                kind=movement.kind,
                asset=movement.asset,
                block=block,
                position=amounts.whole("position", row.position),
                failed=movement.failed,
                created_contract="" if recipient else row.recipient or row.created,
                token_name=row.token_name and _shortened(row.token_name),
                decimals=decimals,
                chain=chain,
                source=movement.source,
                block_hash="" if block is None else row.block_hash,
                decimals_assumed=is_whole and decimals is None,
            )
        )
        if amount > _FEWEST_TOO_MANY:
            _check_size(transfer, row, amount, is_whole=is_whole)
        return transfer

    def _is_told_wei(self, layout: Layout) -> bool:
        return self.wei and layout.origin is Origin.PLAIN and not layout.coin

    def _amount(self, row: Row, layout: Layout, movement: Movement, places: int | None) -> int:
        """`places` is None for cells in the smallest unit."""
        if places is None:
            is_plain = layout.origin is Origin.PLAIN
            advice = "leave out --unit wei" if is_plain else "export the file again"
            return amounts.in_smallest_unit(row.amount, self.mark, advice)
        amount = amounts.scaled(row.amount, self.mark, places, movement.coin)
        if row.amount_out:
            return max(amount, amounts.scaled(row.amount_out, self.mark, places))
        return amount

    def _direction(self, row: Row, is_plain: bool) -> Direction | None:
        if not is_plain:
            return words.DIRECTIONS.get(row.direction.lower(), self.direction)
        own = words.meaning("direction", row.direction, words.OWN_DIRECTIONS)
        return own or self.direction or words.OWN_DIRECTIONS.get(row.type.lower())


def _check_size(transfer: Transfer, row: Row, amount: int, *, is_whole: bool) -> None:
    if transfer.kind is Kind.TOKEN:
        if amount > LARGEST_AMOUNT and assets.shipped(transfer.chain, transfer.asset):
            raise InvalidInputError(f"amount {quoted(row.amount)} passes 256 bits; correct it")
    elif is_whole and (transfer.units or 0) > _TOO_MANY.get(transfer.asset, _TOO_MANY_OF_ANY):
        coin = "ether" if transfer.asset == assets.ETHER else transfer.asset
        raise InvalidInputError(
            f"amount {quoted(row.amount)} is more {coin} than exists; "
            "if the amounts are in the smallest unit, add --unit wei"
        )


def _has_day_apart(row: Row) -> bool:
    return bool(row.day) and ":" in row.time[:3]


def _places(decimals: int | None) -> int:
    return USUAL_DECIMALS if decimals is None else decimals


def _shortened(name: str) -> str:
    return name.replace("\0", "").encode()[: limits.ID_BYTES].decode(errors="ignore").strip()


def _id(field: str, text: str) -> str:
    return numbers.check_unrounded(field, text) if "+" in text else text
