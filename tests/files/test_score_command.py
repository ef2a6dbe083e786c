import csv
import io
import os
import subprocess
import sys

import pytest

from riskline.bundle import shipped
from tests.support import accounts
from tests.support.server import RISKLINE, refusal, riskline

HEADER, *LINES = shipped.EXAMPLE.read_text().splitlines()


def scored(*arguments):
    result = riskline("score", *arguments)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def with_ids(path, ids):
    values = LINES[0].partition(",")[2]
    path.write_text("\n".join([HEADER, *(f"{row_id},{values}" for row_id in ids)]))
    return path


@pytest.mark.parametrize("engine", ["onnx", "torch"])
def test_score_writes_a_row_for_each_input_in_order(engine):
    rows = scored(shipped.EXAMPLE, "--engine", engine, "--explain")
    assert list(rows[0])[:4] == ["id", "illicit_probability", "mutual_information", "route"]
    assert [row["id"] for row in rows] == [f"invented-{name}" for name in accounts.ACCOUNTS]
    assert {row["route"] for row in rows} == {"CLEAR", "FLAG", "REVIEW"}
    assert all("typical" in row["reasons"] for row in rows)


def test_ids_stay_text_and_never_become_formulas(tmp_path):
    rows = scored(with_ids(tmp_path / "ids.csv", ["007", "1e5", "=1+1", "@cmd", "-12", "žeton"]))
    assert [row["id"] for row in rows] == ["007", "1e5", "'=1+1", "'@cmd", "-12", "žeton"]


def test_a_bad_last_row_stops_the_command_before_it_writes_anything(tmp_path):
    path = with_ids(tmp_path / "late.csv", range(5000))
    path.write_text(path.read_text() + "\nlast" + ",nan" * len(accounts.NAMES))
    assert 'line 5002 (id "last"): feature' in refusal(riskline("score", path))


def test_the_publishers_file_is_scored_as_it_comes(real_data):
    assert len(scored(real_data / "ethereum/accounts.csv")) == 9841


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak_megabytes(rows):
        path = with_ids(tmp_path / f"{rows}.csv", (f"{row:0200}" for row in range(rows)))
        # The wrapper is small, so a child's peak does not start from this process's size.
        report = "import os,sys;print(os.wait4(os.spawnv(1,sys.argv[1],sys.argv[1:]),0)[1:],file=sys.stderr)"  # noqa: E501
        command = [sys.executable, "-c", report, *RISKLINE, "score", path]
        log = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        assert f"Scored {rows:,} rows" in log.stderr
        return int(log.stderr.partition("ru_maxrss=")[2].partition(",")[0]) / 1024

    small, large = peak_megabytes(10_000), peak_megabytes(80_000)
    assert large - small < os.stat(tmp_path / "80000.csv").st_size / 2**20 / 2  # noqa: PTH116


def test_the_shipped_model_fills_only_its_token_features(tmp_path):
    def score_with_blank(name):
        header, row = (line.split(",") for line in shipped.EXAMPLE.read_text().splitlines()[:2])
        row[header.index(name)] = ""
        (tmp_path / "blank.csv").write_text(f"{','.join(header)}\n{','.join(row)}\n")
        return riskline("score", tmp_path / "blank.csv")

    assert '"sent_tnx" is blank and has no fill' in refusal(score_with_blank("sent_tnx"))
    assert "take the model's fill: 1." in score_with_blank("total_erc20_tnxs").stderr


def test_a_spam_tokens_amount_goes_to_review_and_a_total_is_skipped(tmp_path):
    header, row = HEADER.split(","), LINES[0].split(",")
    row[header.index("erc20_total_ether_received")] = str(2**256 - 1)
    total = LINES[0].replace(row[0], "Total")
    (path := tmp_path / "spam.csv").write_text("\n".join([HEADER, ",".join(row), total]))
    result = riskline("score", path, "--explain")
    [scores] = csv.DictReader(io.StringIO(result.stdout))
    assert (scores["route"], "OUT_OF_RANGE" in scores["causes"]) == ("REVIEW", True)
    assert "nan" not in result.stdout
    assert "line 3 is a Total row, and was skipped" in result.stderr
