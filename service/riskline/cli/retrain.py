"""riskline retrain"""

import json
import tempfile
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from riskline import terminal
from riskline.cli.evaluate import Column
from riskline.cli.options import (
    ChainOption,
    DecimalOption,
    JsonOption,
    SplitOption,
    SplitsOption,
    Unit,
    UnitOption,
)
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.cli.train import (
    TRAINING,
    AddressesOption,
    TransfersOption,
    checked_sources,
    require_extra,
)

if TYPE_CHECKING:
    from riskline.bundle.folder import Bundle
    from riskline.client import Client
    from riskline.training.retraining import Resolved
    from riskline.training.sources import HeldOut, Sources


@with_remote
def retrain(
    remote: Remote,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the candidate.")],
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The rows that the live model was trained on, if you have them."
        ),
    ] = None,
    transfers: TransfersOption = None,
    addresses: AddressesOption = None,
    model_name: Annotated[
        str, typer.Option(metavar="NAME", help="Where the service has several models.")
    ] = "",
    splits: SplitsOption = None,
    split: SplitOption = None,
    as_json: JsonOption = False,
    label_column: Column = None,
    illicit: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Which of two label names is illicit.")
    ] = None,
    id_column: Column = None,
    time_column: Column = None,
    decimal: DecimalOption = None,
    unit: UnitOption = Unit.ETHER,
    chain: ChainOption = "",
) -> None:
    """Make a candidate from the verdicts and any base data, and compare it with the live model."""
    require_extra("train", *TRAINING)
    from riskline.bundle import folder

    folder.check_destination(out)
    columns = {
        "label_column": label_column,
        "illicit": illicit,
        "id_column": id_column,
        "time_column": time_column,
    }
    notes: list[str] = []
    with terminal.progress() as advance:
        advance("Fetching the live model and its verdicts", 0)
        with remote.connect() as client:
            live = _live_bundle(client, model_name)

            from riskline.evaluation.candidate import against_live
            from riskline.training import fine_tuning, retraining
            from riskline.training.sources import HeldOut

            recipe = retraining.inherited_recipe(live, columns)
            found = _verdicts(client, recipe.name)
        verdicts = retraining.verdict_rows(found, live.manifest.inputs, notes)
        if any((data, transfers, addresses, splits, split)):
            advance("Reading", 0)
            sources = checked_sources(
                data, splits, split, decimal, transfers, addresses, unit, chain
            )
            base = _base_rows(live, sources, columns)
            retrained = retraining.retrain(live, recipe, base, verdicts, notes, advance)
        else:
            tuned = fine_tuning.fine_tune(live, verdicts, notes, advance)
            advance("Setting thresholds on stored traffic", 0)
            with remote.connect(timeout=PATIENCE) as client:
                matched, account = client.match_thresholds(tuned.bundle)
            retrained = tuned._replace(bundle=matched, notes=[*tuned.notes, *account])
            base = HeldOut(tuned.test, None, "verdicts set aside", [])
        advance("Comparing", 0)
        candidate, comparison = retrained.bundle, against_live(retrained, live, base)
    folder.save(candidate, out)
    for note in comparison["notes"]:
        terminal.note(note)
    if as_json:
        print(json.dumps(comparison, allow_nan=False))
    else:
        _print_comparison(comparison)
        print(f"Wrote {recipe.name} {candidate.version}. Next: riskline models register {out}")


def _base_rows(live: "Bundle", sources: "Sources", columns: dict[str, str | None]) -> "HeldOut":
    from riskline.training.sources import held_out_rows, missing_sources

    base = held_out_rows(live, sources, columns, always_split=True)
    for option in missing_sources(live, sources):
        base.warnings.append(
            f"It also learnt from {option}; without that, the candidate forgets it."
        )
    if live.manifest.calibrations or "calibrated_from" in live.manifest.training:
        base.warnings.append(
            "It was calibrated on your traffic, and the candidate is not; "
            "run riskline models calibrate again once that is live."
        )
    for warning in base.warnings:
        terminal.note(f"About the live model: {warning}")
    return base


def _live_bundle(client: "Client", name: str) -> "Bundle":
    """With the thresholds in force, which settings may have overridden."""
    from riskline.bundle import folder
    from riskline.domain.decisions import Thresholds

    model = client.get_model(name)
    with tempfile.TemporaryDirectory() as scratch:
        client.export_model(model.version, Path(scratch, "live"))
        bundle = folder.load(Path(scratch, "live"))
    in_force = Thresholds(*(getattr(model.thresholds, item.name) for item in fields(Thresholds)))
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"thresholds": in_force}))


def _verdicts(client: "Client", name: str) -> list["Resolved"]:
    from riskline.training.retraining import Resolved
    from riskline.v1.case_pb2 import VERDICT_ILLICIT

    labels = [*client.list_labels(name), *client.list_labels(name, late=True)]
    labels.sort(key=lambda label: label.create_time.ToNanoseconds())
    return [
        Resolved(
            label.transaction.id,
            label.transaction.subject_id,
            label.transaction.features,
            label.verdict == VERDICT_ILLICIT,
        )
        for label in labels
    ]


def _print_comparison(comparison: dict[str, Any]) -> None:
    from riskline.evaluation.intervals import CONFIDENCE, spanned
    from riskline.training.measures import FIGURES, written

    data, models = comparison["data"], (comparison["live"], comparison["candidate"])
    print(
        terminal.inert(f"On {data['part']} that the candidate has not learnt from:"),
        f"{data['rows']:,} rows, {data['illicit']:,} illicit.",
        f"Brackets hold {CONFIDENCE:.0%} intervals.\n",
    )
    terminal.print_table(
        ["", "Live", "Candidate", "Candidate minus live"],
        (
            [
                FIGURES[name][0],
                *(written(name, model["figures"][name]["value"]) for model in models),
                spanned(name, difference),
            ]
            for name, difference in comparison["candidate_minus_live"].items()
        ),
    )
