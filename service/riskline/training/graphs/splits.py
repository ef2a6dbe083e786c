"""Divides a graph's labelled nodes into train, validation and test."""

from typing import NamedTuple

import numpy as np

from riskline.domain.arrays import Indices
from riskline.training import splits
from riskline.training.graphs.graph import Graph


class GraphSplit(NamedTuple):
    train: Indices
    validation: Indices
    test: Indices
    description: str

    def tables(self, graph: Graph) -> splits.Split:
        train, validation, test = map(graph.table, self[:3])
        return splits.Split(train, validation, test, self.description)


def split_graph(
    graph: Graph, seed: int, notes: list[str], choice: splits.SplitChoice | None = None
) -> GraphSplit:
    """By time, in whole steps, where there are enough of them; otherwise stratified."""
    rows = np.flatnonzero(graph.labelled)
    table, steps = graph.table(rows), graph.steps[rows]
    splits.check_classes(table)
    count = len(np.unique(steps))
    if choice is None and count >= len(splits.PARTS):
        return split_after(graph, *_last_steps(steps))
    if choice is None:
        notes.append(
            f"The labels span {count} time step{'s' * (count > 1)}, too few for a split by time, "
            "so it is stratified at random. Expect worse figures on later transactions."
        )
    parts = splits.split_rows(table, choice, seed, notes, drop_repeats=False)
    row_of = dict(zip(graph.ids[rows], rows, strict=True))
    train, validation, test = (
        np.array([row_of[node] for node in np.asarray(part.ids)], np.intp) for part in parts[:3]
    )
    return GraphSplit(train, validation, test, parts.description)


def papers_split(graph: Graph) -> GraphSplit | None:
    """Elliptic's steps 1-29, 30-34 and 35-49, if each range has labels."""
    split = split_after(graph, 29, 34)
    return split if all(map(len, split[:3])) else None


def split_after(graph: Graph, last_train: int, last_validation: int) -> GraphSplit:
    part = np.searchsorted([last_train, last_validation], graph.steps)
    train, validation, test = (np.flatnonzero(graph.labelled & (part == i)) for i in range(3))
    description = f"by time, cut after steps {last_train} and {last_validation}"
    return GraphSplit(train, validation, test, description)


def _last_steps(steps: Indices) -> tuple[int, int]:
    """Nearest to 70% and 80% of the labels, leaving every part a step."""
    values, counts = np.unique(steps, return_counts=True)
    share = counts.cumsum() / len(steps)
    train = int(np.abs(share[:-2] - 0.7).argmin())
    validation = train + 1 + int(np.abs(share[train + 1 : -1] - 0.8).argmin())
    return int(values[train]), int(values[validation])
