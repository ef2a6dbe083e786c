"""riskline erase"""

from typing import Annotated

import typer

from riskline import terminal
from riskline.cli import databases
from riskline.cli.options import DEFAULT_DATABASE, DatabaseOption
from riskline.cli.remote import login_name
from riskline.domain.errors import NotFoundError, quoted


def erase(
    customer: Annotated[str, typer.Argument(help="The id that was sent as subject_id.")],
    database: DatabaseOption = DEFAULT_DATABASE,
) -> None:
    """Remove a customer's id, attributes and notes from the database, for good."""
    from riskline.store.erasure import erasing

    with databases.current(database) as store:
        erased = erasing.erase(store, customer, login_name())
    if erased.changed:
        decisions = terminal.counted(erased.decisions, "decision")
        print(f"Erased the customer from {decisions} and {terminal.counted(erased.cases, 'case')}.")
    print("Out of reach:", *erased.out_of_reach, sep="\n- ")
    if not erased.changed:
        raise NotFoundError(f"nothing of {quoted(customer)} was found to erase; letter case counts")
