"""riskline check"""

from decimal import Decimal, InvalidOperation
from typing import Annotated

import typer

from riskline.cli.options import ChainOption, JsonOption, ModelNameOption
from riskline.cli.remote import Remote, with_remote
from riskline.domain.assets import USUAL_DECIMALS
from riskline.domain.errors import InvalidInputError, quoted
from riskline.v1.transfer_pb2 import Transfer


@with_remote
def check(
    remote: Remote,
    to: Annotated[str, typer.Option(metavar="ADDRESS", help="The recipient.")],
    amount: Annotated[str, typer.Option(metavar="N", help="In whole coins or tokens.")],
    asset: Annotated[
        str, typer.Option(metavar="A", help="A symbol or a contract. Default: the chain's coin.")
    ] = "",
    customer: Annotated[str, typer.Option(metavar="ID", help="Who is withdrawing.")] = "",
    withdrawal_id: Annotated[
        str, typer.Option("--id", metavar="ID", help="Tells it from others that are alike.")
    ] = "",
    chain: ChainOption = "",
    model_name: ModelNameOption = "",
    as_json: JsonOption = False,
) -> None:
    """Decide on a withdrawal before it is sent. It adds nothing to the ledger."""
    from riskline.cli import printing

    planned = Transfer(
        recipient=to,
        amount=str(_scaled(amount)),
        decimals_assumed=True,
        asset=asset,
        chain=chain,
        subject_id=customer,
    )
    with remote.connect() as client:
        decision = client.check_withdrawal(planned, withdrawal_id=withdrawal_id, model=model_name)
    if as_json:
        printing.print_json(decision)
        return
    printing.print_decisions([decision])
    printing.print_grounds(decision)


def _scaled(text: str) -> int:
    try:
        number = Decimal(text)
        if number.is_finite() and number > 0 and abs(number.adjusted()) < 50:
            numerator, denominator = number.as_integer_ratio()
            return int(numerator * 10**USUAL_DECIMALS // denominator)
    except InvalidOperation:
        pass
    raise InvalidInputError(f"--amount is {quoted(text)}; give a number above 0, such as 1250.5")
