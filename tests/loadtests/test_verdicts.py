"""How the benchmark, the overload and the soak judge what they measure."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from loadtests import overload, soak
from loadtests.benchmarks import bench
from loadtests.plumbing import networks, results
from loadtests.plumbing.generator import Result
from tests.support.server import riskline

FLAT, LEAKING = [200.0] * 100, np.linspace(200, 300, 100).tolist()


def run(calls, **changes):
    return replace(Result(None, 32, 1.0, calls, calls, {}, 1.0, 2.0, 3.0, 0.1, 0.5), **changes)


def missed(figures):
    return [figure.name for figure in figures if figure.missed]


def script(name, *arguments):
    command = (sys.executable, "-m", f"loadtests.{name}")
    result = riskline(*arguments, command=command, cwd=networks.ROOT)
    # So brief a run may miss a target on rates or memory, but it must be able to measure.
    assert result.returncode in (0, 1), result.stderr
    return result.stdout.splitlines()


def verdict(lines, name):
    [line] = [line for line in lines if line.startswith(name)]
    return "met" in line.split()


@pytest.mark.parametrize(
    ("calls", "errors", "samples", "expected"),
    [
        (800, {"RESOURCE_EXHAUSTED": 2200}, FLAT, []),
        (799, {"RESOURCE_EXHAUSTED": 2201}, FLAT, ["Throughput kept"]),
        (3000, {}, FLAT, ["Calls shed with RESOURCE_EXHAUSTED"]),
        (900, {"RESOURCE_EXHAUSTED": 9, "NOT_SENT": 1}, FLAT, ["Calls that failed otherwise"]),
        (900, {"RESOURCE_EXHAUSTED": 9}, LEAKING, ["Memory growth, third quarter to last"]),
    ],
)
def test_an_overload_must_shed_keep_its_throughput_and_stay_flat(calls, errors, samples, expected):
    assert missed(overload.judge(run(1000), run(calls, errors=errors), run(5), samples)) == expected


def test_a_soak_allows_growth_only_while_warming_up():
    assert missed(soak.judge([run(10)], [100.0] * 20 + [200.0] * 80)) == []
    assert missed(soak.judge([run(10)], LEAKING)) == ["Memory growth after warm-up"]


def test_an_answer_without_a_commit_is_a_miss():
    assert [results.unrecorded([run(10)], count).missed for count in (9, 10)] == [True, False]


def test_a_stream_is_held_to_a_multiple_of_the_peers_unary_rate():
    [stream] = [one for one in bench.COMPARISONS if one.work is bench.STREAM]
    ours, peer = bench.Entry(bench.STREAM, bench.RISKLINE), bench.Entry(bench.SINGLE, bench.PEER)
    figures = [stream.figure({ours: run(calls), peer: run(100)}) for calls in (319, 320)]
    assert [figure.missed for figure in figures] == [True, False]


def test_rates_and_latencies_each_take_their_own_median():
    middle = bench.median([run(1, p99_ms=5), run(9, p99_ms=4), run(2, p99_ms=90)])
    assert (middle.calls, middle.p99_ms) == (2, 5)


def test_a_step_in_which_nothing_was_answered_is_still_valid_json(tmp_path):
    failed = run(0, errors={"UNAVAILABLE": 3}, p50_ms=np.nan)
    results.write_json(tmp_path / "out.json", "t", [failed], [])
    [step] = json.loads((tmp_path / "out.json").read_text())["steps"]
    assert (step["p50_ms"], step["error_percent"]) == (None, 100)


def test_the_overload_script_sees_a_real_server_shed_and_recover():
    lines = script("overload", "--seconds=1", "--serve=--max-pending-rows=64")
    assert verdict(lines, "Calls shed")
    assert verdict(lines, "Calls that failed afterwards")
    assert verdict(lines, "Answered rows not committed")


def test_the_soak_script_accounts_for_every_row():
    lines = script("soak", "--minutes=0.05")
    assert verdict(lines, "Rows scored")
    assert verdict(lines, "Calls that failed")
    assert verdict(lines, "Answered rows not committed")
