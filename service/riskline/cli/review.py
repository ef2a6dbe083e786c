"""riskline review"""

import sys
from datetime import timedelta
from itertools import islice
from typing import Annotated, Any, Literal

import typer

from riskline.cli import printing
from riskline.cli.options import JsonOption
from riskline.cli.remote import Remote, with_remote
from riskline.cli.terminal import note as tell
from riskline.domain.errors import InvalidInputError
from riskline.v1.case_pb2 import Case, CaseState, Order, Priority, Verdict

app = typer.Typer(no_args_is_help=True, help="Work on the review queue.")

_TABLE_ROWS = 50

_VerdictName = Literal["licit", "illicit", "inconclusive"]
_PriorityName = Literal["escalated", "normal", "low"]
_CaseId = Annotated[str, typer.Argument(help="A case id from riskline review list.")]
_Note = Annotated[str, typer.Option(help="Why, for the audit trail.")]
_Reviewer = Annotated[
    str, typer.Option(help="Your name where the service has no keys. Default: your login name.")
]
_Minutes = Annotated[float, typer.Option(min=0.001, max=1440, help="How long the lease lasts.")]
_Order = Annotated[
    Literal["mutual-information", "probability", "oldest"], typer.Option(help="Within a priority.")
]
_ModelName = Annotated[str, typer.Option(metavar="NAME", help="Only this model's cases.")]


@app.command("list")
@with_remote
def list_cases(
    remote: Remote,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write every case as JSON Lines.")
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Write every case as CSV.")] = False,
    state: Literal["open", "awaiting-approval", "resolved"] = "open",
    order: _Order = "mutual-information",
    priority: _PriorityName | None = None,
    verdict: _VerdictName | None = None,
    transaction: Annotated[str, typer.Option(metavar="ID")] = "",
    holder: Annotated[str, typer.Option(metavar="NAME", help="Cases that this person holds.")] = "",
    overdue: Annotated[bool, typer.Option("--overdue")] = False,
    model_name: _ModelName = "",
) -> None:
    """List cases: the escalated first, then the most uncertain."""
    if as_json and as_csv:
        raise InvalidInputError("give --json or --csv, not both")
    if verdict and state == "open":
        raise InvalidInputError("open cases have no verdict; add --state resolved")
    with remote.connect() as client:
        cases = client.list_cases(
            state=_value(CaseState, state),
            model=model_name,
            order=_value(Order, order),
            priority=_value(Priority, priority),
            transaction_id=transaction,
            holder=holder,
            overdue=overdue,
            verdict=_value(Verdict, verdict),
        )
        if as_json:
            for case in cases:
                printing.print_json(case)
        elif as_csv:
            printing.write_csv(cases)
        elif first := list(islice(cases, _TABLE_ROWS + 1)):
            printing.print_queue(first[:_TABLE_ROWS])
            if len(first) > _TABLE_ROWS:
                tell(f"These are the first {_TABLE_ROWS}; --json and --csv write them all.")
        else:
            tell(f"No {state} cases.")


@app.command()
@with_remote
def show(remote: Remote, case_id: _CaseId, as_json: JsonOption = False) -> None:
    """Show a case with its reasons, inputs and history."""
    (printing.print_json if as_json else printing.print_case)(remote.connect().get_case(case_id))


@app.command()
@with_remote
def export(remote: Remote, case_id: _CaseId) -> None:
    """Write a case's whole evidence to standard output, as one JSON file."""
    sys.stdout.buffer.write(remote.connect().export_case(case_id))


@app.command()
@with_remote
def claim(
    remote: Remote,
    case_id: Annotated[str, typer.Argument(help="Default: the next free case.")] = "",
    order: _Order = "mutual-information",
    priority: _PriorityName | None = None,
    minutes: _Minutes = 15,
    model_name: _ModelName = "",
    reviewer: _Reviewer = "",
    as_json: JsonOption = False,
) -> None:
    """Take a lease on a case, and show it."""
    client, lease = remote.connect(reviewer), timedelta(minutes=minutes)
    case = client.claim_case(
        case_id,
        order=_value(Order, order),
        model=model_name,
        priority=_value(Priority, priority),
        lease=lease,
    )
    if case is None:
        tell("No case is free.")
    elif as_json:
        printing.print_json(case)
    else:
        printing.print_case(client.get_case(case.id))


@app.command()
@with_remote
def renew(
    remote: Remote, case_id: _CaseId, minutes: _Minutes = 15, reviewer: _Reviewer = ""
) -> None:
    """Extend your lease on a case."""
    _report(remote.connect(reviewer).renew_lease(case_id, lease=timedelta(minutes=minutes)))


@app.command()
@with_remote
def release(remote: Remote, case_id: _CaseId, reviewer: _Reviewer = "") -> None:
    """Give a case back to the queue."""
    _report(remote.connect(reviewer).release_lease(case_id))


@app.command()
@with_remote
def comment(remote: Remote, case_id: _CaseId, text: str, reviewer: _Reviewer = "") -> None:
    """Add a comment to a case's history."""
    remote.connect(reviewer).comment_on_case(case_id, text)
    print(f"Commented on case {case_id}.")


@app.command()
@with_remote
def escalate(remote: Remote, case_id: _CaseId, note: _Note = "", reviewer: _Reviewer = "") -> None:
    """Put a case at the head of the queue."""
    _report(remote.connect(reviewer).escalate_case(case_id, note=note))


@app.command()
@with_remote
def resolve(
    remote: Remote,
    case_id: _CaseId,
    verdict: Annotated[_VerdictName, typer.Argument(case_sensitive=False)],
    note: _Note = "",
    reviewer: _Reviewer = "",
) -> None:
    """Give an open case its verdict."""
    _report(remote.connect(reviewer).resolve_case(case_id, _value(Verdict, verdict), note=note))


@app.command()
@with_remote
def approve(remote: Remote, case_id: _CaseId, note: _Note = "") -> None:
    """Make another person's verdict final, under four-eyes."""
    _report(remote.connect().approve_case(case_id, note=note))


@app.command()
@with_remote
def reopen(remote: Remote, case_id: _CaseId, note: _Note = "", reviewer: _Reviewer = "") -> None:
    """Withdraw or reject a verdict, and queue the case again."""
    _report(remote.connect(reviewer).reopen_case(case_id, note=note))


@app.command()
@with_remote
def watch(
    remote: Remote,
    cursor: Annotated[str, typer.Option(help="Go on after this event. Default: the start.")] = "",
) -> None:
    """Write the audit trail as JSON Lines, and follow it until interrupted."""
    for event in remote.connect().watch_events(cursor):
        printing.print_json(event)
        sys.stdout.flush()


@app.command()
@with_remote
def overview(remote: Remote, as_json: JsonOption = False) -> None:
    """Show the backlog, agreement with the model, and the audited error rate."""
    models = remote.connect().get_overview()
    if not as_json:
        printing.print_overview(models)
    for model in models if as_json else ():
        printing.print_json(model)


def _value(enum: Any, name: str | None) -> Any:
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Value(prefix + name.upper().replace("-", "_")) if name else 0


def _report(case: Case) -> None:
    standing = [printing.words(CaseState, case.state), printing.words(Verdict, case.verdict)]
    if case.state == CaseState.CASE_STATE_OPEN and case.priority == Priority.PRIORITY_ESCALATED:
        standing.append("escalated")
    if case.HasField("lease"):
        standing.append(f"yours until {printing.clock(case.lease.expire_time)} UTC")
    print(f"Case {case.id}: {', '.join(filter(None, standing))}.")
