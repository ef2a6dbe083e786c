from dataclasses import replace

import pytest

from riskline.bundle import folder
from riskline.engines.base import Device
from riskline.models.graph_model import GraphModel
from riskline.training.graphs.reading import read_elliptic
from tests.graphs.support import graph_bundle, sample_graph
from tests.support.server import Server
from tests.training.support import riskline


@pytest.fixture(scope="session")
def step30_folder(real_data):
    return real_data / "elliptic" / "step30"


@pytest.fixture(scope="session")
def step30(step30_folder):
    return read_elliptic(step30_folder)


@pytest.fixture(scope="session")
def step30_bundle(step30_folder, tmp_path_factory):
    """The paper's network, trained in fewer and larger steps."""
    work = tmp_path_factory.mktemp("step30")
    recipe = work / "quick.toml"
    recipe.write_text(
        'extends = "elliptic-temporal-gcn"\ngraph.min_steps = 150\nfit.learning_rate = 0.01\n'
    )
    riskline("train", recipe, "--data", step30_folder, "--out", work / "model")
    return folder.load(work / "model")


@pytest.fixture(scope="session")
def graph_folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "model"
    folder.save(graph_bundle(), path)
    return path


@pytest.fixture(scope="session")
def local():
    return GraphModel(graph_bundle(), device=Device.CPU, threads=1)


@pytest.fixture(scope="module")
def server(graph_folder, tmp_path_factory):
    """Shared by a file's tests, which keep apart through the ids of `graph`."""
    database = f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db"
    with Server(database, "--model", graph_folder) as running:
        yield running


@pytest.fixture
def graph(request):
    sample = sample_graph()
    return replace(sample, ids=f"{request.node.name}/" + sample.ids)
