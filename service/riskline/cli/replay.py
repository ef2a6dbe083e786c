"""riskline replay"""

import typer

from riskline.cli import printing
from riskline.cli.options import JsonOption
from riskline.cli.remote import Remote, with_remote
from riskline.terminal import print_table
from riskline.v1.decision_pb2 import Route


@with_remote
def replay(remote: Remote, decision_id: str, as_json: JsonOption = False) -> None:
    """Compute a stored decision again, with the model and thresholds that made it."""
    result = remote.connect(timeout=300).replay_decision(decision_id)
    if as_json:
        printing.print_json(result)
    else:
        print_table(
            ["", "probability", "mutual information", "route"],
            (
                [
                    name,
                    f"{decision.illicit_probability:.6g}",
                    f"{decision.mutual_information:.6g}",
                    printing.words(Route, decision.route),
                ]
                for name, decision in (("stored", result.stored), ("replayed", result.replayed))
            ),
        )
        made_by = f"{result.stored.model} {result.stored.model_version}"
        print(f"The decision {'matches' if result.matches else 'does NOT match'}, under {made_by}.")
    if not result.matches:
        raise typer.Exit(1)
