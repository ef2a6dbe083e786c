"""Results of load as a table, as JSON and as a plot."""

import importlib.util
import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from loadtests.plumbing.figures import Figure, number, print_columns
from loadtests.plumbing.generator import Result
from riskline.domain.errors import InvalidInputError, UnavailableError

_DERIVED = (
    "calls_per_second",
    "rows_per_second",
    "error_percent",
    "server_us_per_call",
    "generator_us_per_call",
)
_COLUMNS = {
    "Calls/s": "calls_per_second",
    "Rows/s": "rows_per_second",
    "p50 ms": "p50_ms",
    "p99 ms": "p99_ms",
    "p99.9 ms": "p999_ms",
    "Server CPU us": "server_us_per_call",
    "Own CPU us": "generator_us_per_call",
}


def name(result: Result) -> str:
    rate = result.offered_per_second
    return f"{number(rate)}/s offered" if rate else f"{result.in_flight} in flight"


def errors(result: Result) -> str:
    return ", ".join(f"{count:,} {code}" for code, count in result.errors.items())


def print_table(named: Sequence[tuple[str, Result]]) -> None:
    rows = [
        [label, *(number(getattr(result, key)) for key in _COLUMNS.values()), errors(result) or "0"]
        for label, result in named
    ]
    print_columns([["", *_COLUMNS, "Errors"], *rows])


def require_answers(result: Result) -> None:
    if not result.calls:
        raise UnavailableError(f"no call was answered: {errors(result)}")


def unrecorded(steps: Sequence[Result], recorded: float) -> Figure:
    """A call that timed out may still be recorded, so a surplus is no fault."""
    answered = sum(step.rows for step in steps)
    detail = f"{answered:,} answered, {recorded:,.0f} committed by the server's count"
    return Figure("Answered rows not committed", max(0, answered - recorded), "", None, 0, detail)


def check_destinations(document: Path | None, picture: Path | None) -> None:
    """Before the run, so that its results have somewhere to go."""
    for path in filter(None, (document, picture)):
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InvalidInputError(f"cannot write {path}; name a file in a folder that exists")
    if picture and picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InvalidInputError(f"cannot plot to {picture}; end its name in .png, .svg or .pdf")
    if picture and importlib.util.find_spec("matplotlib") is None:
        raise InvalidInputError("--plot needs matplotlib; install Riskline's dev extra")


def write_json(path: Path, title: str, steps: Sequence[Result], figures: Sequence[Figure]) -> None:
    def known(fields: dict[str, object]) -> dict[str, object]:
        return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in fields.items()}

    document = {
        "traffic": title,
        "steps": [known(asdict(s) | {key: getattr(s, key) for key in _DERIVED}) for s in steps],
        "objectives": [known(figure._asdict() | {"met": not figure.missed}) for figure in figures],
    }
    path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")


def plot(path: Path, title: str, steps: Sequence[Result]) -> None:
    from matplotlib import figure, ticker

    load = [step.offered_per_second or step.in_flight or 0 for step in steps]
    is_open = bool(steps[0].offered_per_second)
    page = figure.Figure(figsize=(7.5, 6), layout="constrained")
    page.suptitle(title, parse_math=False, wrap=True)
    latency, throughput = page.subplots(2, sharex=True, height_ratios=[2, 1])
    for label in ("p99.9 ms", "p99 ms", "p50 ms"):
        values = [getattr(step, _COLUMNS[label]) for step in steps]
        latency.plot(load, values, marker="o", label=label.removesuffix(" ms"))
    latency.set(ylabel="Latency of answered calls (ms)", yscale="log")
    latency.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    latency.yaxis.set_minor_formatter(ticker.NullFormatter())
    failed = [sum(step.errors.values()) / step.seconds for step in steps]
    throughput.plot(load, [step.calls_per_second for step in steps], "o-k", label="answered")
    throughput.plot(load, failed, "x--r", label="failed")
    throughput.set_ylabel("Calls a second")
    throughput.set_xlabel("Calls offered a second" if is_open else "Calls in flight")
    for axes in (latency, throughput):
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.grid(alpha=0.3)
        axes.legend()
    page.savefig(path, dpi=120)
