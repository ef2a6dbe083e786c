"""riskline labels"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from riskline.cli import printing
from riskline.cli.options import JsonOption
from riskline.cli.remote import PATIENCE, Remote, with_remote
from riskline.domain import limits
from riskline.domain.addresses import folded
from riskline.domain.errors import InvalidInputError, quoted
from riskline.terminal import counted, inert, print_table
from riskline.v1 import review_pb2 as pb
from riskline.v1.case_pb2 import Verdict

app = typer.Typer(no_args_is_help=True, help="Label past decisions, such as from chargebacks.")

_IDS = ("decision_id", "transaction_id", "hash", "id")
_LABELS = ("label", "verdict", "illicit")
_NOTES = ("note", "source", "reason")
_MEANINGS = {
    **dict.fromkeys(("illicit", "1", "1.0", "true", "yes"), Verdict.VERDICT_ILLICIT),
    **dict.fromkeys(("licit", "0", "0.0", "false", "no"), Verdict.VERDICT_LICIT),
}


@app.command("import")
@with_remote
def import_labels(
    remote: Remote,
    file: Annotated[
        Path,
        typer.Argument(help="Columns: decision_id or transaction_id, label, and perhaps note."),
    ],
    as_json: JsonOption = False,
) -> None:
    """Add a file's labels. Unknown ids and conflicts are listed, and nothing is overwritten."""
    labels, total = list(_read(file)), pb.ImportLabelsResponse()
    with remote.connect(timeout=PATIENCE) as client:
        for start in range(0, len(labels), limits.PAGE_SIZE):
            part = client.import_labels(labels[start : start + limits.PAGE_SIZE])
            part.added, part.unchanged = total.added + part.added, total.unchanged + part.unchanged
            total.MergeFrom(part)
    if as_json:
        printing.print_json(total)
        return
    print(
        f"Added {counted(total.added, 'label')}; {total.unchanged:,} known already, "
        f"{counted(len(total.unknown_ids), 'unknown id')}, "
        f"{counted(len(total.conflicts), 'conflict')}."
    )
    for key in total.unknown_ids:
        print(inert(f"Unknown: {key}"))
    for key in total.ambiguous_ids:
        print(inert(f"Left out: {key} was scored for several subjects; give the decision's id"))
    for conflict in total.conflicts:
        by = f"the verdict of case {conflict.case_id}" if conflict.case_id else "an earlier label"
        standing = printing.words(Verdict, conflict.standing)
        print(inert(f"Conflict: {conflict.id} stays {standing}, by {by}"))


@app.command()
@with_remote
def compare(
    remote: Remote,
    model_name: Annotated[str, typer.Option(metavar="NAME", help="Where there are several.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Show how the routes given, the live version and the shadow fare on the late labels."""
    report = remote.connect(timeout=PATIENCE).compare_on_labels(model_name)
    if as_json:
        printing.print_json(report)
        return
    print_table(
        ["", "version", "right", "illicit and cleared", "licit and flagged", "sent to review"],
        (
            [
                field.name.replace("_", " "),
                own.version,
                *(f"{n:,}" for n in (own.right, own.missed, own.false_alarms, own.reviews)),
            ]
            for field, own in report.ListFields()
        ),
    )


def _read(file: Path) -> Iterator[pb.LateLabel]:
    from riskline.files import numbers
    from riskline.files.table import Table

    table = Table(file, [*_IDS, *_LABELS, *_NOTES])
    # Where none is there, the table names the usual column as missing.
    label_name = next(filter(table.has, _LABELS), _LABELS[0])
    # A bare id beside a decision's or a transaction's is the file's own row number.
    id_names = [*filter(table.has, _IDS[:2])] or [next(filter(table.has, _IDS), _IDS[0])]
    given: dict[str, int] = {}
    for chunk in table.chunks([label_name, *id_names, *filter(table.has, _NOTES)]):
        cells = map(numbers.to_cells, chunk.columns)
        for position, label, *rest in zip(chunk.positions, *cells, strict=True):
            key, notes = next(filter(None, rest[: len(id_names)]), ""), rest[len(id_names) :]
            try:
                numbers.check_unrounded("the id", limits.check_text("the id", key, required=True))
                note = limits.check_text(
                    "the note", "; ".join(filter(None, notes)), limits.NOTE_BYTES
                )
                if (verdict := _MEANINGS.get(label.strip().lower())) is None:
                    raise InvalidInputError(f"the label is {quoted(label)}; give licit or illicit")
                if given.setdefault(folded(key.strip()), verdict) != verdict:
                    raise InvalidInputError(f"an earlier row gives {quoted(key)} the other label")
            except InvalidInputError as error:
                raise table.error(position, str(error)) from None
            yield pb.LateLabel(id=key, verdict=verdict, note=note)
