"""Training and evaluation on the moments of generated addresses."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from riskline.bundle import folder
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError
from riskline.engines.uncertainty import Estimate
from riskline.routing import model_rules
from riskline.training.error_bound import Sample
from riskline.training.holding import routed, thresholds_for_holding
from riskline.training.labelled_addresses import HistoryFiles
from riskline.training.moments import against_the_calendar, habits_schema, read_moments
from riskline.training.progress import silent
from riskline.training.recipe import DataRecipe, Routing, load_recipe
from riskline.training.sources import Sources, train_from_files
from tests.training.support import TINY, riskline, write_csv

RECIPE = DataRecipe(moments=6, features=["payments", "receipts"])
EXCHANGE = 9999


def address(number):
    return f"0x{0xA000 + number:040x}"


def write_files(home, moves, listed):
    """Each move is a sender's number, a recipient's and wei. They are an hour apart."""
    senders, recipients, amounts = zip(*moves, strict=True)
    table = {
        "hash": [f"0x{row:064x}" for row in range(len(moves))],
        "timestamp": [1_600_000_000 + 3600 * row for row in range(len(moves))],
        "sender": map(address, senders),
        "recipient": map(address, recipients),
        "amount": amounts,
    }
    transfers = write_csv(home / "transfers.csv", table)
    return HistoryFiles([transfers], write_csv(home / "addresses.csv", listed), wei=True)


def test_a_busy_address_weighs_as_much_as_one_that_paid_once(tmp_path):
    moves = [(7, 0, 99), *[(0, EXCHANGE, 1)] * 60, (1, EXCHANGE, 5), (7, 1, 5), (2, EXCHANGE, 0)]
    files = write_files(tmp_path, moves, {"address": map(address, range(3)), "label": [0, 1, 0]})
    rows, _ = read_moments(files, RECIPE, habits_schema(RECIPE), notes := [])
    assert rows.features.tolist() == [[n, 1] for n in range(6, 60, 10)] + [[1, 0]] * 6
    assert rows.thin.tolist() == rows.labels.tolist() == [False] * 6 + [True] * 6
    assert notes[-1] == "Left out 1 addresses that made no payment of value in a known asset."


def test_only_licit_moments_of_the_illicit_ones_era_are_repeated_for_fitting(tmp_path):
    moves = [(n, EXCHANGE, 1) for n in (0, 1, 2, 3, 4, 5)]
    listed = {"address": map(address, range(6)), "label": [0, 1, 1, 1, 1, 0]}
    rows, _ = read_moments(write_files(tmp_path, moves, listed), RECIPE, habits_schema(RECIPE), [])
    counts = np.unique(against_the_calendar(rows).ids, return_counts=True)[1]
    assert counts.tolist() == [6, 6, 6, 6, 6, 24]


@pytest.mark.parametrize("undecidable", [0, 10])
def test_thresholds_hold_and_flag_their_shares_of_licit_rows(undecidable):
    random = np.random.default_rng(0)
    probability, labels = random.random(2000), np.arange(2000) >= 1000
    swept = Estimate(probability, probability, random.random(2000))
    far = np.arange(2000) < undecidable
    routing = Routing(hold_share=0.05, flag_share=0.01, mutual_information_share=0.25)
    thresholds = thresholds_for_holding(Sample(swept, far, labels), routing)
    outcomes = model_rules.decide(swept, far, thresholds)[~labels]
    assert (~routed(outcomes, Route.CLEAR)).sum() == 50
    assert 8 <= routed(outcomes, Route.FLAG).sum() <= 10


@pytest.fixture(scope="module")
def trained_on_moments(tmp_path_factory):
    """Odd addresses are illicit, and tend to have more senders."""
    home, random = tmp_path_factory.mktemp("moments"), np.random.default_rng(0)
    moves = []
    for number in range(300):
        senders = range(1000, 1001 + random.poisson(6 if number % 2 else 1))
        moves += [(sender, number, random.integers(10**17, 10**18)) for sender in senders]
        moves += [(number, EXCHANGE, 10**16)] * random.integers(1, 4)
    listed = {
        "address": map(address, range(300)),
        "label": [0, 1] * 150,
        "part": ["train"] * 160 + ["validation"] * 80 + ["test"] * 60,
        "source": ["shop", "scam"] * 150,
    }
    files = write_files(home, moves, listed)
    (home / "tiny.toml").write_text(TINY.replace('"table"', '"deposits"'))
    options = ["--transfers", *files.transfers, "--addresses", files.addresses]
    options += ["--unit", "wei", "--chain", "base"]
    riskline("train", home / "tiny.toml", *options, "--hold-share", 0.1, "--out", home / "model")
    return SimpleNamespace(out=home / "model", options=options)


def test_a_bundle_of_habits_names_its_chains_and_its_hold_share(trained_on_moments):
    manifest = folder.load(trained_on_moments.out).manifest
    assert (manifest.chains, manifest.hold_share, manifest.shortest_history) == (("base",), 0.1, 1)


def test_evaluate_says_what_is_held(trained_on_moments):
    command = ["evaluate", trained_on_moments.out, *trained_on_moments.options]
    document = json.loads(riskline(*command, "--json").stdout)
    holds = document["deposits"]["holds"]
    assert {title: view["addresses"] for title, view in holds.items()} == {
        "As served": 60,
        "LightGBM": 60,
        "Source scam": 30,
        "Source shop": 30,
        "Source scam against shop": 60,
    }
    served = holds["As served"]["figures"]
    assert served["licit_held"]["value"] < 0.3 < 0.7 < served["illicit_held"]["value"]
    smallest, *_, largest = document["deposits"]["dust"]
    assert smallest["routes_changed"]["value"] == 0 < largest["routes_changed"]["value"]
    assert "Illicit held" in riskline(*command).stdout


def test_habits_are_not_learnt_from_a_table(tmp_path):
    with pytest.raises(InvalidInputError, match="leave out --data"):
        train_from_files(load_recipe("deposits"), Sources(tmp_path / "a.csv"), 0, print, silent)


@pytest.mark.parametrize("routing", [{"flag_share": 0.5}, {"max_error_rate": 0.01}])
def test_aims_that_conflict_with_the_hold_share_are_refused(routing):
    with pytest.raises(InvalidInputError, match="hold_share"):
        load_recipe("deposits", {"routing": routing})
