from tests.support.server import Server, riskline


def test_the_demo_holds_a_believable_share_and_follows_a_theft_through_a_swap(sqlite_url):
    with Server(sqlite_url) as server:
        assert "400 invented" in riskline("demo", "--count", 400, "--server", server.address).stdout
        cases = list(server.client.list_cases())
    assert 4 <= len(cases) <= 32
    paths = [case.decision.screening.exposure.path for case in cases]
    assert any(len({hop.asset for hop in path}) > 1 for path in paths)
