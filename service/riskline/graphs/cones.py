"""The ancestors that one transaction's score depends on."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from riskline.domain.arrays import Float32s, Indices

Key = TypeVar("Key", bound=Hashable)


class Cone(NamedTuple):
    """The target is row 0. Edges are (paying, spending) rows."""

    features: Float32s
    edges: Indices
    # Counts every known parent, also those outside the cone.
    in_degree: Indices


class Ancestry(NamedTuple, Generic[Key]):
    """A cone without its features. `nodes` has the target first, then the nearest ancestors."""

    nodes: list[Key]
    edges: Indices
    in_degree: Indices
    capped: bool


def walk(
    targets: Sequence[Key],
    parents_of: Callable[[list[Key]], Mapping[Key, Iterable[Key]]],
    hops: int,
    max_nodes: int,
) -> list[Ancestry[Key]]:
    """Each target's ancestors within `hops`, at most `max_nodes` with the target itself.

    `parents_of` is asked about a key once, and is called at most `hops` + 1 times: the last call
    gives the in-degrees at the rim. A key that it leaves out has no parents. A repeated parent
    counts once, and no key is its own parent. Among equally near ancestors, the order of
    `parents_of` decides which ones a cap keeps.
    """
    parents: dict[Key, list[Key]] = {}
    walks = [_Walk(target) for target in targets]
    for depth in range(hops + 1):
        unasked = {key: None for one in walks for key in one.rim if key not in parents}
        if unasked:
            found = parents_of(list(unasked))
            for key in unasked:
                parents[key] = [p for p in dict.fromkeys(found.get(key, ())) if p != key]
        if depth < hops:
            for one in walks:
                one.climb(parents, max_nodes)
    return [
        Ancestry(
            list(one.rows),
            np.array(one.edges, np.intp).reshape(-1, 2),
            np.array([len(parents[key]) for key in one.rows], np.intp),
            one.capped,
        )
        for one in walks
    ]


class _Walk(Generic[Key]):
    def __init__(self, target: Key) -> None:
        self.rows = {target: 0}
        self.rim = [target]
        self.edges: list[int] = []
        self.capped = False

    def climb(self, parents: Mapping[Key, list[Key]], max_nodes: int) -> None:
        children, self.rim = self.rim, []
        for child in children:
            for parent in parents[child]:
                if parent not in self.rows:
                    if len(self.rows) >= max_nodes:
                        self.capped = True
                        continue
                    self.rows[parent] = len(self.rows)
                    self.rim.append(parent)
                self.edges += self.rows[parent], self.rows[child]
