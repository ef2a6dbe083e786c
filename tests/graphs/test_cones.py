from hypothesis import given
from hypothesis import strategies as st

from riskline.graphs.cones import walk


def ancestry(parents, target, hops=6, max_nodes=100):
    return walk([target], lambda keys: parents, hops, max_nodes)[0]


def test_the_rim_keeps_its_true_in_degree():
    found = ancestry({"c": ["b"], "b": ["a"], "a": ["x", "y", "z"]}, "c", hops=2)
    assert found.nodes == ["c", "b", "a"]
    assert found.edges.tolist() == [[1, 0], [2, 1]]
    assert found.in_degree.tolist() == [1, 1, 3]
    assert not found.capped


def test_a_cap_keeps_the_nearest_ancestors_and_says_so():
    parents = {"t": ["p", "q"], "p": ["far", "q"], "q": ["further"]}
    found = ancestry(parents, "t", max_nodes=3)
    assert (found.nodes, found.capped) == (["t", "p", "q"], True)
    assert found.edges.tolist() == [[1, 0], [2, 0], [2, 1]]
    assert found.in_degree.tolist() == [2, 2, 1]
    assert not ancestry(parents, "t", max_nodes=5).capped


def test_a_repeated_parent_counts_once_and_a_self_parent_not_at_all():
    found = ancestry({"t": ["p", "t", "p"]}, "t")
    assert (found.edges.tolist(), found.in_degree.tolist()) == ([[1, 0]], [1, 0])


def test_a_transaction_without_parents_is_its_own_cone():
    found = ancestry({}, ("any", "key"))
    assert (found.nodes, found.edges.shape) == ([("any", "key")], (0, 2))


@given(st.dictionaries(st.integers(0, 15), st.lists(st.integers(0, 15), max_size=4)))
def test_targets_share_one_query_a_level_and_get_the_cones_they_would_get_alone(parents):
    calls = []

    def parents_of(keys):
        calls.append(keys)
        return {key: parents[key] for key in keys if key in parents}

    together = walk([0, 1, 2, 1], parents_of, 3, 6)
    asked = [key for call in calls for key in call]
    assert len(calls) <= 4
    assert len(asked) == len(set(asked))
    for target, found in zip([0, 1, 2, 1], together, strict=True):
        alone = ancestry(parents, target, 3, 6)
        assert (found.nodes, found.edges.tolist()) == (alone.nodes, alone.edges.tolist())
