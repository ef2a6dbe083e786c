"""riskline decisions"""

import sys
from itertools import islice
from typing import Annotated, Literal

import typer

from riskline.cli import printing
from riskline.cli.options import JsonOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.terminal import note
from riskline.v1.case_pb2 import Outcome, Verdict
from riskline.v1.decision_pb2 import Route

app = typer.Typer(no_args_is_help=True, help="Read decisions and their outcomes.")

_TABLE_ROWS = 50
_SUBJECT = "A customer's id, or an address that was scored."


@app.command("list")
@with_remote
def list_decisions(
    remote: Remote,
    subject: Annotated[str, typer.Option(metavar="ID", help=_SUBJECT)] = "",
    transaction: Annotated[str, typer.Option(metavar="ID", help="Or a transfer's hash.")] = "",
    route: Literal["clear", "flag", "review"] | None = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write every one as JSON Lines.")] = False,
) -> None:
    """List decisions, newest first."""
    found = remote.connect().list_decisions(
        subject_id=subject, transaction_id=transaction, route=printing.number(Route, route)
    )
    if as_json:
        for decision in found:
            printing.print_json(decision)
    elif first := list(islice(found, _TABLE_ROWS + 1)):
        printing.print_decisions(first[:_TABLE_ROWS])
        if len(first) > _TABLE_ROWS:
            note(f"These are the latest {_TABLE_ROWS}; --json writes them all.")
    else:
        note("No decision matches." + " Letter case counts." * bool(subject or transaction))


@app.command()
@with_remote
def show(remote: Remote, decision_id: str, as_json: JsonOption = False) -> None:
    """Show a decision and its outcome: pending, release or hold."""
    found = remote.connect().get_decision(decision_id)
    if as_json:
        printing.print_json(found)
        return
    printing.print_decisions([found.decision])
    printing.print_grounds(found.decision)
    printing.print_late_labels({found.decision.id: found.late_label})
    verdict = f", by a verdict of {printing.words(Verdict, found.verdict)}" * bool(found.verdict)
    if found.withdrawn:
        verdict = ", since its transfer has left the chain"
    print(f"Outcome: {printing.words(Outcome, found.outcome)}{verdict}.")


@app.command()
@with_remote
def export(remote: Remote, subject: Annotated[str, typer.Argument(help=_SUBJECT)]) -> None:
    """Write a subject's whole evidence to standard output, as one JSON file."""
    sys.stdout.buffer.write(remote.connect(timeout=PATIENCE).export_subject(subject))
