"""riskline transfers"""

from pathlib import Path
from typing import Annotated

import typer

from riskline.cli.options import DecimalOption, JsonOption, Unit, UnitOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.cli.terminal import counted, print_table
from riskline.domain import totals
from riskline.domain.errors import InvalidInputError
from riskline.v1.policy_pb2 import ListKind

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
) -> None:
    """Record transfers without deciding on them. Running it again adds nothing twice."""
    from riskline.cli import recording

    piped = Path("-") in files
    if piped and len(files) > 1:
        raise InvalidInputError("give files or -, not both")
    # A wrong address or key should not wait for a long file, or a silent pipe.
    with remote.connect() as client:
        client.get_address("0x0")
    with remote.connect(timeout=PATIENCE, retries=_RETRIES) as client:
        if piped:
            rows, added = recording.record_pipe(client, unit, decimal)
        else:
            with recording.checked_files(files, unit, decimal) as checked:
                rows, added = checked.rows, recording.record(client, checked)
    print(f"Imported {counted(rows, 'transfer')}: {added:,} new, {rows - added:,} already known.")


@app.command()
@with_remote
def show(remote: Remote, address: str, as_json: JsonOption = False) -> None:
    """Show an address's lists, exposure and totals, at the end of its history."""
    from riskline.cli.printing import print_json, print_path, words

    with remote.connect() as client:
        known = client.get_address(address)
    if as_json:
        print_json(known)
        return
    exposure = known.exposure
    print_table(
        ["address", known.address],
        [
            ["transfers behind its totals", f"{known.history_length:,}"],
            ["exposure", f"{exposure.share:.1%}" + " (still catching up)" * exposure.catching_up],
            *([f"{words(ListKind, on.kind)} list {on.list}", on.reason] for on in known.listings),
        ],
    )
    print_path(exposure)
    if known.history_length:
        rows = ([label, f"{known.totals[name]:,.12g}"] for name, label in totals.LABELS.items())
        print_table(["total", "value"], rows)
