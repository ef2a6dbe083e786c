"""riskline assets, and riskline prices"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.cli.options import DecimalOption, JsonOption
from riskline.cli.remote import Remote, with_remote
from riskline.terminal import counted, print_table
from riskline.v1.ledger_pb2 import Asset

app = typer.Typer(no_args_is_help=True, help="The assets that have a known value.")
prices_app = typer.Typer(no_args_is_help=True, help="Daily prices, in dollars.")


@app.command("list")
@with_remote
def list_assets(remote: Remote, as_json: JsonOption = False) -> None:
    """Show every known asset, and what it is valued by."""
    from riskline.cli.printing import print_json

    with remote.connect() as client:
        known = client.list_assets()
    if as_json:
        for asset in known:
            print_json(asset)
        return
    rows = ([a.chain, a.symbol, a.contract, str(a.decimals), _valued_by(a)] for a in known)
    print_table(["chain", "symbol", "contract", "decimals", "valued by"], rows)


@app.command()
@with_remote
def add(
    remote: Remote,
    symbol: str,
    decimals: Annotated[int, typer.Option(min=0, max=255)],
    contract: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Leave it out to name a chain's coin.")
    ] = "",
    chain: Annotated[str, typer.Option(metavar="NAME", help="Or an EVM chain's id.")] = "",
    peg: Annotated[str, typer.Option(metavar="USD", help="For a stablecoin.")] = "",
    priced_as: Annotated[
        str, typer.Option(metavar="SYMBOL", help="Whose prices it takes. Default: its own.")
    ] = "",
) -> None:
    """Make a token known. Check its contract on its issuer's own page."""
    given = Asset(
        chain=chain,
        contract=contract,
        symbol=symbol,
        decimals=decimals,
        peg_usd=peg,
        priced_as=priced_as,
    )
    with remote.connect() as client:
        added = client.add_asset(given)
    print(f"{added.symbol} on {added.chain} is known now.")


@prices_app.command("import")
@with_remote
def import_prices(
    remote: Remote,
    file: Annotated[Path, typer.Argument(help="A day and its price in dollars on each row.")],
    asset: Annotated[str, typer.Option(metavar="SYMBOL", help="Such as ETH, on every chain.")],
    decimal: DecimalOption = None,
) -> None:
    """Add an asset's daily prices. Days that the file lacks keep theirs."""
    from riskline.files.prices import read_prices

    prices = read_prices(file, decimal)
    with remote.connect() as client:
        days = client.import_prices(asset, prices)
    print(f"Imported {counted(days, 'price')} of {asset}, from {min(prices)} to {max(prices)}.")


def _valued_by(asset: Asset) -> str:
    if asset.peg_usd:
        return f"a peg of ${asset.peg_usd}"
    symbol = asset.priced_as or asset.symbol
    if asset.latest_price_date:
        return f"{symbol}'s prices, to {asset.latest_price_date}"
    return f"nothing yet: import {symbol}'s prices"
