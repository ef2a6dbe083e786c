import base64
import csv
import io
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from riskline.bundle import folder, shipped
from riskline.domain.errors import InvalidInputError
from riskline.evaluation import intervals
from riskline.evaluation.bundle_run import BundleRun
from riskline.training.gaps import breakdown
from riskline.training.measures import BY_SOURCE, FIGURES, METHODS, figures, written
from riskline.training.progress import silent
from riskline.training.sources import Sources, held_out_rows, train_from_files
from riskline.training.splits import SplitChoice
from tests.support.accounts import BUNDLE
from tests.training.support import columns, riskline, tiny_recipe, write_csv, write_graph


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def evaluate(bundle, data, *options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(intervals, "RESAMPLES", 100)
        return riskline("evaluate", bundle, "--data", data, *options)


def document(*arguments):
    return json.loads(evaluate(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def full(trained, tmp_path_factory):
    """Every option at once, on a copy of the training file with markup in its name."""
    home = tmp_path_factory.mktemp("evaluated")
    data = write_csv(home / "<script>&amp;$x^$.csv", trained.table)
    found = document(trained.out, data, "--compare", "--report", home / "report.html")
    return found, Page(home / "report.html")


def assert_matches_card(found, bundle):
    card = (bundle / "model-card.md").read_text()
    for name, figure in found["methods"]["served"]["figures"].items():
        row = next(line for line in card.splitlines() if line.startswith(f"| {FIGURES[name][0]} |"))
        assert row.split("|")[3].strip() == written(name, figure["value"])


def test_the_training_files_test_rows_are_found_again(full, trained):
    found, _ = full
    assert (found["data"]["rows"], found["warnings"]) == (400, [])
    assert_matches_card(found, trained.out)


def test_a_graph_model_is_measured_on_its_test_nodes_or_on_all_of_another_graph(tmp_path):
    recipe, nodes, edges = write_graph(tmp_path, time_step=[row // 40 for row in range(400)])
    out = tmp_path / "bundle"
    riskline("train", recipe, "--data", nodes, "--edges", edges, "--out", out)
    found = document(out, nodes, "--edges", edges)
    assert_matches_card(found, out)
    assert [(step["first"], step["rows"]) for step in found["time_steps"]] == [
        ("9", 40),
        ("10", 40),
    ]

    write_graph(tmp_path, seed=1)
    other = document(out, nodes, "--edges", edges)
    assert other["data"]["rows"] == 400
    assert "trained on another graph" in other["warnings"][0]
    with pytest.raises(InvalidInputError, match="give its edges with --edges"):
        evaluate(out, nodes)


def test_every_method_reviews_the_same_share_and_has_paired_intervals(full):
    methods = full[0]["methods"]
    assert list(methods) == list(METHODS)
    assert len({method["figures"]["review_share"]["value"] for method in methods.values()}) == 1
    f1, trees = methods["served"]["figures"]["f1"], methods["lightgbm"]
    assert f1["low"] < f1["value"] < f1["high"]
    gap = trees["figures"]["f1"]["value"] - f1["value"]
    assert trees["minus_served"]["f1"]["value"] == pytest.approx(gap)
    assert set(methods["served_confidence"]["minus_served"]["f1"].values()) == {0}


def test_budgets_are_filled_and_agree_with_the_risk_curve(full):
    served = full[0]["methods"]["served"]
    risks = dict(zip(*served["risk_coverage"].values(), strict=True))
    for point in served["budgets"]:
        assert point["review_share"] == point["budget"]
        coverage = min(risks, key=lambda share: abs(share + point["budget"] - 1))
        assert point["missed_errors"]["value"] == pytest.approx(1000 * risks[coverage] * coverage)
        assert point["missed_illicit"]["value"] <= point["missed_errors"]["value"]
    first, *_, last = (point["missed_errors"]["value"] for point in served["budgets"])
    assert last < first / 2


def test_each_time_step_has_its_own_figures(full):
    found, _ = full
    steps = found["time_steps"]
    assert [(s["first"], s["rows"]) for s in steps] == [
        (f"2024-03-{d}", 100) for d in range(17, 21)
    ]
    missed = [step["figures"]["missed_errors"]["value"] for step in steps]
    overall = found["methods"]["served"]["figures"]["missed_errors"]["value"]
    assert sum(missed) / 4 == pytest.approx(overall)


def test_the_report_is_one_file_that_shows_the_figures(full):
    found, page = full
    assert len(page.addresses) == 7
    assert page.text.index("At 20,000 deposits a day") < page.text.index("Summary")
    for address in page.addresses:
        drawing = base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(drawing).tag.endswith("svg")
    for method in found["methods"].values():
        assert method["title"] in page.text
        assert written("error_auroc", method["figures"]["error_auroc"]["value"]) in page.text


def test_users_text_stays_text_in_the_report(full):
    _, page = full
    assert "<script>&amp;$x^$.csv" in page.text
    assert "script" not in page.tags


def fresh(path, rows=300, **changes):
    table = columns(rows, seed=9, **changes)
    return write_csv(path, table | {"label": ["fraud" if x else "ok" for x in table["label"]]})


def test_another_file_is_taken_whole_and_routed_as_score_routes_it(trained, tmp_path):
    data = fresh(tmp_path / "new.csv")
    found = document(trained.out, data)
    assert (found["data"]["rows"], found["time_steps"]) == (300, [])
    assert "not the file that the model was trained on" in found["warnings"][0]
    scored = csv.DictReader(io.StringIO(riskline("score", data, "--model", trained.out).stdout))
    routes = [row["route"] for row in scored]
    assert {r: sum(n.values()) for r, n in found["routes"].items()} == {
        route: routes.count(route) for route in ("CLEAR", "FLAG", "REVIEW")
    }


def test_many_distinct_times_become_twelve_periods(trained, tmp_path):
    steps = document(trained.out, fresh(tmp_path / "new.csv", day=range(300)))["time_steps"]
    assert (len(steps), steps[0]["first"], steps[-1]["last"]) == (12, "0", "299")
    assert sum(step["rows"] for step in steps) == 300


def test_a_single_row_gives_tables_a_report_and_cautions(trained, tmp_path):
    data = fresh(tmp_path / "one.csv", 1, amount=[-2], age=[2], label=[0], day=[5])
    result = evaluate(trained.out, data, "--report", tmp_path / "report.html")
    assert "1 rows, 0 illicit" in result.stdout
    assert "n/a" in result.stdout
    for text in (result.stderr, Page(tmp_path / "report.html").text):
        assert "one class only" in text
        assert "too few to judge" in text


def test_another_split_of_the_training_file_is_warned_of(trained, tmp_path):
    table = {"id": trained.table["id"], "mine": ["test", "train", "train", "validation"] * 500}
    choice = SplitChoice(write_csv(tmp_path / "splits.csv", table), "mine")
    (warning,) = held_out_rows(trained.bundle, Sources(trained.data, choice), {}).warnings
    assert "figures are too good" in warning


def test_a_filtered_model_finds_its_rows_and_needs_only_its_features(tmp_path):
    table = columns(500, coarse=[0, 5] * 250)
    rule = {"max_correlation": 0.9, "min_distinct": 10}
    recipe = tiny_recipe(filter=rule, data={"drop_repeats": True})
    data = write_csv(tmp_path / "data.csv", table)
    bundle = train_from_files(recipe, Sources(data), 4, print, silent).bundle
    same = held_out_rows(bundle, Sources(data), {})
    assert (len(same.test), same.warnings) == (bundle.manifest.training["rows"]["test"], [])
    other = write_csv(tmp_path / "new.csv", columns(50, seed=1))
    assert held_out_rows(bundle, Sources(other), {}).test.features.shape == (50, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--edges", "edges.csv"], "takes no --edges"),
        (["--compare"], "needs training rows"),
        (["--time-column", "when"], 'missing column "when"'),
        (["--label-column", "outcome"], 'no column "outcome"'),
        (["--report", "new.csv"], "ends in .html"),
        (["--report", "absent/report.html"], "folder does not exist"),
        (["--splits", "splits.csv", "--split", "mine"], "test part .* has no rows"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(trained, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "splits.csv", {"id": ["t0001"], "mine": ["train"]})
    with pytest.raises(InvalidInputError, match=message):
        evaluate(trained.out, fresh(tmp_path / "new.csv"), *options)


@pytest.fixture(scope="module")
def shipped_test_rows(real_data):
    table, histories = real_data / "ethereum", real_data / "transfers"
    sources = Sources(
        table / "accounts.csv",
        SplitChoice(table / "splits.csv", "split0"),
        transfers=[histories / "transfers.parquet"],
        addresses=histories / "addresses.csv",
    )
    held_out = held_out_rows(BUNDLE, sources, {})
    assert held_out.warnings == ['Left out 950 addresses that have the part "table".']
    return held_out.test


@pytest.fixture(scope="module")
def shipped_views(shipped_test_rows):
    """The rows and figures of each real source, by title."""
    recipe = BundleRun(BUNDLE, shipped_test_rows).recipe
    views = breakdown(shipped_test_rows, recipe.data, BUNDLE.manifest.shortest_history)
    return {
        title: (rows, figures(BundleRun(BUNDLE, rows).judged, 0)) for title, rows in views.items()
    }


def test_the_shipped_model_has_the_figures_on_its_card_for_each_real_source(shipped_views):
    card = (shipped.BUNDLE / folder.CARD).read_text(encoding="utf-8").replace("\\", "")
    for title, (rows, found) in shipped_views.items():
        cells = [written(name, found[name]) for name in BY_SOURCE]
        assert " | ".join([title, f"{len(rows):,}", str(rows.labels.sum()), *cells]) in card


@pytest.mark.parametrize(
    ("source", "figure", "least", "most"),
    [
        ("Table", "error_auroc", 0.88, 1),
        ("Table", "review_share", 0.07, 0.13),
        ("Table", "missed_errors", 0, 9),
        ("Table, with *erc20* at 0", "f1", 0.87, 1),
        ("Histories", "f1", 0.83, 1),
    ],
)
def test_the_shipped_model_meets_these_targets(shipped_views, source, figure, least, most):
    _, found = shipped_views[source]
    assert least <= found[figure] <= most


def test_the_shipped_model_keeps_its_f1_and_calibration_on_the_table(shipped_views):
    _, found = shipped_views["Table"]
    assert found["f1"] >= 0.895
    assert found["calibration_error"] <= 0.027


def test_the_shipped_model_is_calibrated_on_its_sources_together(shipped_test_rows):
    judged = BundleRun(BUNDLE, shipped_test_rows).judged
    assert figures(judged, 0)["calibration_error"] <= 0.02
