from dataclasses import replace

import numpy as np
import pytest

from riskline.bundle import folder
from riskline.client import GraphMode, InvalidInputError, NotFoundError, Route
from riskline.domain import ids, limits
from riskline.domain.cases import DAY
from riskline.v1.scoring_pb2 import ScoreStreamRequest
from tests.graphs.reference import Reference
from tests.graphs.served import (
    assert_same,
    node,
    numbers,
    parents_first,
    stream,
    whole,
    with_parents,
)
from tests.graphs.support import graph_bundle, score_cones
from tests.support.server import Server
from tests.support.stored import drop_guards
from tests.training.support import riskline


def expected(model, graph):
    return score_cones(model, graph.cones(np.arange(len(graph)), model.hops, limits.CONE_NODES))


def linked(graph, count, edges):
    return replace(graph.keep(np.arange(len(graph)) < count), edges=np.array(edges).reshape(-1, 2))


def chain(graph, count):
    return linked(graph, count, [(row, row + 1) for row in range(count - 1)])


def cited(decision):
    return list(decision.lineage.cited_decision_ids)


def test_step_30_streamed_parents_first_gives_the_whole_graphs_forward_pass(
    database_url, step30_bundle, step30, tmp_path
):
    folder.save(step30_bundle, tmp_path / "model")
    with Server(database_url, "--model", tmp_path / "model") as server:
        decisions = stream(server.client, parents_first(with_parents(step30)))
    assert not any(d.lineage.unknown_parent_ids or d.lineage.cone_capped for d in decisions)
    streamed = {d.transaction_id: d.unperturbed_probability for d in decisions}
    reference = Reference(step30_bundle)
    forward = reference.margins(reference.inputs(step30.features), step30.edges).sigmoid().detach()
    np.testing.assert_allclose([streamed[name] for name in step30.ids], forward, atol=1e-4, rtol=0)


def test_cones_reach_across_replicas_and_a_kill(database_url, graph_folder, graph, local):
    transactions, model = with_parents(graph), ("--model", graph_folder)
    with Server(database_url, *model) as one, Server(database_url, *model) as other:
        decisions = [
            (one, other)[row % 2].client.score([item])[0]
            for row, item in enumerate(transactions[:100])
        ]
    with Server(database_url, *model) as restarted:
        decisions += stream(restarted.client, transactions[100:])
        assert_same(decisions, expected(local, graph))
        assert all(restarted.client.replay_decision(d.id).matches for d in decisions[::10])


def test_parents_and_children_share_a_call_in_any_order(server, graph, local):
    decisions = server.client.score(with_parents(graph)[::-1])[::-1]
    assert_same(decisions, expected(local, graph))
    assert {d.lineage.mode for d in decisions} == {GraphMode.GRAPH_MODE_ONLINE}
    threshold = decisions[0].thresholds.review_mutual_information
    assert threshold == local.online_thresholds.review_mutual_information
    for paying, spending in graph.edges:
        assert decisions[paying].id in cited(decisions[spending])


def test_a_whole_graphs_nodes_are_ancestors_of_later_transactions(server, graph, local):
    server.client.score_graph(*whole(graph.keep(np.arange(len(graph)) < 150)))
    assert_same(server.client.score(with_parents(graph)[150:]), expected(local, graph)[150:])


def test_a_decision_cites_its_ancestors_within_six_hops_nearest_first(server, graph):
    *ancestors, last = stream(server.client, with_parents(chain(graph, 9)))
    assert cited(last) == [decision.id for decision in ancestors[:-7:-1]]
    assert server.client.get_decision(last.id).decision == last


def test_an_unknown_parent_is_reported_and_does_not_count_toward_in_degree(server, graph, local):
    graph = chain(graph, 4)
    transactions = with_parents(graph)
    for item in transactions:
        item.parent_ids.extend(["never scored", "never scored"])
    decisions = stream(server.client, transactions)
    assert_same(decisions, expected(local, graph))
    assert [d.lineage.unknown_parent_ids for d in decisions] == [["never scored"]] * 4


def test_repeated_parents_and_self_parents_change_nothing_and_cycles_end(server, graph, local):
    graph = linked(graph, 3, [(0, 1), (1, 2), (2, 0)])
    transactions = with_parents(graph)
    transactions[1].parent_ids.extend(graph.ids[:2])
    decisions = server.client.score(transactions)
    assert_same(decisions, expected(local, graph))
    assert not decisions[1].lineage.unknown_parent_ids
    assert server.client.replay_decision(decisions[1].id).matches


def test_a_late_ancestor_counts_for_what_follows_it_on_a_stream(server, graph, local):
    """The grandchildren name only stored parents, and share batches with the late ancestors."""
    graph = linked(graph, 200, [(row, row + 1) for row in range(200) if row % 4 < 3])
    transactions = with_parents(graph)
    early = server.client.score(
        [item for row, item in enumerate(transactions) if row % 4 in (0, 2)]
    )
    assert early[1].lineage.unknown_parent_ids == [graph.ids[1]]
    decisions = stream(server.client, transactions[1::2])
    assert_same(decisions, expected(local, graph)[1::2])


def test_a_replay_uses_the_cited_decisions_after_an_ancestor_is_scored_again(server, graph):
    transactions = with_parents(chain(graph, 3))
    before = server.client.score(transactions)[-1]
    transactions[1].features.update(dict.fromkeys(graph.schema.names, 3))
    parent, after = stream(server.client, transactions[1:])
    assert cited(after)[0] == parent.id != cited(before)[0]
    assert after.illicit_probability != pytest.approx(before.illicit_probability, rel=0.1)
    for decision in (before, after):
        replay = server.client.replay_decision(decision.id)
        assert replay.matches
        np.testing.assert_allclose(numbers([replay.replayed]), numbers([decision]), atol=1e-6)


def test_a_repeated_request_keeps_its_cone_after_the_parent_arrives(server, graph):
    parent, child = with_parents(chain(graph, 2))
    first = server.client.score([child], request_id="child")
    server.client.score([parent])
    assert server.client.score([child], request_id="child") == first


def test_a_capped_cone_is_reported_and_replayed_and_a_call_of_many_is_refused_alone(server, graph):
    def transaction(name, parents=()):
        return node(graph.schema, name, graph.features[0], parents)

    payers = [f"payer {number}" for number in range(limits.CONE_NODES)]
    stored = server.client.score([transaction(name, payers[:1]) for name in payers])
    fits, capped = server.client.score(
        [transaction("fits", payers[:-1]), transaction("hub", payers)]
    )
    assert (fits.lineage.cone_capped, capped.lineage.cone_capped) == (False, True)
    assert cited(capped) == [decision.id for decision in stored[:-1]]
    assert server.client.replay_decision(capped.id).matches

    too_many = [transaction(f"child {number}", ["hub"]) for number in range(100)]
    calls = [transaction("first", ["hub"])], [transaction("second")], too_many
    requests = [ScoreStreamRequest(transactions=call) for call in calls]
    requests.append(ScoreStreamRequest(transactions=[transaction("last", ["second", "child 0"])]))
    *before, refused, last = server.client.score_stream(requests)
    assert "limit of 500,000 nodes and edges" in refused.status.message
    assert cited(last.decisions[0]) == [before[1].decisions[0].id]
    assert not list(server.client.list_decisions(transaction_id="child 0"))


@pytest.mark.parametrize(
    ("name", "parents", "message"),
    [
        ("a", [], r'transactions\[1\] \(id "a"\): transactions\[0\] has this id too'),
        ("b", [""], "a parent's id is empty"),
        ("b", ["x" * 257], "a parent's id has 257 bytes"),
        ("b", ["a\0"], "NUL"),
        ("b", ["a"] * 10_001, "10,001 parents; the limit is 10,000"),
    ],
)
def test_a_faulty_transaction_is_refused_with_its_cause(server, graph, name, parents, message):
    first = node(graph.schema, "a", graph.features[0])
    with pytest.raises(InvalidInputError, match=message):
        server.client.score([first, node(graph.schema, name, graph.features[1], parents)])
    assert not list(server.client.list_decisions(transaction_id="a"))


def test_a_call_that_names_too_many_parents_in_all_is_refused(server, graph):
    transactions = with_parents(graph)[:50]
    for row, item in enumerate(transactions):
        item.parent_ids[:] = map(str, range(row * 10_000, (row + 1) * 10_000))
    with pytest.raises(InvalidInputError, match="limit of 500,000"):
        server.client.score(transactions)


def test_a_promoted_version_builds_on_the_decisions_of_the_last(
    sqlite_url, graph_folder, graph, local, tmp_path
):
    bundle, transactions = graph_bundle(), with_parents(graph)
    parts = {name: content for name, content in bundle.files.items() if name != folder.MANIFEST}
    folder.save(folder.seal(bundle.manifest, parts | {folder.CARD: b"Next"}), tmp_path / "next")
    with Server(sqlite_url, "--model", graph_folder) as server:
        decisions = server.client.score(transactions[:100])
        server.client.promote_model(server.client.register_model(tmp_path / "next"))
        decisions += server.client.score(transactions[100:])
    assert decisions[0].model_version != decisions[-1].model_version
    assert_same(decisions, expected(local, graph))


def test_pruning_keeps_what_a_kept_decision_needs_for_its_replay(
    database_url, graph_folder, graph, monkeypatch
):
    def plain(name, *parents):
        return node(graph.schema, name, np.full(len(graph.schema.names), -1.0), parents)

    with Server(database_url, "--model", graph_folder) as server:
        client = server.client
        needed = client.score_graph([plain("a"), plain("b"), plain("beside")], [("a", "b")])
        needed += client.score([plain("c", "b")])
        spare = client.score_graph([plain("x"), plain("y")], [("x", "y")])
        spare += stream(client, [plain("z", "y"), plain("other child", "c")])
        assert {decision.route for decision in needed + spare} == {Route.ROUTE_CLEAR}
        [reviewed] = client.score([node(graph.schema, "far", graph.features[0] * 1e6, ["c"])])

        # The triggers go by the real clock.
        drop_guards(database_url)
        later = ids.now() + 8 * DAY
        monkeypatch.setattr(ids, "now", lambda: later)
        riskline("store", "prune", "--older-than-days", 7, "--database", database_url)
        assert all(client.replay_decision(d.id).matches for d in (*needed, reviewed))
        for decision in spare:
            with pytest.raises(NotFoundError):
                client.get_decision(decision.id)
        assert client.score([plain("new", "c", "z")])[0].lineage.unknown_parent_ids == ["z"]
