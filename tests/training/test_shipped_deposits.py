"""The shipped deposit model, on real addresses that it never saw."""

import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from riskline.bundle import folder, shipped
from riskline.domain.decisions import Route
from riskline.evaluation.bundle_run import BundleRun
from riskline.training.holding import routed
from riskline.training.sources import Sources, held_out_rows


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


def test_the_shipped_model_holds_illicit_deposits_and_flags_few_licit_ones(real_data, tmp_path):
    copy_test_part(real_data / "histories", tmp_path)
    bundle = folder.load(shipped.DEPOSITS)
    sources = Sources(
        transfers=[tmp_path / "transfers.parquet"], addresses=tmp_path / "addresses.csv", wei=True
    )
    rows = held_out_rows(bundle, sources, {}).test
    outcomes = BundleRun(bundle, rows).outcomes
    assert (~routed(outcomes, Route.CLEAR))[rows.labels].mean() >= 0.68
    assert routed(outcomes, Route.FLAG)[~rows.labels].mean() <= 0.01
