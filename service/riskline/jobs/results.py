"""Scores as CSV on standard output."""

import csv
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from riskline import terminal
from riskline.domain import decisions
from riskline.files.spreadsheet import as_text
from riskline.v1.decision_pb2 import Cause, Decision, Reason, Route


class Result(NamedTuple):
    illicit_probability: float
    mutual_information: float
    route: str
    mutual_information_percentile: float
    causes: str
    decision_id: str
    case_id: str
    reasons: str

    @classmethod
    def of(cls, decision: Decision, label: Callable[[str], str] = str) -> Self:
        return cls(
            decision.illicit_probability,
            decision.mutual_information,
            Route.Name(decision.route).removeprefix("ROUTE_"),
            decision.mutual_information_percentile,
            " ".join(Cause.Name(cause).removeprefix("CAUSE_") for cause in decision.causes),
            decision.id,
            decision.case_id,
            describe(decision.reasons, label),
        )


class ResultWriter:
    def __init__(self, *, stored: bool, explain: bool, more: Sequence[str] = ()) -> None:
        self._columns = [*Result._fields[:5]]
        self._columns += ["decision_id", "case_id"] * stored + ["reasons"] * explain
        self._header = ["id", *self._columns, *more]
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._routes: Counter[str] = Counter()
        self.rows = 0

    def write(self, row_id: str, result: Result, more: Sequence[str] = ()) -> None:
        """`more` is written as it is."""
        if not self.rows:
            self._writer.writerow(self._header)
        self.rows += 1
        self._routes[result.route] += 1
        cells = (cell(getattr(result, column)) for column in self._columns)
        self._writer.writerow([as_text(row_id), *cells, *more])

    def finish(self, verb: str, noun: str) -> None:
        if not self.rows:
            self._writer.writerow(self._header)
        sys.stdout.flush()
        counts = ", ".join(f"{self._routes[r]:,} {r}" for r in ("CLEAR", "FLAG", "REVIEW"))
        terminal.note(f"{verb} {terminal.counted(self.rows, noun)}: {counts}.")


def describe(
    reasons: Sequence[decisions.Reason | Reason], label: Callable[[str], str] = str
) -> str:
    return "; ".join(
        f"{label(r.feature)}={r.value:.6g} ({r.contribution:+.2f}, "
        f"typical {r.typical_low:.4g} to {r.typical_high:.4g})"
        for r in reasons
    )


def cell(value: float | str) -> str:
    # Later digits are float32 rounding, which varies with the batch.
    return as_text(value) if isinstance(value, str) else f"{value:.6g}"
