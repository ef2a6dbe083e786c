import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from loadtests.plumbing import networks, paper_network
from loadtests.plumbing.figures import Figure
from loadtests.plumbing.float64_loop import Float64Loop
from loadtests.plumbing.paper_loop import PaperLoop
from riskline.bundle import folder
from riskline.models.table_model import TableModel
from riskline.scoring.local import score_rows
from tests.support.autograd_loop import slow_sweep

NOT_ON_A_BARE_MACHINE = ["pydantic", "grpc", "google", "typer", "safetensors", "onnx", "psutil"]


def on_a_bare_machine(*arguments, without):
    program = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({NOT_ON_A_BARE_MACHINE + without}));"
        "runpy.run_path('loadtests/gpu.py', run_name='__main__')"
    )
    small = ["--device", "cpu", "--rows", "300", "--rounds", "1"]
    return subprocess.run(
        [sys.executable, "-E", "-c", program, *small, *map(str, arguments)],
        cwd=networks.ROOT,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(("engine", "other"), [("onnx", "torch"), ("torch", "onnxruntime")])
def test_the_gpu_script_needs_only_numpy_and_the_engines_runtime(engine, other):
    result = on_a_bare_machine("--engine", engine, without=[other])
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("0 of 300 rows differ") == 14
    assert ("not run" in result.stdout) == (other == "torch")


def test_the_gpu_script_checks_the_engine_that_it_can_and_names_the_other():
    result = on_a_bare_machine(networks.PAPER, without=["torch"])
    assert result.returncode == 2
    assert "onnx on cpu" in result.stdout
    assert result.stderr.startswith("torch was not checked")


def test_the_gpu_script_fails_a_graph_that_sweeps_too_short_a_way(tmp_path):
    copy = shutil.copytree(networks.PAPER, tmp_path / "bundle")
    manifest = json.loads((copy / folder.MANIFEST).read_text())
    manifest["sweep"]["eps_max"] *= 1.02
    (copy / folder.MANIFEST).write_text(json.dumps(manifest))
    result = on_a_bare_machine(copy, "--engine", "onnx", without=["torch"])
    assert result.returncode == 1
    assert "MISSED" in result.stdout


@pytest.mark.parametrize("path", [networks.PAPER, networks.SHIPPED])
def test_both_baselines_compute_what_the_autograd_loop_does(path):
    bundle = folder.load(path)
    rows = networks.generated_rows(bundle.reference.feature_quantiles, 100)
    probability, information = slow_sweep(bundle, rows)
    exact, single = Float64Loop(bundle.files)(rows), PaperLoop(bundle.files, "cpu", 1)(rows)
    assert exact[0] == pytest.approx(probability, abs=1e-12)
    assert exact[1] == pytest.approx(information, rel=1e-6, abs=1e-14)
    assert single[0] == pytest.approx(probability, abs=1e-4)
    assert single[1] == pytest.approx(information, rel=0.01, abs=1e-6)


def test_the_paper_network_reviews_a_tenth_of_its_rows_and_flags_a_tenth():
    bundle = folder.load(networks.PAPER)
    rows = networks.generated_rows(bundle.reference.feature_quantiles, 4096)
    routes = np.array([score.route for score in score_rows(TableModel(bundle), rows)])
    assert (routes == "REVIEW").mean() == pytest.approx(0.1, abs=0.02)
    assert (routes == "FLAG").mean() == pytest.approx(0.1, abs=0.02)


def test_the_committed_paper_network_has_todays_sweep():
    committed, fresh = (
        [node.op_type for node in onnx.load_from_string(bundle.files[folder.SWEEP]).graph.node]
        for bundle in (folder.load(networks.PAPER), paper_network.build())
    )
    assert committed == fresh, "run python -m loadtests.plumbing.paper_network"


@pytest.mark.parametrize(("value", "missed"), [(1, True), (2, False), (4, True), (np.nan, True)])
def test_a_figure_outside_its_bounds_or_not_a_number_misses(value, missed):
    assert Figure("speed", value, at_least=2, at_most=3).missed == missed
