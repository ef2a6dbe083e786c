"""riskline transfers"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.cli.options import ChainOption, DecimalOption, JsonOption, Unit, UnitOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain import totals
from riskline.domain.errors import InvalidInputError
from riskline.terminal import counted, print_table

app = typer.Typer(no_args_is_help=True, help="Add history to a service's ledger, and look at it.")

# About a minute's worth, so that an import outlasts a restart of the service.
_RETRIES = 45


@app.command("import")
@with_remote
def import_transfers(
    remote: Remote,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...|-", help="Exports or tables, or - for a pipe.")
    ],
    unit: UnitOption = Unit.ETHER,
    decimal: DecimalOption = None,
    chain: ChainOption = "",
) -> None:
    """Record transfers without deciding on them. Running it again adds nothing twice."""
    from riskline.jobs import recording

    piped = Path("-") in files
    if piped and len(files) > 1:
        raise InvalidInputError("give files or -, not both")
    # A wrong address or key should not wait for a long file, or a silent pipe.
    with remote.connect() as client:
        client.get_address("0x0")
    with remote.connect(timeout=PATIENCE, retries=_RETRIES) as client:
        if piped:
            rows, added = recording.record_pipe(client, unit is Unit.WEI, decimal, chain)
        else:
            with recording.checked_files(files, unit is Unit.WEI, decimal, chain) as checked:
                rows, added = checked.rows, recording.record(client, checked)
    print(f"Imported {counted(rows, 'transfer')}: {added:,} new, {rows - added:,} already known.")


@app.command()
@with_remote
def withdraw(
    remote: Remote,
    block: Annotated[int, typer.Argument(min=0, max=2**63 - 1, help="The block's number.")],
    chain: Annotated[str, typer.Option(metavar="NAME")] = "ethereum",
    block_hash: Annotated[
        str, typer.Option("--hash", help="Leaves alone the block that replaced it.")
    ] = "",
    restore: Annotated[bool, typer.Option("--restore", help="Undo a withdrawal.")] = False,
) -> None:
    """Say that a block has left the chain, so that its transfers stop counting."""
    with remote.connect() as client:
        count = client.withdraw_block(block, chain=chain, block_hash=block_hash, restore=restore)
    verb = "Restored" if restore else "Withdrew"
    print(f"{verb} block {block} of {chain}: {counted(count, 'transfer')}.")


@app.command()
@with_remote
def show(
    remote: Remote, address: str, chain: ChainOption = "", as_json: JsonOption = False
) -> None:
    """Show an address's lists, exposure and totals, at the end of its history."""
    from riskline.cli.printing import address_rows, print_json, print_path

    with remote.connect() as client:
        known = client.get_address(address, chain=chain)
    if as_json:
        print_json(known)
        return
    length = ["transfers behind its totals", f"{known.history_length:,}"]
    print_table(["address", known.address], [length, *address_rows(known)])
    print_path(known.exposure)
    if known.history_length:
        rows = ([label, f"{known.totals[name]:,.12g}"] for name, label in totals.LABELS.items())
        print_table(["total", "value"], rows)
