"""Separates money that only went round in a moment from money that went somewhere."""

from collections.abc import Collection, Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

Node = TypeVar("Node", bound=Hashable)


class Untangled(NamedTuple, Generic[Node]):
    # What each link moved on balance.
    net: dict[tuple[Node, Node], int]
    # Each amount that went round, with its way. That ends where it starts.
    circles: list[tuple[int, list[Node]]]
    # The nodes, each after all that paid it on balance.
    order: list[Node]


def untangle(gross: Mapping[tuple[Node, Node], int], nodes: Collection[Node]) -> Untangled[Node]:
    """Only circles among `nodes` count. The same order of both gives the same result."""
    net, among = dict(gross), set(nodes)
    circles: list[tuple[int, list[Node]]] = []
    while True:
        sorter = TopologicalSorter[Node](dict.fromkeys(nodes, ()))
        for (sender, payee), amount in net.items():
            if amount and sender in among and payee in among:
                sorter.add(payee, sender)
        try:
            return Untangled(net, circles, list(sorter.static_order()))
        except CycleError as error:
            circle: list[Node] = error.args[1]
        amount = min(net[link] for link in pairwise(circle))
        for link in pairwise(circle):
            net[link] -= amount
        circles.append((amount, circle))
