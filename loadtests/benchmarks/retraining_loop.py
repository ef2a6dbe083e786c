"""Do verdicts on the queued cases teach a model more than as many random labels do?

    python -m loadtests.benchmarks.retraining_loop accounts.csv --splits splits.csv

It uses only the commands and the client, against a server that it starts on loopback.
"""

import csv
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from sklearn.metrics import f1_score

from loadtests.plumbing import command, servers
from riskline import terminal
from riskline.client import Client, Decision, Transaction, Verdict, pack
from riskline.domain.errors import RisklineError
from riskline.training.dataset import Dataset, read_dataset
from riskline.training.recipe import load_recipe
from riskline.training.splits import Split, SplitChoice, split_rows
from riskline.v1.scoring_pb2 import ScoreStreamRequest

BASE_SHARE = 0.1
_ROWS_PER_MESSAGE = 100


class Outcome(NamedTuple):
    verdicts: int
    # Test F1.
    before: float
    with_verdicts: float
    with_random: float


def main(
    data: Annotated[Path, typer.Argument(help="The Ethereum accounts.")],
    splits: Annotated[
        Path | None, typer.Option(help="Seed N uses its column splitN. Default: random splits.")
    ] = None,
    recipe: str = "ethereum",
    seeds: Annotated[int, typer.Option(min=1, max=100)] = 5,
) -> bool:
    """Train on a tenth of the training rows, stream the rest, answer the cases and retrain."""
    rows = read_dataset(data, load_recipe(recipe).data, [])
    choices = [SplitChoice(splits, f"split{seed}") if splits else None for seed in range(seeds)]
    parts = [split_rows(rows, c, seed, [], drop_repeats=True) for seed, c in enumerate(choices)]
    outcomes = []
    for seed, split in enumerate(parts):
        with servers.scratch() as folder:
            outcomes.append(one_loop(recipe, data, split, seed, folder))
        terminal.note(f"Seed {seed}: {outcomes[-1]}")
    mean = Outcome(*np.mean(outcomes, axis=0))
    terminal.print_table(
        ["Seed", "Verdicts", "Test F1 before", "With verdicts", "With random labels"],
        (
            [str(name), f"{count:,.0f}", *(f"{f1:.3f}" for f1 in scores)]
            for name, (count, *scores) in [*enumerate(outcomes), ("Mean", mean)]
        ),
    )
    return mean.with_verdicts > max(mean.before, mean.with_random)


def one_loop(recipe: str, data: Path, split: Split, seed: int, folder: Path) -> Outcome:
    random = np.random.default_rng(seed)
    order, known = random.permutation(len(split.train)), round(BASE_SHARE * len(split.train))
    streamed = split.train.take(order[known:])

    def files(name: str, labelled: np.ndarray) -> list[str]:
        listing = folder / f"{name}.csv"
        write_splits(listing, split._replace(train=split.train.take(labelled)))
        return [f"--data={data}", f"--splits={listing}", "--split=part"]

    base = files("base", order[:known])
    riskline("train", recipe, *base, f"--seed={seed}", f"--out={folder / 'live'}")
    with servers.riskline(folder / "live") as server, Client(server.endpoint.address) as client:

        def f1_once_promoted(name: str) -> float:
            model = client.promote_model(client.register_model(folder / name))
            return f1_as_served(client, split.test, model.thresholds.flag_probability)

        list(stream(client, streamed))
        verdicts = answer_cases(client, streamed)
        # Only now, so that the test rows' own cases are never answered.
        before = f1_as_served(client, split.test, client.get_model().thresholds.flag_probability)
        address = server.endpoint.address
        riskline("retrain", f"--server={address}", *base, f"--out={folder / 'candidate'}")
        with_verdicts = f1_once_promoted("candidate")

        # The order is already random.
        control = files("random", order[: known + verdicts])
        riskline("train", recipe, *control, f"--seed={seed}", f"--out={folder / 'random'}")
        return Outcome(verdicts, before, with_verdicts, f1_once_promoted("random"))


def stream(client: Client, rows: Dataset) -> Iterator[Decision]:
    transactions = [
        Transaction(id=name, packed_features=pack(features))
        for name, features in zip(ids(rows), rows.features, strict=True)
    ]
    requests = (
        ScoreStreamRequest(
            schema_id=rows.schema.id, transactions=transactions[start : start + _ROWS_PER_MESSAGE]
        )
        for start in range(0, len(rows), _ROWS_PER_MESSAGE)
    )
    for response in client.score_stream(requests):
        if response.status.code:
            raise RisklineError(response.status.message)
        yield from response.decisions


def answer_cases(client: Client, rows: Dataset) -> int:
    """Works the queue until it is empty, giving each case its published label."""
    illicit, count = dict(zip(ids(rows), rows.labels, strict=True)), 0
    while case := client.claim_case():
        found = illicit[case.transaction_id]
        client.resolve_case(case, Verdict.VERDICT_ILLICIT if found else Verdict.VERDICT_LICIT)
        count += 1
    return count


def f1_as_served(client: Client, test: Dataset, flag_probability: float) -> float:
    predicted = [item.illicit_probability >= flag_probability for item in stream(client, test)]
    return float(f1_score(test.labels, predicted))


def write_splits(path: Path, split: Split) -> None:
    parts = {"train": split.train, "validation": split.validation, "test": split.test}
    with path.open("w", newline="", encoding="utf-8") as file:
        listed = ((name, part) for part, rows in parts.items() for name in ids(rows))
        csv.writer(file).writerows([("id", "part"), *listed])


def ids(rows: Dataset) -> list[str]:
    if rows.ids is None:
        raise RisklineError("the rows have no ids; give the recipe a data.id_column")
    return list(rows.ids)


def riskline(*arguments: str) -> None:
    line = [sys.executable, "-m", "riskline", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RisklineError(done.stderr.strip())


if __name__ == "__main__":
    command.run(main)
