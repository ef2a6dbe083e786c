"""An operator's changes to the ledger. Each commits with its event."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from riskline.domain import addresses, assets, chains, ids, limits, transfers
from riskline.domain.assets import Asset
from riskline.domain.cases import Event, EventKind
from riskline.domain.errors import ConflictError, InvalidInputError, quoted
from riskline.domain.roles import Author
from riskline.ledger import departures
from riskline.store import proposals
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import assets as stored
from riskline.store.ledger import state
from riskline.store.log import events

_SYMBOL_BYTES = 32
_MOST_DECIMALS = 255


def mark_block(
    database: Database,
    chain: str,
    block: int | None,
    block_hash: str,
    author: Author,
    *,
    withdrawn: bool,
) -> int:
    """Returns how many transfers it changed."""
    chain = chains.parse(chain or chains.ETHEREUM)
    block_hash = transfers.block_hash(block_hash)
    if block is None or block < 0:
        raise InvalidInputError("block is unset or negative; give the block's number")
    request = events.request_of(author, "block", chain, block, block_hash, withdrawn)

    def write(connection: Connection) -> int:
        state.hold(connection)
        if earlier := events.made_by(connection, request):
            return int((earlier.details or {})["transfers"])
        event = departures.mark_block(connection, chain, block, block_hash, withdrawn=withdrawn)
        events.append(connection, event._replace(actor=author.name), request)
        departures.announce(connection, chain)
        return int((event.details or {})["transfers"])

    return database.write(write)


def add_asset(database: Database, given: Asset, author: Author) -> Asset:
    """Replaces an earlier one with that chain and contract. An empty id is the chain's coin."""
    asset = _checked(given)
    request = events.request_of(author, "asset", *map(str, asset))

    def write(connection: Connection) -> ConflictError | None:
        state.hold(connection)
        if events.made_by(connection, request):
            return None
        for other in stored.added(connection):
            if (other.chain, other.symbol) == (asset.chain, asset.symbol) and other.id != asset.id:
                raise InvalidInputError(
                    f"{asset.symbol} on {asset.chain} is {other.id} already; use another symbol"
                )
        worth = (
            f"priced as {asset.price_symbol}" if asset.peg is None else f"pegged to ${asset.peg}"
        )
        note = f"{asset.symbol} on {asset.chain} is {asset.id}, {asset.decimals} decimals, {worth}"
        consent = proposals.consent(connection, author, "asset", asset)
        if consent.missing:
            return proposals.propose(connection, consent, author, note)
        stored.save(connection, asset)
        event = Event(EventKind.ASSET_ADDED, ids.now(), author.name, note)
        events.append(connection, proposals.use(connection, consent, event), request)
        return None

    if waiting := database.write(write):
        raise waiting
    return asset


def import_prices(
    database: Database, symbol: str, prices: Mapping[date, Decimal], author: Author
) -> None:
    """Other days keep the prices that they have."""
    symbol = assets.symbol(symbol.strip())
    request = events.request_of(author, "prices", symbol, sorted(map(str, prices.items())))

    def write(connection: Connection) -> ConflictError | None:
        state.hold(connection)
        if events.made_by(connection, request):
            return None
        known = (*assets.SHIPPED, *stored.added(connection))
        priced = sorted({asset.price_symbol for asset in known if asset.peg is None})
        if symbol not in priced and not symbol.startswith(f"{assets.OTHER_COIN}-"):
            raise InvalidInputError(
                f"no asset takes the prices of {quoted(symbol)}; use {', '.join(priced)}, "
                "or add the asset first"
            )
        note = f"{len(prices):,} prices of {symbol}, from {min(prices)} to {max(prices)}"
        consent = proposals.Consent()
        # A new day's price replaces the one that held for it, or the doubt that made rules match.
        if not prices.items() <= stored.every_price(connection).get(symbol, {}).items():
            consent = proposals.consent(
                connection, author, "prices", symbol, sorted(prices.items())
            )
        if consent.missing:
            return proposals.propose(connection, consent, author, note)
        stored.save_prices(connection, symbol, prices)
        event = Event(EventKind.PRICES_IMPORTED, ids.now(), author.name, note)
        events.append(connection, proposals.use(connection, consent, event), request)
        return None

    if waiting := database.write(write):
        raise waiting


def _checked(given: Asset) -> Asset:
    chain = chains.parse(given.chain)
    coin = assets.coin(chain)
    own = addresses.parse(given.id, "contract").on(chain) if given.id else coin.id
    symbol, priced_as = _symbol("symbol", given.symbol), given.priced_as
    if shipped := assets.with_symbol(chain, symbol) or (
        own != assets.OTHER_COIN and assets.shipped(chain, own)
    ):
        raise InvalidInputError(
            f"{shipped.symbol} on {chain} is shipped, as {shipped.id}, and cannot be replaced; "
            "use another symbol and contract"
        )
    if not 0 <= given.decimals <= _MOST_DECIMALS:
        raise InvalidInputError(f"decimals is {given.decimals}; give from 0 to {_MOST_DECIMALS}")
    if own == coin.id and given.decimals != coin.decimals:
        raise InvalidInputError(f"decimals is {given.decimals}, but a coin has {coin.decimals}")
    if given.peg is not None and (priced_as or not given.peg):
        raise InvalidInputError("give a peg above 0, or the symbol that it is priced as, not both")
    priced_as = priced_as and _symbol("priced_as", priced_as)
    return Asset(chain, own, symbol, given.decimals, given.peg, priced_as)


def _symbol(field: str, text: str) -> str:
    limits.check_text(field, text, _SYMBOL_BYTES, required=True)
    if not (text.isascii() and text.replace(".", "").replace("-", "").isalnum()):
        raise InvalidInputError(f"{field} is {quoted(text)}; use ASCII letters, digits and . -")
    return assets.symbol(text)
