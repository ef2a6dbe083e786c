"""What transfers are worth, by the shipped assets, an operator's own and daily prices."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from decimal import Decimal

from riskline.domain import assets, values
from riskline.domain.assets import Asset
from riskline.domain.cases import DAY
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import END_OF_TIME, Transfer, in_smallest_unit, whole_units
from riskline.domain.values import Value

_EPOCH = date(1970, 1, 1)


class Valuer:
    def __init__(
        self, added: Iterable[Asset] = (), prices: Mapping[str, Mapping[date, Decimal]] = {}
    ) -> None:
        """`prices` are by symbol, and then by rising day."""
        self._added = {(asset.chain, asset.id): asset for asset in added}
        self._by_symbol = {
            (own.chain, own.symbol): own
            for own in self._added.values()
            if own.id.upper() != own.symbol
        }
        self._prices = prices
        self._days = {symbol: list(by_day) for symbol, by_day in prices.items()}

    def asset(self, chain: str, asset_id: str) -> Asset | None:
        return self._added.get((chain, asset_id)) or assets.shipped(chain, asset_id)

    def check(self, transfer: Transfer) -> None:
        """An added asset's symbol would otherwise pass for an unknown token, with no exposure."""
        if meant := self._by_symbol.get((transfer.chain, transfer.asset.upper())):
            raise InvalidInputError(f"asset {meant.symbol} was added as {meant.id}; send that")

    def in_known_units(self, transfer: Transfer) -> Transfer:
        """`checked` has done this for the shipped assets."""
        known = self._added.get((transfer.chain, transfer.asset))
        if known is None or transfer.asset == assets.coin(transfer.chain).id:
            return transfer
        if transfer.decimals_assumed:
            transfer = in_smallest_unit(transfer, known.decimals)
        return transfer._replace(decimals=known.decimals)

    def value(self, transfer: Transfer, given_usd: Decimal | None = None) -> Value:
        """The caller's dollars, else the peg, else the latest price on or before that day."""
        if (known := self.asset(transfer.chain, transfer.asset)) is None:
            return Value("", transfer.units, given_usd or None)
        units = whole_units(self.in_known_units(transfer).amount, known.decimals)
        # Tables hold 0 where they have no price.
        if given_usd:
            return Value(known.symbol, units, given_usd)
        price, day = self.price(known, transfer.time)
        return Value(
            known.symbol, units, None if price is None else values.times(units, price), day
        )

    def latest_price_date(self, asset: Asset) -> date | None:
        return max(self._days.get(asset.price_symbol, ()), default=None)

    def price(self, asset: Asset, time: int) -> tuple[Decimal | None, date | None]:
        """With its day, unless it is a peg."""
        if asset.peg is not None:
            return asset.peg, None
        days = self._days.get(asset.price_symbol)
        if not days or not (
            count := bisect_right(days, _EPOCH + timedelta(days=min(time, END_OF_TIME - 1) // DAY))
        ):
            return None, None
        return self._prices[asset.price_symbol][days[count - 1]], days[count - 1]
