"""riskline policy"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from riskline.cli.lists import note_proposals
from riskline.cli.options import AtOption, JsonOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain.errors import InvalidInputError
from riskline.terminal import counted, note, print_table

app = typer.Typer(no_args_is_help=True, help="Try, apply and show the rules that route decisions.")

_File = Annotated[Path, typer.Argument(help="The policy, in TOML.")]
# Past the service's limit, so that it refuses a long file rather than read the start of it.
_CHARACTERS_READ = 1024 * 1024


@app.command()
@with_remote
def apply(remote: Remote, file: _File) -> None:
    """Replace the policy. If this one is refused, the old one stays."""
    with remote.connect() as client, policy_text(file) as toml:
        applied = client.apply_policy(toml)
    print(f"Policy version {applied.version} is in force, with {counted(applied.rules, 'rule')}.")


@app.command("test")
@with_remote
def try_out(
    remote: Remote,
    file: _File,
    decisions: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="How many of the latest to try it on.")
    ] = 100_000,
    as_json: JsonOption = False,
) -> None:
    """Show what a policy would have done to stored decisions. Changes nothing."""
    from riskline.cli.printing import print_json

    with remote.connect(timeout=PATIENCE) as client, policy_text(file) as toml:
        tried = client.test_policy(toml, decisions=decisions)
    if as_json:
        print_json(tried)
        return
    if tried.rules:
        rows = ([rule.name, f"{rule.routed:,}", f"{rule.changed:,}"] for rule in tried.rules)
        print_table(["rule", "would route", "to another route"], rows)
    routes = {
        r: (getattr(tried.before, r), getattr(tried.after, r)) for r in ("clear", "flag", "review")
    }
    print_table(
        ["route", "as decided", "with this policy", "change"],
        (
            [r.upper(), f"{was:,}", f"{now:,}", f"{now - was:+,}"]
            for r, (was, now) in routes.items()
        ),
    )
    for warning in tried.warnings:
        note(f"Warning: {warning.rstrip('.')}.")


@app.command()
@with_remote
def show(
    remote: Remote,
    version: Annotated[
        int | None, typer.Option(min=1, max=2**62, metavar="N", help="An earlier version.")
    ] = None,
    at: AtOption = None,
) -> None:
    """Write the policy in force, or an earlier one, as it was applied."""
    from riskline.cli.printing import clock

    with remote.connect() as client:
        state = client.get_policy(version=version or 0, at=at)
    if state.version:
        note(f"Policy version {state.version}, applied {clock(state.apply_time)} UTC.")
    else:
        note("No policy had been applied by then." if at else "No policy has been applied.")
    note_proposals(state.proposals)
    print(state.policy, end="")


@contextmanager
def policy_text(path: Path) -> Iterator[str]:
    """The service's objections to the text come to name the file."""
    from riskline.files.source import open_text

    with open_text(path) as file:
        text = file.read(_CHARACTERS_READ)
    if not text.strip():
        raise InvalidInputError(f"{path} is empty; for a policy without rules, write a # comment")
    try:
        yield text
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None
