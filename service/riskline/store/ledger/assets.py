"""The assets that an operator has added, and daily prices."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal

import msgspec
import sqlalchemy as sa

from riskline.domain.assets import Asset
from riskline.store.backends import bulk
from riskline.store.ledger import state
from riskline.store.ledger.tables import assets, prices

_decode = msgspec.json.Decoder(Asset).decode


def added(connection: sa.Connection) -> list[Asset]:
    query = sa.select(assets.c.content).order_by(assets.c.chain, assets.c.id)
    return list(map(_decode, connection.scalars(query)))


def save(connection: sa.Connection, asset: Asset) -> None:
    row = asset.chain, asset.id, msgspec.json.encode(asset).decode()
    again = "(chain, id) DO UPDATE SET content = excluded.content"
    bulk.insert_rows(connection, assets, assets.c.keys(), [row], on_conflict=again)
    state.advance_assets(connection)


def every_price(connection: sa.Connection) -> dict[str, dict[date, Decimal]]:
    """By symbol, and then by rising day."""
    found: dict[str, dict[date, Decimal]] = {}
    for symbol, day, usd in connection.execute(sa.select(prices).order_by(*prices.primary_key)):
        found.setdefault(symbol, {})[date.fromisoformat(day)] = Decimal(usd)
    return found


def save_prices(connection: sa.Connection, symbol: str, by_day: Mapping[date, Decimal]) -> None:
    rows: bulk.Tuples = [(symbol, day.isoformat(), str(usd)) for day, usd in by_day.items()]
    again = "(symbol, day) DO UPDATE SET usd = excluded.usd"
    bulk.insert_rows(connection, prices, prices.c.keys(), rows, on_conflict=again)
    state.advance_assets(connection)
