import csv

import numpy as np
import pytest

from riskline.bundle import shipped
from riskline.client import (
    GraphMode,
    InvalidInputError,
    RequestReusedError,
    Route,
    Transaction,
)
from riskline.domain import limits
from riskline.files.graphs import read_graph
from riskline.scoring.local import score_rows
from riskline.training.graphs.demo import write_graph
from tests.graphs.served import assert_same, whole
from tests.support.server import Server, refusal, riskline


@pytest.fixture
def files(graph, tmp_path):
    paths = tmp_path / "nodes.csv", tmp_path / "edges.csv"
    write_graph(graph, *paths)
    return paths


def test_a_whole_graph_is_scored_as_locally_stored_queued_and_replayed(
    database_url, graph_folder, graph, local
):
    with Server(database_url, "--model", graph_folder) as server:
        decisions = server.client.score_graph(*whole(graph), request_id="graph")
        assert server.client.score_graph(*whole(graph), request_id="graph") == decisions
        assert [decision.transaction_id for decision in decisions] == graph.ids.tolist()
        assert_same(decisions, score_rows(local, graph.features, graph.edges))
        assert {d.lineage.mode for d in decisions} == {GraphMode.GRAPH_MODE_WHOLE}
        threshold = decisions[0].thresholds.review_mutual_information
        assert threshold == local.thresholds.review_mutual_information

        reviewed = [d for d in decisions if d.route == Route.ROUTE_REVIEW]
        assert reviewed
        assert all(decision.reasons for decision in reviewed)
        assert {case.id for case in server.client.list_cases()} == {d.case_id for d in reviewed}
        for decision in (*reviewed[:3], *decisions[::50]):
            replay = server.client.replay_decision(decision.id)
            assert replay.matches
            assert replay.stored == replay.replayed == decision


def test_a_repeated_request_returns_its_decisions_unless_an_edge_differs(server, graph):
    nodes, edges = whole(graph)
    first = server.client.score_graph(nodes, edges, request_id="graph")
    assert server.client.score_graph(nodes, edges, request_id="graph") == first
    with pytest.raises(RequestReusedError):
        server.client.score_graph(nodes, edges[1:], request_id="graph")


@pytest.mark.parametrize(
    ("count", "sent", "meant"),
    [
        (1, [], []),
        (4, [], []),
        (3, [(0, 1), (1, 2), (1, 2), (0, 1)], [(0, 1), (1, 2)]),
        (3, [(0, 0), (0, 1), (1, 1), (1, 2)], [(0, 1), (1, 2)]),
        (3, [(0, 1), (1, 2), (2, 0)], [(0, 1), (1, 2), (2, 0)]),
    ],
    ids=["one node", "no edges", "repeated edges", "self-loops", "a cycle"],
)
def test_an_unusual_graph_has_a_defined_result_and_replays(
    server, graph, local, count, sent, meant
):
    nodes = whole(graph)[0][:count]
    decisions = server.client.score_graph(nodes, [graph.ids[[*edge]] for edge in sent])
    assert_same(decisions, score_rows(local, graph.features[:count], np.array(meant, int)))
    assert server.client.replay_decision(decisions[-1].id).replayed == decisions[-1]


@pytest.mark.parametrize(
    ("more_nodes", "more_edges", "message"),
    [
        (lambda _: [], [("a", "x")], r'edges\[1\].*target_id "x" is not among the nodes'),
        (lambda _: [], [("", "a")], r'edges\[1\].*source_id "" is not among the nodes'),
        (lambda a: [a], [], r'nodes\[2\] \(id "a"\): nodes\[0\] has this id too'),
        (lambda _: [Transaction(id="c")], [], r'nodes\[2\] \(id "c"\): feature "feature_1"'),
        (
            lambda a: [Transaction(id="c", features=a.features, parent_ids=["a"])],
            [],
            "links go in edges",
        ),
        (lambda _: [Transaction()] * (limits.GRAPH_NODES - 1), [], "limit of 100,000 nodes"),
        (lambda _: [], [("a", "b")] * limits.GRAPH_EDGES, "limit of 1,000,000 edges"),
    ],
)
def test_a_faulty_graph_is_refused_with_its_cause_and_nothing_is_stored(
    server, graph, more_nodes, more_edges, message
):
    features = whole(graph)[0][0].features
    a, b = (Transaction(id=name, features=features) for name in "ab")
    with pytest.raises(InvalidInputError, match=message):
        server.client.score_graph([a, b, *more_nodes(a)], [("a", "b"), *more_edges])
    assert not list(server.client.list_decisions(transaction_id="a"))


def test_a_graph_without_nodes_is_refused(server):
    with pytest.raises(InvalidInputError, match="no nodes"):
        server.client.score_graph([], [])


def test_a_table_model_beside_a_graph_model_takes_no_links(sqlite_url, graph_folder, graph, files):
    with Server(sqlite_url, "--model", graph_folder, "--model", shipped.BUNDLE) as server:
        client = server.client
        features = {item.name: 0 for item in client.get_model("ethereum").features}
        with pytest.raises(InvalidInputError, match="scores tables and takes no graph"):
            client.score_graph([Transaction(id="a", features=features)], [], model="ethereum")
        with pytest.raises(InvalidInputError, match="has parent_ids, but this model scores tables"):
            client.score(
                [Transaction(id="a", features=features, parent_ids=["b"])], model="ethereum"
            )
        command = "score", files[0], "--edges", files[1], "--server", server.address
        assert "takes no --edges" in refusal(riskline(*command, "--model-name", "ethereum"))

        client.score([Transaction(id="account", features=features)], model="ethereum")
        child = whole(graph)[0][0]
        child.parent_ids.append("account")
        [decision] = client.score([child], model="generated-graph")
        assert decision.lineage.unknown_parent_ids == ["account"]


@pytest.mark.parametrize("where", ["--model", "--server"])
def test_the_score_command_agrees_with_the_model(server, graph_folder, local, files, where):
    target = graph_folder if where == "--model" else server.address
    result = riskline("score", files[0], "--edges", files[1], where, target)
    assert result.returncode == 0, result.stderr
    header, *rows = csv.reader(result.stdout.splitlines())
    assert header[:4] == ["id", "illicit_probability", "mutual_information", "route"]

    ids, features, edges = read_graph(*files, local.schema)
    scores = score_rows(local, features, edges)
    assert [(row[0], row[3]) for row in rows] == [
        (name, score.route) for name, score in zip(ids, scores, strict=True)
    ]
    expected = [(score.illicit_probability, score.mutual_information) for score in scores]
    np.testing.assert_allclose(np.array([row[1:3] for row in rows], float), expected, atol=1e-5)
    stored = [decision.id for decision in server.client.list_decisions(transaction_id=ids[0])]
    assert stored == ([rows[0][header.index("decision_id")]] if where == "--server" else [])


def test_the_score_command_names_what_a_graph_lacks(graph_folder, files):
    command = "score", files[0], "--model", graph_folder
    assert "give the links between the rows with --edges" in refusal(riskline(*command))
    files[1].write_text("paying,spending\nx,y\n")
    message = refusal(riskline(*command, "--edges", files[1]))
    assert 'line 2: paying "x" is not among the nodes' in message
