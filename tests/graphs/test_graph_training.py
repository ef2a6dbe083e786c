import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch

from riskline.bundle import folder
from riskline.domain.decisions import Route
from riskline.domain.errors import InvalidInputError
from riskline.files import elliptic
from riskline.files.graphs import read_graph
from riskline.models.graph_model import GraphModel
from riskline.scoring.local import score_rows
from riskline.studies import elliptic_tables
from riskline.training.graphs import demo
from riskline.training.graphs.fitting import fit_graph
from riskline.training.graphs.generated import NOTICE, generated_graph
from riskline.training.graphs.reading import read_elliptic, read_labelled_graph
from riskline.training.graphs.splits import papers_split, split_graph
from riskline.training.pipeline import repeatable
from riskline.training.progress import silent
from riskline.training.recipe import DataRecipe, load_recipe
from tests.graphs.support import (
    graph_bundle,
    quick_recipe,
    sample_graph,
    score_cones,
    training_graph,
)
from tests.training.support import riskline

FILES = elliptic.FEATURES_FILE, elliptic.EDGES_FILE, elliptic.CLASSES_FILE


@pytest.fixture
def published(tmp_path):
    """Three invented transactions in the publisher's layout."""
    numbers = ",".join(str(column / 4) for column in range(165))
    contents = (
        "".join(f"{node},{node - 10},{numbers}\n" for node in (11, 12, 13)),
        "txId1,txId2\n11,13\n",
        "txId,class\n13,1\n11,unknown\n12,2\n",
    )
    for name, content in zip(FILES, contents, strict=True):
        (tmp_path / name).write_text(content)
    return tmp_path


@pytest.fixture
def own_files(tmp_path):
    files = tmp_path / "nodes.csv", tmp_path / "edges.csv"
    demo.write_graph(training_graph(), *files)
    return files


def fitted(graph, rows):
    with repeatable(0, graph.table(rows)):
        return fit_graph(quick_recipe(), graph, rows)


@pytest.mark.parametrize("layout", ["plain", "each zipped", "one zip", "torch-geometric"])
def test_elliptic_is_read_however_it_was_downloaded(published, layout):
    path = published / "archive.zip" if layout == "one zip" else published
    for file in (published / name for name in FILES):
        if layout == "torch-geometric":
            (published / "raw").mkdir(exist_ok=True)
            shutil.move(file, published / "raw")
        elif layout != "plain":
            with zipfile.ZipFile(path if layout == "one zip" else f"{file}.zip", "a") as archive:
                archive.write(file, f"elliptic_bitcoin_dataset/{file.name}")
            file.unlink()
    graph = read_elliptic(path)
    assert (graph.ids.tolist(), graph.steps.tolist()) == (["11", "12", "13"], [1, 2, 3])
    assert (graph.labelled.tolist(), graph.labels.tolist()) == ([0, 1, 1], [0, 0, 1])
    assert graph.edges.tolist() == [[0, 2]]
    assert graph.features[0].tolist() == [column / 4 for column in range(93)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (FILES[0], "11,1,0.5\n", "167 numbers"),
        (FILES[1], "txId1,txId2\n11,14\n", '"14" is not among the nodes'),
        (FILES[2], "txId,class\n11,1\n", "no class for 2 nodes"),
        (FILES[2], "txId,class\n11,0\n", 'class "0" is not 1, 2 or unknown'),
        (FILES[2], "txId,class\n11,1\n11,2\n", "listed twice"),
    ],
)
def test_a_faulty_elliptic_file_is_refused_with_its_cause(published, name, content, message):
    (published / name).write_text(content)
    with pytest.raises(InvalidInputError, match=message):
        read_elliptic(published)


def test_step_30_has_its_published_counts(step30):
    assert (step30.features.shape, len(step30.edges)) == ((2483, 93), 2561)
    assert (step30.labelled.sum(), step30.labels.sum()) == (524, 83)


def test_a_single_time_step_is_stratified_and_the_card_says_so(step30_bundle):
    assert "so it is stratified at random" in step30_bundle.files[folder.CARD].decode()


def test_a_users_graph_keeps_its_unlabelled_nodes_and_its_time_steps(own_files):
    graph, written = read_labelled_graph(*own_files, DataRecipe(), []), training_graph()
    assert graph.schema.names == written.schema.names
    np.testing.assert_allclose(graph.features, written.features, atol=1e-4)
    for name in ("ids", "edges", "labelled", "steps"):
        assert np.array_equal(getattr(graph, name), getattr(written, name))
    assert np.array_equal(graph.labels, written.labels & written.labelled)


def test_timestamps_are_grouped_into_steps_in_order(own_files):
    demo.write_graph(replace(training_graph(), steps=np.arange(1500) * 7), *own_files)
    steps = read_labelled_graph(*own_files, DataRecipe(), []).steps
    assert steps.tolist() == np.arange(1, 51).repeat(30).tolist()


@pytest.mark.parametrize("steps", [3, 4, 10])
def test_the_split_is_by_whole_time_steps(steps):
    graph = generated_graph(steps, 100, 2, seed=0)
    parts = split_graph(graph, 0, [])[:3]
    train, validation, test = (graph.steps[rows] for rows in parts)
    assert train.max() < validation.min() <= validation.max() < test.min()
    assert np.concatenate(parts).tolist() == np.flatnonzero(graph.labelled).tolist()


def test_elliptics_49_steps_are_split_as_in_the_papers():
    graph = generated_graph(49, 20, 2, seed=0)
    spans = [(graph.steps[r].min(), graph.steps[r].max()) for r in papers_split(graph)[:3]]
    assert spans == [(1, 29), (30, 34), (35, 49)]


def test_fitting_reads_no_other_label_and_nothing_from_the_future():
    graph, rows = generated_graph(2, 200, 4, seed=0), np.arange(0, 200, 2)
    labels, features = ~graph.labels, graph.features.copy()
    labels[rows], features[200:] = graph.labels[rows], 99
    other = replace(graph, labels=labels, features=features)
    assert np.array_equal(fitted(graph, rows).margins(graph), fitted(other, rows).margins(graph))


def test_dropout_can_be_turned_on_for_sampling():
    graph = sample_graph()
    network = fitted(graph, np.arange(100))
    plain = network.margins(graph)
    np.testing.assert_allclose(network.swept_margins(graph, np.zeros(1))[:, 0], plain, atol=1e-4)
    with torch.random.fork_rng():
        assert np.mean(network.train().margins(graph) != plain) > 0.5


def test_each_modes_thresholds_spend_the_review_budget_on_validation_nodes():
    graph, model = training_graph(), GraphModel(graph_bundle())
    steps = graph.steps[split_graph(graph, 0, []).validation]
    graph = graph.keep(np.isin(graph.steps, steps))
    cones = graph.cones(np.arange(len(graph)), model.hops, len(graph))
    assert model.thresholds != model.online_thresholds
    for scores in (score_rows(model, graph.features, graph.edges), score_cones(model, cones)):
        assert np.mean([s.route is Route.REVIEW for s in scores]) == pytest.approx(0.1, abs=0.005)
        percentiles = [score.mutual_information_percentile for score in scores]
        assert np.median(percentiles) == pytest.approx(50, abs=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph": {"layers": ["tag", "lstm"]}}, "only the first"),
        ({"network": {"hidden": [50, 20]}}, "one width"),
        ({"routing": {"max_error_rate": 0.01}}, "not independent"),
    ],
)
def test_a_setting_that_graphs_cannot_honour_is_refused(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        load_recipe("graph", changes)


def test_edges_go_with_graph_recipes_only(own_files, tmp_path):
    common = "--data", own_files[0], "--out", tmp_path / "model"
    with pytest.raises(InvalidInputError, match="takes no --edges"):
        riskline("train", "table", *common, "--edges", own_files[1])
    with pytest.raises(InvalidInputError, match="give its edges with --edges"):
        riskline("train", "graph", *common)


def test_the_demo_writes_a_model_and_a_graph_that_reaches_every_route(tmp_path):
    assert NOTICE in riskline("demo-graph", "--out", tmp_path).stdout
    model = GraphModel(folder.load(tmp_path / demo.MODEL))
    assert NOTICE in model.bundle.files[folder.CARD].decode()
    _, features, edges = read_graph(tmp_path / demo.NODES, tmp_path / demo.EDGES, model.schema)
    assert {score.route for score in score_rows(model, features, edges)} == set(Route)
    with pytest.raises(InvalidInputError, match="not an empty folder"):
        riskline("demo-graph", "--out", tmp_path)


def test_the_study_scores_each_classifier_on_the_papers_test_steps():
    graph = generated_graph(49, 30, 165, seed=0)
    graph.features[graph.labels, :40] += 2
    quick = {"graph": {"min_steps": 0}, "fit": {"epochs": 4, "learning_rate": 0.01}}
    networks = {
        "graph": load_recipe("elliptic-temporal-gcn", quick),
        "mlp": load_recipe("elliptic-mlp"),
    }
    found = dict(
        elliptic_tables.classify(graph, networks, elliptic_tables.study_split(graph, 0), 0, silent)
    )
    assert list(found) == ["graph", "mlp", elliptic_tables.FOREST, elliptic_tables.FOREST_ALL]
    for predictions in found.values():
        assert set(predictions.steps) == set(range(35, 50))
        assert predictions.f1() > 0.9


def test_f1_is_counted_for_each_time_step():
    labels, predicted = np.array([[1, 1, 0, 1, 0], [1, 0, 0, 0, 0]], bool)
    predictions = elliptic_tables.Predictions(labels, predicted, np.array([1, 1, 1, 2, 3]))
    assert [predictions.f1(step) for step in (None, 1, 2, 3)] == [0.5, 2 / 3, 0, None]
