import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskline.bundle import folder
from riskline.client import ConflictError, InvalidInputError, Route
from riskline.domain.decisions import Thresholds
from riskline.engines.uncertainty import summarise
from riskline.models import hold_share
from riskline.routing import model_rules
from riskline.telemetry.metrics import Metrics
from tests.support.accounts import BUNDLE
from tests.support.server import Server, riskline
from tests.support.transfers import fresh_address, message
from tests.support.variants import variant

MODEL = "ethereum"
WHOLE, THIN, ELSEWHERE = 180, 20, 100


def deposits(client, count, receipts, **fields):
    """Each from a sender of its own, whose receipts are recorded first."""
    random, history, sent = np.random.default_rng(count), [], []
    for sender in (fresh_address() for _ in range(count)):
        amounts, days = random.lognormal(0, 1, receipts), random.uniform(1, 400, receipts)
        history += [
            message(fresh_address(), sender, ether, -day, **fields)
            for ether, day in zip(amounts, days, strict=True)
        ]
        sent.append(message(sender, fresh_address(), amounts.sum() / 2 or 1, **fields))
    if history:
        client.record_transfers(history)
    client.score_transfers(sent, model=MODEL)
    return sent


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("calibration")
    live = variant(home / "live", chains=("ethereum",))
    with Server(f"sqlite:///{home}/riskline.db", "--model", home / "live") as server:
        client = server.client
        sent = deposits(client, WHOLE, 5) + deposits(client, THIN, 0)
        deposits(client, ELSEWHERE, 5, chain="base")
        # None of these counts: a repeat, an unknown token, and an address by itself.
        client.score_transfers(sent[:30], addresses=[sent[0].sender], model=MODEL)
        deposits(client, 7, 5, asset=fresh_address(), kind="TRANSFER_KIND_TOKEN", decimals=18)

        def stored(version):
            client.export_model(version, home / version)
            return folder.load(home / version)

        yield SimpleNamespace(
            server=server, client=client, live=live, whole=sent[:WHOLE], stored=stored
        )


def test_a_promoted_calibration_holds_the_share_that_it_said_of_the_same_deposits(served):
    client = served.client
    made = client.calibrate_model(0.25, name=MODEL)
    assert (made.after.review + made.after.flag, made.after.clear) == (45, 135)
    assert (made.thin_history, made.was_advisory) == (THIN, False)
    assert client.get_model(MODEL).version == served.live

    bundle = served.stored(made.version)
    assert bundle.files[folder.WEIGHTS] == BUNDLE.files[folder.WEIGHTS]
    assert bundle.manifest.hold_share == 0.25
    assert f"Calibrated from {served.live} to hold 25%" in bundle.files[folder.CARD].decode()

    def routes():
        taken = [decision.route for decision in client.score_transfers(served.whole, model=MODEL)]
        return taken.count(Route.ROUTE_REVIEW), taken.count(Route.ROUTE_FLAG)

    assert routes() == (made.before.review, made.before.flag)
    client.shadow_model(made.version)
    client.promote_model(made.version)
    after = routes()
    client.roll_back_model(MODEL)
    assert after == (made.after.review, made.after.flag)


def test_a_chain_gets_thresholds_of_its_own_and_the_command_says_what_comes_next(served):
    options = ["--hold-share", 0.2, "--chain", "base", "--model-name", MODEL]
    printed = riskline("models", "calibrate", "--server", served.server.address, *options).stdout
    assert f"on {ELSEWHERE} deposits" in printed
    [held] = [line.split() for line in printed.splitlines() if line.startswith("held")]
    assert held == ["held", "0", "(0.00%)", "20", "(20.00%)"]
    assert "advisory on this chain" in printed

    *_, command, version = printed.split()
    manifest = served.stored(version).manifest
    assert command == "promote"
    assert manifest.thresholds == BUNDLE.manifest.thresholds
    assert manifest.calibrations["base"].hold_share == 0.2


@pytest.mark.parametrize(
    ("share", "chain", "error", "words"),
    [
        (0.01, "", ConflictError, "judged 180 deposits .* 20 with a thin history.* takes 2,000"),
        (0.2, "tron", ConflictError, 'judged 0 deposits on chain "tron"'),
        (0, "", InvalidInputError, "between 0 and 1"),
        (math.nan, "", InvalidInputError, "between 0 and 1"),
    ],
)
def test_a_share_that_the_traffic_cannot_support_is_refused(served, share, chain, error, words):
    with pytest.raises(error, match=words):
        served.client.calibrate_model(share, chain=chain, name=MODEL)


def test_a_share_below_what_no_threshold_moves_is_refused(served):
    deposits(served.client, 60, 5, chain="optimism", amount=str(10**36))
    with pytest.raises(ConflictError, match=r"60 of 60 .* 60 of them as out of range"):
        served.client.calibrate_model(0.5, chain="optimism", name=MODEL)


@given(
    most=st.integers(10, 400),
    start=st.sampled_from([BUNDLE.manifest.thresholds, Thresholds(0.5, 0.0), Thresholds(1.0, 0.5)]),
)
def test_any_thresholds_are_moved_to_hold_the_count_with_the_unmovable_rows_in_it(most, start):
    random = np.random.default_rng(0)
    slopes = random.uniform(0.1, 2, (500, 1))
    estimate = summarise(random.normal(-3, 2, (500, 1)) + slopes * np.linspace(-1, 1, 5))
    always = np.arange(500) < 10
    moved = hold_share.holding_at_most(most, start, estimate, always)
    assert hold_share.held(model_rules.decide(estimate, always, moved)).sum() == most


def test_the_sweeps_limit_moves_by_the_same_factor_as_the_odds():
    moved = hold_share.shifted(Thresholds(0.5, 0.01, 0.25, 0.75), math.log(3))
    assert list(vars(moved).values()) == pytest.approx([0.75, 0.03, 0.5, 0.9])


def test_a_budget_lapses_with_its_version_and_the_counts_stay():
    metrics = Metrics()
    metrics.hold_budgets("m", {"": 0.03, "tron": 0.01})
    metrics.model_held("m", "tron", held=2, judged=50)
    metrics.hold_budgets("m", {"": 0.02})

    def value(name, chain):
        return metrics.registry.get_sample_value(f"riskline_{name}", {"model": "m", "chain": chain})

    assert (value("hold_budget", "*"), value("hold_budget", "tron")) == (0.02, 0)
    assert (value("model_held_total", "tron"), value("model_judged_total", "tron")) == (2, 50)
