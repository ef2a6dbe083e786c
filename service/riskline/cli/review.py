"""riskline review"""

import sys
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from riskline.cli import printing, seen
from riskline.cli.options import JsonOption
from riskline.cli.remote import Remote, with_remote
from riskline.domain.errors import ConflictError, InvalidInputError
from riskline.terminal import note as tell
from riskline.v1.case_pb2 import Case, CaseState, Order, Priority, Verdict

if TYPE_CHECKING:
    from riskline.client import Client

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
    Literal["mutual-information", "probability", "oldest", "newest"],
    typer.Option(help="Within a priority."),
]
_Revision = Annotated[
    int,
    typer.Option(
        min=0,
        max=2**31,
        show_default=False,
        help="Of the case as you saw it. Default: as last shown to you.",
    ),
]
_Audit = Annotated[bool, typer.Option("--audit", help="Only the audit sample.")]
_ModelName = Annotated[str, typer.Option(metavar="NAME", help="Only this model's cases.")]


@app.command("list")
@with_remote
def list_cases(
    remote: Remote,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write every case as JSON Lines.")
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Write every case as CSV.")] = False,
    state: Literal["open", "awaiting-approval", "resolved", "waiting"] = "open",
    order: _Order = "mutual-information",
    priority: _PriorityName | None = None,
    verdict: _VerdictName | None = None,
    transaction: Annotated[str, typer.Option(metavar="ID")] = "",
    holder: Annotated[str, typer.Option(metavar="NAME", help="Cases that this person holds.")] = "",
    overdue: Annotated[bool, typer.Option("--overdue")] = False,
    reviewer: Annotated[
        str, typer.Option(metavar="NAME", help="Cases with this person's verdict.")
    ] = "",
    day: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Of the final verdict, in UTC.")
    ] = None,
    audit: _Audit = False,
    disagreed: Annotated[
        bool, typer.Option("--disagreed", help="Verdicts against the model.")
    ] = False,
    reopening: Annotated[
        bool, typer.Option("--reopening", help="Those that someone asks to reopen.")
    ] = False,
    model_name: _ModelName = "",
) -> None:
    """List cases: the escalated first, then the most uncertain."""
    if as_json and as_csv:
        raise InvalidInputError("give --json or --csv, not both")
    if (verdict or reviewer or day or disagreed or reopening) and state == "open":
        raise InvalidInputError("open cases have no verdict; add --state resolved")
    with remote.connect() as client:
        cases = client.list_cases(
            state=printing.number(CaseState, state),
            model=model_name,
            order=printing.number(Order, order),
            priority=printing.number(Priority, priority),
            transaction_id=transaction,
            holder=holder,
            overdue=overdue,
            verdict=printing.number(Verdict, verdict),
            reviewer=reviewer,
            audit=audit,
            disagreed=disagreed,
            reopening=reopening,
            resolve_day=day and day.replace(tzinfo=UTC),
        )
        if as_json:
            for case in cases:
                printing.print_json(case)
        elif as_csv:
            printing.write_csv(cases)
        elif first := list(islice(cases, _TABLE_ROWS + 1)):
            printing.print_queue(first[:_TABLE_ROWS])
            for case in first[:_TABLE_ROWS]:
                seen.remember(case, whole=False)
            if len(first) > _TABLE_ROWS:
                tell(f"These are the first {_TABLE_ROWS}; --json and --csv write them all.")
        else:
            tell(f"No {state} cases.")


@app.command()
@with_remote
def show(remote: Remote, case_id: _CaseId, as_json: JsonOption = False) -> None:
    """Show a case with its reasons, inputs and history."""
    _show(remote.connect(), case_id, as_json=as_json)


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
    audit: _Audit = False,
    minutes: _Minutes = 15,
    model_name: _ModelName = "",
    reviewer: _Reviewer = "",
    as_json: JsonOption = False,
) -> None:
    """Take a lease on a case, and show it."""
    client, lease = remote.connect(reviewer), timedelta(minutes=minutes)
    case = client.claim_case(
        case_id,
        order=printing.number(Order, order),
        model=model_name,
        priority=printing.number(Priority, priority),
        lease=lease,
        audit=audit,
    )
    if case is None:
        tell("No case is free.")
    elif as_json:
        printing.print_json(case)
        seen.remember(case)
    else:
        _show(client, case.id, as_json=False)


@app.command()
@with_remote
def renew(
    remote: Remote, case_id: _CaseId, minutes: _Minutes = 15, reviewer: _Reviewer = ""
) -> None:
    """Extend your lease on a case."""
    _report(remote.connect(reviewer).renew_lease(case_id, lease=timedelta(minutes=minutes)))


@app.command()
@with_remote
def release(
    remote: Remote,
    case_id: _CaseId,
    force: Annotated[bool, typer.Option("--force", help="Whoever holds it. For admins.")] = False,
    reviewer: _Reviewer = "",
) -> None:
    """Give a case back to the queue."""
    _report(remote.connect(reviewer).release_lease(case_id, force=force))


@app.command()
@with_remote
def comment(remote: Remote, case_id: _CaseId, text: str, reviewer: _Reviewer = "") -> None:
    """Add a comment to a case's history."""
    remote.connect(reviewer).comment_on_case(case_id, text)
    print(f"Commented on case {case_id}.")


@app.command()
@with_remote
def escalate(
    remote: Remote,
    case_id: _CaseId,
    note: _Note = "",
    revision: _Revision = 0,
    reviewer: _Reviewer = "",
) -> None:
    """Put a case at the head of the queue."""
    client = remote.connect(reviewer)
    _settled(client.escalate_case(case_id, note=note, revision=revision or _seen(client, case_id)))


@app.command()
@with_remote
def resolve(
    remote: Remote,
    case_id: _CaseId,
    verdict: Annotated[_VerdictName, typer.Argument(case_sensitive=False)],
    note: _Note = "",
    revision: _Revision = 0,
    reviewer: _Reviewer = "",
) -> None:
    """Give an open case its verdict."""
    client, given = remote.connect(reviewer), printing.number(Verdict, verdict)
    _settled(
        client.resolve_case(case_id, given, note=note, revision=revision or _seen(client, case_id))
    )


@app.command()
@with_remote
def deny(
    remote: Remote,
    case_id: _CaseId,
    remove: Annotated[bool, typer.Option("--remove", help="Once the verdict is reversed.")] = False,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Go on after a refusal that asks.")
    ] = False,
    note: _Note = "",
    reviewer: _Reviewer = "",
) -> None:
    """Put an illicit case's address on the deny list "verdicts". For admins."""
    case = remote.connect(reviewer).deny_address(case_id, note=note, remove=remove, confirm=confirm)
    print(
        f"{printing.lead(case).screening.address} is {'off' if remove else 'on'} the list verdicts."
    )


@app.command()
@with_remote
def approve(remote: Remote, case_id: _CaseId, note: _Note = "", revision: _Revision = 0) -> None:
    """Make another person's verdict final, under four-eyes."""
    client = remote.connect()
    _settled(client.approve_case(case_id, note=note, revision=revision or _seen(client, case_id)))


@app.command()
@with_remote
def reopen(
    remote: Remote,
    case_id: _CaseId,
    note: _Note = "",
    revision: _Revision = 0,
    reviewer: _Reviewer = "",
) -> None:
    """Withdraw or reject a verdict. Under four-eyes, a final one takes two people and a note."""
    client = remote.connect(reviewer)
    _settled(client.reopen_case(case_id, note=note, revision=revision or _seen(client, case_id)))


@app.command()
@with_remote
def uphold(remote: Remote, case_id: _CaseId, note: _Note = "", revision: _Revision = 0) -> None:
    """Decline a proposal to reopen, under four-eyes."""
    client = remote.connect()
    _settled(client.uphold_verdict(case_id, note=note, revision=revision or _seen(client, case_id)))


@app.command("open")
@with_remote
def open_case(
    remote: Remote,
    decision_id: Annotated[str, typer.Argument(help="From riskline decisions list.")],
    note: _Note = "",
    reviewer: _Reviewer = "",
) -> None:
    """Open a case on any decision."""
    case = remote.connect(reviewer).open_case(decision_id, note=note)
    if case.state == CaseState.CASE_STATE_RESOLVED:
        raise ConflictError(f"it has the resolved case {case.id}; use riskline review reopen")
    _report(case)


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


def _show(client: "Client", case_id: str, *, as_json: bool) -> None:
    found = client.get_case(case_id)
    if as_json:
        printing.print_json(found)
    else:
        printing.print_case(found)
    seen.remember(found.case)


def _seen(client: "Client", case_id: str) -> int:
    """A case that was never shown is taken as it stands, if one decision is all that it holds."""
    revision, whole = seen.last(case_id)
    if whole:
        return revision
    found = client.get_case(case_id)
    several = len(found.decisions) > 1
    if several or any(own.HasField("late_label") for own in found.decisions):
        raise ConflictError(
            f"case {case_id} has {'several decisions' if several else 'a late label'}; "
            "look at it with riskline review show, or give --revision"
        )
    return revision or found.case.revision


def _settled(case: Case) -> None:
    seen.remember(case)
    _report(case)


def _report(case: Case) -> None:
    standing = [printing.words(CaseState, case.state), printing.words(Verdict, case.verdict)]
    if case.state == CaseState.CASE_STATE_OPEN and case.priority == Priority.PRIORITY_ESCALATED:
        standing.append("escalated")
    if case.reopener:
        standing.append("until another person agrees to reopen it")
    if case.HasField("lease"):
        standing.append(f"yours until {printing.clock(case.lease.expire_time)} UTC")
    print(f"Case {case.id}: {', '.join(filter(None, standing))}.")
