"""riskline screen"""

import signal
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from riskline.bundle import shipped
from riskline.cli.lists import KindName
from riskline.cli.options import (
    ChainOption,
    DecimalOption,
    DeviceOption,
    EngineOption,
    ModelNameOption,
    ModelOption,
    Unit,
    UnitOption,
    check_model_choice,
)
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain.errors import InvalidInputError
from riskline.domain.transfers import Direction
from riskline.engines.base import Device, Runtime


class Way(StrEnum):
    DEPOSIT = "deposit"
    WITHDRAWAL = "withdrawal"


def _list_option(about: str) -> object:
    return typer.Option(metavar="FILE", help=f"{about} May be repeated.")


@with_remote
def screen(
    remote: Remote,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Explorers' or ethereum-etl's exports, or tables."),
    ],
    addresses: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Decide on these instead, at the end of their history."),
    ] = None,
    deny: Annotated[list[Path] | None, _list_option("Addresses to flag and follow.")] = None,
    allow: Annotated[list[Path] | None, _list_option("Addresses to spare the model.")] = None,
    service: Annotated[list[Path] | None, _list_option("Exchanges and pools.")] = None,
    watch: Annotated[list[Path] | None, _list_option("Addresses to follow, for rules.")] = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="Rules, in TOML.")] = None,
    direction: Annotated[
        Way | None,
        typer.Option(help="For rows with no direction column. A withdrawal's recipient is scored."),
    ] = None,
    chain: ChainOption = "",
    prices: Annotated[
        list[Path] | None, _list_option("A day's price of the chain's own coin on each row.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the reasons, and the path behind any exposure.")
    ] = False,
    features: Annotated[
        bool, typer.Option("--features", help="Add the features that were scored.")
    ] = False,
    unit: UnitOption = Unit.ETHER,
    decimal: DecimalOption = None,
    model: ModelOption = None,
    model_name: ModelNameOption = "",
    device: DeviceOption = Device.AUTO,
    engine: EngineOption = Runtime.ONNX,
) -> None:
    """Decide on every transfer in the files, and write CSV to standard output.

    It keeps nothing, unless --server gives the work to a service, with its ledger and lists.
    """
    from riskline.cli import own_service
    from riskline.files.addresses import read_addresses
    from riskline.jobs import recording, screening

    check_model_choice(model, model_name, remote.server)
    if remote.server is not None and (deny or allow or service or watch or policy or prices):
        raise InvalidInputError(
            "a service uses its own lists, policy and prices; give them to it with riskline lists "
            "import, riskline policy apply and riskline prices import, or leave out --server"
        )
    chosen = None if addresses is None else list(read_addresses(addresses))
    if chosen == []:
        raise InvalidInputError(f"{addresses} has no addresses; give one on each line")

    with ExitStack() as resources:
        # Unwinding deletes the temporary ledger.
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        resources.callback(signal.signal, signal.SIGTERM, usual)
        if remote.server is None:
            from riskline.jobs.embedded import embedded

            bundle = model or shipped.DEPOSITS
            client = resources.enter_context(embedded(bundle, engine, device))
            model_name = client.get_model().name
            lists = {
                KindName.DENY: deny,
                KindName.ALLOW: allow,
                KindName.SERVICE: service,
                KindName.WATCH: watch,
            }
            own_service.set_up(client, lists, policy)
        else:
            client = resources.enter_context(remote.connect(timeout=PATIENCE))
        run = screening.Screener(
            client, model_name, remote.server, explain=explain, features=features
        )
        way = Direction[direction.name] if direction else None
        checked = resources.enter_context(
            recording.checked_files(files, unit is Unit.WEI, decimal, chain, way)
        )
        if prices:
            own_service.add_prices(client, prices, checked)
        # All history is in before the first decision, so the files' order does not matter.
        recording.record(client, checked)
        with run.resumable([*files, *filter(None, [addresses])]):
            if chosen is None:
                run.on_transfers(checked)
            else:
                run.on_addresses(chosen, chain)
