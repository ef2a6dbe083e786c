"""Interleaved timing, and figures held to their targets. It needs only the standard library."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

_TURN_SECONDS = 0.1


class Figure(NamedTuple):
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def missed(self) -> bool:
        # Written as negations, so that a figure that is not a number misses.
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def without_target(self) -> "Figure":
        return self._replace(at_least=None, at_most=None)

    def cells(self) -> list[str]:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        verdict = "MISSED" if self.missed else "met" if target else ""
        return [self.name, f"{number(self.value)} {self.unit}", target, verdict, self.detail]


def number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def print_columns(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


def report(title: str, figures: Iterable[Figure]) -> bool:
    """Prints the figures, and returns whether every target was met."""
    figures = list(figures)
    print(f"\n{title}")
    print_columns([["", "Reached", "Target", "", ""], *(figure.cells() for figure in figures)])
    return not any(figure.missed for figure in figures)


def median_seconds(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The time of one call of each. They take turns, so that a noisy moment falls on all."""
    for call in work.values():
        call()
    turns = [{name: _turn(call) for name, call in work.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in work}


def _turn(call: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _TURN_SECONDS
    while (start := time.perf_counter()) < deadline or not times:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ratio(slower: float, faster: float) -> str:
    return f"{number(slower * 1e6)} us / {number(faster * 1e6)} us"
