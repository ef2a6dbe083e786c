"""The shipped deposit model, held to its targets on real addresses that it never saw."""

import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from riskline.bundle import folder, shipped
from riskline.domain.decisions import Route
from riskline.evaluation.bundle_run import BundleRun
from riskline.training.holding import routed
from riskline.training.sources import Sources, held_out_rows


def decided(home):
    bundle = folder.load(shipped.DEPOSITS)
    files = Sources(transfers=[home / "transfers.parquet"], addresses=home / "addresses.csv")
    rows = held_out_rows(bundle, files._replace(wei=True), {}).test
    outcomes = BundleRun(bundle, rows).outcomes
    return rows, ~routed(outcomes, Route.CLEAR), routed(outcomes, Route.FLAG)


def copy_test_part(histories, home):
    """Reading the other parts would take most of the time."""
    as_text = pyarrow.csv.ConvertOptions(column_types={"address": pyarrow.string()})
    listed = pyarrow.csv.read_csv(histories / "addresses.csv", convert_options=as_text)
    listed = listed.filter(pc.field("part") == "test")
    touching = pc.field("sender").isin(listed["address"])
    touching |= pc.field("recipient").isin(listed["address"])
    transfers = pyarrow.parquet.read_table(histories / "transfers.parquet", filters=touching)
    pyarrow.csv.write_csv(listed, home / "addresses.csv")
    pyarrow.parquet.write_table(transfers, home / "transfers.parquet")


def test_the_shipped_model_meets_its_targets(real_data, tmp_path):
    copy_test_part(real_data / "histories", tmp_path)
    rows, held, flagged = decided(tmp_path)
    assert held[~rows.labels].mean() <= 0.035
    assert held[rows.labels].mean() >= 0.68
    assert flagged[~rows.labels].mean() <= 0.01

    rows, held, _ = decided(real_data / "recent")
    assert held[rows.sources == "compound"].mean() <= 0.12
    assert held[rows.sources == "gitcoin"].mean() <= 0.12
