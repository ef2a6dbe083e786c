"""riskline check"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskline import terminal
from riskline.bundle import shipped
from riskline.cli.lists import KindName
from riskline.cli.options import ChainOption, JsonOption, ModelNameOption
from riskline.cli.remote import Remote, with_remote
from riskline.domain.assets import USUAL_DECIMALS
from riskline.domain.errors import InvalidInputError, quoted
from riskline.sources import settings
from riskline.v1.decision_pb2 import CAUSE_WAITING, Decision
from riskline.v1.transfer_pb2 import Transfer

if TYPE_CHECKING:
    from riskline.client import Client

_POLL_SECONDS = 0.5
# After this the service answers that it waits, and can be asked for what.
_SILENT_SECONDS = 2


def _of_a_withdrawal(*flags: str, about: str, metavar: str) -> Any:
    panel = "A withdrawal, before it is sent"
    return typer.Option(*flags, help=about, metavar=metavar, rich_help_panel=panel)


def _without_a_service(about: str, metavar: str = "FILE") -> Any:
    return typer.Option(help=about, metavar=metavar, rich_help_panel="With no service running")


@with_remote
def check(
    remote: Remote,
    transaction: Annotated[
        str, typer.Argument(metavar="[HASH]", help="A transaction's.", show_default=False)
    ] = "",
    to: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The recipient. With a hash, picks its payments.")
    ] = "",
    customer: Annotated[str, typer.Option(metavar="ID", help="Whose money it is.")] = "",
    chain: ChainOption = "",
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="For confirmations and histories.")
    ] = 900,
    model_name: ModelNameOption = "",
    as_json: JsonOption = False,
    amount: Annotated[str, _of_a_withdrawal(about="In whole coins or tokens.", metavar="N")] = "",
    asset: Annotated[
        str, _of_a_withdrawal(about="A symbol or a contract. Default: the coin.", metavar="A")
    ] = "",
    withdrawal_id: Annotated[
        str, _of_a_withdrawal("--id", about="Tells it from others that are alike.", metavar="ID")
    ] = "",
    explorer: Annotated[
        list[str] | None,
        _without_a_service("Its key comes from RISKLINE_EXPLORER_KEY_<CHAIN>.", "CHAIN=URL"),
    ] = None,
    explorer_rate: Annotated[
        float, _without_a_service("Calls a second.", "N")
    ] = settings.USUAL_RATE,
    confirmations: Annotated[
        list[str] | None, _without_a_service("When a block is final enough.", "CHAIN=N")
    ] = None,
    deny: Annotated[list[Path] | None, _without_a_service("Addresses to flag and follow.")] = None,
    allow: Annotated[list[Path] | None, _without_a_service("Addresses to spare the model.")] = None,
    service: Annotated[list[Path] | None, _without_a_service("Exchanges and pools.")] = None,
    watch: Annotated[
        list[Path] | None, _without_a_service("Addresses to follow, for rules.")
    ] = None,
    policy: Annotated[Path | None, _without_a_service("Rules, in TOML.")] = None,
) -> None:
    """Trace a transaction's money and decide on it, or decide on a withdrawal before it is sent."""
    lists = {
        KindName.DENY: deny,
        KindName.ALLOW: allow,
        KindName.SERVICE: service,
        KindName.WATCH: watch,
    }
    is_local = bool(explorer or policy or confirmations or any(lists.values()))
    if bool(transaction) == bool(amount or asset or withdrawal_id) or not (transaction or to):
        raise InvalidInputError("give a transaction's hash, or else --to and --amount")
    if is_local and (remote.server or model_name or not transaction):
        raise InvalidInputError(
            "--explorer and list files are for checking a hash with no service, which has its own"
        )
    with ExitStack() as resources:
        if is_local:
            named = explorer or os.environ.get("RISKLINE_EXPLORER", "").split()
            sources = settings.from_options(
                named, confirmations=confirmations or (), rate=explorer_rate
            )
            client = resources.enter_context(_own_service(sources, lists, policy))
        else:
            client = resources.enter_context(remote.connect())
        if transaction:
            terminal.note("Looking for the transaction")
            made = client.check_transaction(
                transaction,
                chain=chain,
                recipient=to,
                subject_id=customer,
                wait_seconds=min(wait, _SILENT_SECONDS),
                model=model_name,
                explain=True,
            )
        else:
            planned = Transfer(
                recipient=to,
                amount=str(_scaled(amount)),
                decimals_assumed=True,
                asset=asset,
                chain=chain,
                subject_id=customer,
            )
            made = [client.check_withdrawal(planned, withdrawal_id=withdrawal_id, model=model_name)]
        deadline = time.monotonic() + wait
        made = [_once_decided(client, decision, deadline) for decision in made]
    _print(made, as_json=as_json, stored=not is_local)


@contextmanager
def _own_service(
    sources: settings.SourceSettings, lists: dict[KindName, list[Path] | None], policy: Path | None
) -> Iterator["Client"]:
    from riskline.cli import own_service
    from riskline.jobs.embedded import embedded

    if not lists[KindName.DENY]:
        raise InvalidInputError("give --deny FILE; with no deny list, stolen money looks clean")
    with embedded(shipped.DEPOSITS, sources=sources) as client:
        own_service.set_up(client, lists, policy)
        yield client


def _once_decided(client: "Client", decision: Decision, deadline: float) -> Decision:
    """The service decides again by itself, whether or not anyone waits here."""
    tell = terminal.changes("Waiting for ")
    while CAUSE_WAITING in decision.causes and time.monotonic() < deadline:
        found = client.get_decision(decision.id)
        if found.HasField("later_decision"):
            return found.later_decision
        if found.verdict:
            break
        tell(found.waits_for)
        time.sleep(_POLL_SECONDS)
    return decision


def _print(made: list[Decision], *, as_json: bool, stored: bool) -> None:
    from riskline.cli import printing

    for decision in made:
        if as_json:
            printing.print_json(decision)
        else:
            printing.print_check(decision)
            if stored and decision.case_id:
                print(f"Decision {decision.id}, in case {decision.case_id}.")


def _scaled(text: str) -> int:
    try:
        number = Decimal(text)
        if number.is_finite() and number > 0 and abs(number.adjusted()) < 50:
            numerator, denominator = number.as_integer_ratio()
            return int(numerator * 10**USUAL_DECIMALS // denominator)
    except InvalidOperation:
        pass
    raise InvalidInputError(f"--amount is {quoted(text)}; give a number above 0, such as 1250.5")
