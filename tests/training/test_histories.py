import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from riskline.bundle import folder
from riskline.domain.errors import InvalidInputError
from riskline.domain.totals import NAMES
from riskline.training import gaps, retraining, tuning
from riskline.training.histories import cut_short, history_lengths, read_histories, totals_schema
from riskline.training.labelled_addresses import HistoryFiles
from riskline.training.progress import silent
from riskline.training.recipe import DataRecipe
from riskline.training.sources import Sources, held_out_rows, missing_sources
from tests.training.support import TINY, generated, riskline, write_csv

FEATURES = ["received_tnx", "total_ether_received", "erc20_total_ether_received"]
RECIPE = DataRecipe(features=FEATURES, optional_features=["erc20*"], early_lengths=[3])
PAYER = "0x" + "f" * 40


def address(number):
    return f"0x{0xA000 + number:040x}"


def write_transfers(path, payments):
    """Each payment is an address's number and an amount of ether. They are a minute apart."""
    table = {
        "hash": [f"0x{row:064x}" for row in range(len(payments))],
        "timestamp": [1_600_000_000 + 60 * row for row in range(len(payments))],
        "sender": [PAYER] * len(payments),
        "recipient": [address(number) for number, _ in payments],
        "amount": [amount for _, amount in payments],
    }
    return write_csv(path, table)


@pytest.fixture
def read(tmp_path):
    payments = [(0, 1), (1, 10), (0, 2), (0, 4), (2, 7), (0, 8)]
    transfers = write_transfers(tmp_path / "transfers.csv", payments)
    header, *lines = transfers.read_text().splitlines()
    (tmp_path / "again.csv").write_text("\n".join([header, *reversed(lines)]))

    def run(listed, recipe=RECIPE, taken=()):
        files = [tmp_path / "again.csv", transfers], write_csv(tmp_path / "list.csv", listed)
        rows, parts = read_histories(
            HistoryFiles(*files), recipe, totals_schema(recipe), notes := [], taken
        )
        return SimpleNamespace(rows=rows, parts=parts, notes=notes)

    return run


def test_repeated_and_shuffled_transfers_count_once_and_in_order(read):
    rows = read({"Address": [address(0).upper(), address(1)], "Label": [1, 0]}).rows
    assert rows.features.tolist() == [[4, 15, 0], [1, 10, 0]]
    assert rows.labels.tolist() == [True, False]
    assert cut_short(rows, 3).features.tolist() == [[3, 7, 0]]


def test_addresses_that_cannot_be_used_are_left_out_with_a_note(read):
    listed = {"address": map(address, range(4)), "label": [0, 1, 0, 1]}
    found = read(listed | {"part": ["Test", "old", "train", "train"]}, taken=[address(2).upper()])
    assert (list(found.rows.ids), list(found.parts)) == ([address(0)], ["test"])
    assert found.notes[-3:] == [
        'Left out 1 addresses that have the part "old".',
        "Left out 1 addresses that have no transfer in these files.",
        "Left out 1 addresses that are also rows of --data.",
    ]


def test_a_total_row_under_the_list_is_skipped_with_a_note(read):
    found = read({"address": [address(0), "Total"], "label": [1, 1]})
    assert list(found.rows.ids) == [address(0)]
    assert found.notes[0].endswith("list.csv line 3 is a Total row, and was skipped.")


def test_a_bare_list_counts_as_illicit_and_says_so(read):
    found = read({"address": [address(0)]})
    assert found.rows.labels.tolist() == [True]
    assert "count as illicit" in found.notes[0]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"address": [address(0), address(0).upper()], "label": [0, 1]}, "listed twice"),
        ({"address": [address(0)], "fraud": [0]}, 'missing column "label"'),
        ({"address": [address(9)], "label": [0]}, "no address.*have no transfer"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(read, listed, message):
    with pytest.raises(InvalidInputError, match=message):
        read(listed)


def test_a_feature_that_transfers_cannot_give_is_named(read):
    with pytest.raises(InvalidInputError, match='"age" is not among the totals'):
        read({"address": [address(0)]}, DataRecipe(features=["age"]))


def test_training_also_sees_rows_cut_short_and_without_optional_features(read):
    histories = read({"address": [address(0), address(1)], "label": [1, 0]}).rows
    table = replace(histories, features=np.float32([[5, 5, 5], [6, 6, 0]]), beginnings=None)
    rows = gaps.with_gaps(table.followed_by(histories), RECIPE)
    assert rows.features[4:].tolist() == [[3, 7, 0], [5, 5, 0]]
    assert rows.labels[4:].all()


@pytest.mark.parametrize(
    ("addresses", "unsafe", "expected"), [(50, [], 1), (50, [1, 2, 4], 5), (49, [], 6)]
)
def test_the_shortest_history_follows_the_last_length_that_misses_more(addresses, unsafe, expected):
    beginning = np.arange(1, 11, dtype=np.float32)[:, None].repeat(len(NAMES), 1)
    rows = replace(
        generated(addresses),
        schema=totals_schema(RECIPE),
        features=np.full((addresses, 3), 10, np.float32),
        beginnings=np.fromiter([beginning] * addresses, object),
    )

    def measure(view):
        return {
            "missed_errors": 10 + tuning.EXTRA_MISSED_ERRORS + 1
            if view.features[0, 0] in unsafe
            else 10
        }

    assert tuning.shortest_history(rows, measure) == expected


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """Generated: an illicit address's first three payments look licit, and the rest are large."""
    home, random = tmp_path_factory.mktemp("both"), np.random.default_rng(0)
    labels = np.arange(400) % 2
    payments = [
        (number, round(random.uniform(1, 2) * (50 if label and turn >= 3 else 1), 3))
        for turn in range(5)
        for number, label in enumerate(labels)
    ]
    parts = np.repeat(["train", "validation", "test"], [280, 60, 60])
    listed = {"address": map(address, range(400)), "label": labels, "part": parts}
    values = (
        random.integers(1, 9, 400),
        random.uniform(5, 10, 400) * (1 + 20 * labels),
        random.random(400),
    )
    table = {"id": [f"row{n}" for n in range(400)], "label": labels}
    sources = Sources(
        write_csv(home / "table.csv", table | dict(zip(FEATURES, values, strict=True))),
        transfers=[write_transfers(home / "transfers.csv", payments)],
        addresses=write_csv(home / "addresses.csv", listed),
    )
    (home / "recipe.toml").write_text(
        f'{TINY}[data]\nfeatures = {FEATURES}\noptional_features = ["erc20*"]'
    )
    histories = "--transfers", *sources.transfers, "--addresses", sources.addresses
    out = home / "model"
    riskline("train", home / "recipe.toml", "--data", sources.table, *histories, "--out", out)
    return SimpleNamespace(sources=sources, histories=histories, out=out, bundle=folder.load(out))


def test_a_model_learns_from_both_sources_and_knows_how_much_history_it_needs(both):
    manifest, card = both.bundle.manifest, both.bundle.files[folder.CARD].decode()
    assert manifest.training["rows"] == {"train": 560, "validation": 100, "test": 140}
    assert manifest.shortest_history == 4
    assert "| Histories | 60 | 30 | 1.000 | 1.000 | 1.000 |" in card
    assert "fewer than 4 transfers" in card


def test_evaluate_finds_one_sources_test_rows_again(both):
    found = json.loads(riskline("evaluate", both.out, *both.histories, "--json").stdout)
    assert found["data"]["rows"] == 60
    assert not [warning for warning in found["warnings"] if "too good" in warning]
    recall = {view["title"]: view["served"]["recall"]["value"] for view in found["by_source"]}
    assert (recall["After 3 transfers"], recall["After 5 transfers"]) == (0, 1)


def test_retraining_keeps_both_sources_and_withholds_a_validation_address(both):
    live = both.bundle
    base = held_out_rows(live, both.sources, {}, always_split=True)
    subjects = address(999), base.split.validation.ids[-1]
    found = [retraining.Resolved(s + "t", s, dict.fromkeys(FEATURES, 9), True) for s in subjects]
    verdicts = retraining.verdict_rows(found, live.manifest.inputs, [])
    recipe = retraining.inherited_recipe(live, {})
    candidate = retraining.retrain(live, recipe, base, verdicts, [], silent).bundle
    counts = candidate.manifest.training["verdicts"]
    assert (counts["used"], counts["withheld"], candidate.manifest.shortest_history) == (1, 1, 4)
    again = held_out_rows(candidate, both.sources, {})
    assert (again.warnings, (history_lengths(again.test) > 0).sum()) == ([], 60)
    assert missing_sources(candidate, both.sources) == []
    assert missing_sources(candidate, Sources(both.sources.table)) == [
        "--transfers and --addresses"
    ]


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("table", [], "give --data, or --transfers"),
        ("table", ["--transfers", "a"], "go together"),
        ("table", ["--transfers", "a", "--addresses", "b", "--splits", "c"], "a part column"),
        ("graph", ["--transfers", "a", "--addresses", "b"], "nodes come from --data"),
    ],
)
def test_sources_that_do_not_fit_together_are_refused(tmp_path, recipe, options, message):
    with pytest.raises(InvalidInputError, match=message):
        riskline("train", recipe, "--out", tmp_path / "model", *options)
