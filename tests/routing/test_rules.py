import numpy as np
import pytest

from riskline.domain.batches import ROUTE_CODE, Details, route_and_causes
from riskline.domain.decisions import CategoryExposure, Exposure, Paid, Screening
from riskline.domain.errors import InvalidInputError
from riskline.domain.policy import Listing, ListKind
from riskline.domain.transfers import Direction, Kind, Transfer, checked
from riskline.ledger.valuing import Valuer
from riskline.routing.facts import Facts
from riskline.routing.policy import parse
from riskline.routing.router import route
from riskline.routing.rules import only_tightens

DEPOSIT = Transfer("0xh", 0, "0xab", "0xcd", 100 * 10**18)
TOKEN = DEPOSIT._replace(kind=Kind.TOKEN, asset="0x" + "70" * 20, token_name="USDT")
USDT = checked(TOKEN._replace(asset="usdt", amount=50_000 * 10**6))
TRON_SENDER = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t"
ON_TRON = checked(USDT._replace(asset="USDT", chain="", sender=TRON_SENDER))
OVERRIDES = "overrides_exposure = true\n"
MIXED = {"categories": (CategoryExposure("mixer", 0.02),), "paid": (Paid("scam", 7),)}


def rule(when, taken="REVIEW", name="r"):
    return f'[[rule]]\nname = "{name}"\nroute = "{taken}"\nwhen = {{ {when} }}\n'


def routed(
    policy="",
    model="CLEAR",
    listed=None,
    exposure=0.0,
    transfer=DEPOSIT,
    stale=False,
    more=None,
    **details,
):
    known = transfer and Screening(
        "0xab",
        transfer,
        Direction.DEPOSIT,
        12,
        Exposure(exposure, catching_up=stale, **more or {}),
        transfer.chain,
        Valuer().value(transfer),
    )
    facts = Facts(
        "ethereum",
        ["id"],
        ["customer"],
        {0: Details(screening=known, **details)},
        ["sent"],
        np.array([[0.1]], np.float32),
        np.array([[0.7, 0.7, 0.01, 80]]),
        np.array([ROUTE_CODE[model]], np.uint16),
    )
    lists = {0: Listing("list", ListKind(listed))} if listed else {}
    taken, causes = route_and_causes(route(parse(policy), facts, lists).codes[0])
    return " ".join([taken, *causes])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"listed": "DENY", "policy": rule("failed = false", "CLEAR")}, "FLAG DENIED"),
        ({"listed": "ALLOW", "policy": rule("failed = false")}, "REVIEW RULE"),
        ({"listed": "ALLOW", "model": "FLAG"}, "CLEAR"),
        ({"listed": "OWN", "model": "FLAG"}, "CLEAR"),
        ({"listed": "ALLOW", "exposure": 1.0}, "FLAG EXPOSURE"),
        ({"policy": rule("amount = 100"), "exposure": 0.5}, "FLAG EXPOSURE"),
        ({"policy": rule("amount = 100"), "exposure": 0.1}, "REVIEW RULE EXPOSURE"),
        ({"policy": rule("amount = 100", "CLEAR"), "exposure": 0.1}, "REVIEW EXPOSURE"),
        ({"policy": rule("amount = 100") + OVERRIDES, "exposure": 0.5}, "REVIEW RULE"),
        ({"policy": rule("amount = 100", "ALERT"), "model": "FLAG"}, "FLAG"),
        ({"policy": rule("amount = 100", "ALERT") + rule("amount = 100", name="s")}, "REVIEW RULE"),
        ({"more": {"address_share": 0.49}}, "CLEAR"),
        ({"more": {"address_share": 0.5}}, "REVIEW ADDRESS_EXPOSURE"),
        ({"more": {"paid": (Paid("sanctions", None),)}}, "REVIEW PAID_LISTED"),
        ({"more": {"paid": (Paid("stolen", None),)}}, "CLEAR"),
        (
            {
                "policy": rule("failed = false", "CLEAR")
                + OVERRIDES
                + rule("failed = false", "FLAG", "s"),
                "exposure": 1.0,
            },
            "CLEAR",
        ),
        ({"stale": True}, "REVIEW WAITING"),
        ({"stale": True, "listed": "ALLOW"}, "REVIEW WAITING"),
        ({"stale": True, "policy": rule("failed = false", "CLEAR")}, "REVIEW WAITING"),
        ({"stale": True, "exposure": 0.6}, "FLAG EXPOSURE"),
        # Ether has no price here.
        ({"policy": rule("value_usd.below = 10", "CLEAR"), "exposure": 1.0}, "FLAG EXPOSURE"),
        ({"policy": rule("value_usd.above = 10"), "exposure": 1.0}, "FLAG EXPOSURE"),
        ({"policy": rule("value_usd.above = 10") + rule("amount = 100", "FLAG", "s")}, "FLAG RULE"),
        ({"policy": rule("failed = false", name="Große Einzahlung")}, "REVIEW RULE"),
        ({"exposure": 0.099}, "CLEAR"),
        ({"exposure": 0.1}, "REVIEW EXPOSURE"),
        ({"exposure": 0.5, "model": "REVIEW"}, "FLAG EXPOSURE"),
        ({"exposure": 0.1, "model": "FLAG"}, "FLAG"),
        ({"exposure": 0.3, "policy": "[exposure]\nflag = 0.3"}, "FLAG EXPOSURE"),
        ({"request_review": True, "listed": "ALLOW"}, "REVIEW REQUESTED"),
        ({"request_review": True, "model": "FLAG"}, "FLAG REQUESTED"),
    ],
)
def test_the_order_is_deny_rules_allow_exposure_and_model(given, expected):
    assert routed(**given) == expected


@pytest.mark.parametrize(
    ("when", "given", "matches"),
    [
        ('asset = "eth", amount = { at_least = 100 }', {}, True),
        ("amount = { at_least = 100 }", {"transfer": DEPOSIT._replace(amount=10**20 - 1)}, False),
        ("amount = 2.5", {"transfer": TOKEN._replace(amount=2_500_000, decimals=6)}, True),
        ('asset = "USDT", amount = 50_000, value_usd = 50_000', {"transfer": USDT}, True),
        ('asset = "usdt", chain = "tron"', {"transfer": ON_TRON}, True),
        ('asset = "USDT"', {"transfer": TOKEN}, False),
        (f'asset = "{USDT.asset.upper()}"', {"transfer": USDT}, True),
        ('chain = { not = "1" }', {"transfer": USDT}, False),
        ('sender = "41a614f803b6fd780986a42c78ec9c7f77e6ded13c"', {"transfer": ON_TRON}, True),
        ("value_usd = { above = 50_000 }", {"transfer": USDT}, False),
        ("value_usd = { above = 1e9 }", {}, True),
        ("exposure_usd.mixer = 1000", {"transfer": USDT, "more": MIXED}, True),
        ("exposure_usd.mixer.above = 1e9", {"more": MIXED}, True),
        ("exposure_usd.sanctions.above = 0", {"more": MIXED}, False),
        ("exposure_usd.at_least = 500", {"transfer": USDT, "exposure": 0.01}, True),
        ("exposure_share.Mixer.at_least = 0.02, paid_usd.scam = 7", {"more": MIXED}, True),
        ("address_exposure.above = 0.2", {"more": {"address_share": 0.3}}, True),
        ("amount = { above = 1e9 }", {"transfer": TOKEN}, True),
        ("amount = { at_most = 1000 }", {"transfer": None}, False),
        ('sender = ["0xAB", "x"], direction = "deposit", kind = { not = "token" }', {}, True),
        ("features.sent = { at_least = 0.1, at_most = 0.1 }", {}, True),
        ('illicit_probability = { above = 0.6 }, model_route = "FLAG"', {}, False),
        ('history_length = { below = 20 }, subject_id = "customer", model = "ethereum"', {}, True),
        ('attributes.country = { not = "DE" }', {"attributes": {"country": "FR"}}, True),
        ('attributes.country = { not = "DE" }', {}, False),
        ("attributes.usd = { above = 9999 }", {"attributes": {"usd": "1e4"}}, True),
        ("attributes.usd = { above = 9999 }", {"attributes": {"usd": "NaN"}}, False),
    ],
)
def test_a_rule_matches_when_every_condition_does(when, given, matches):
    assert routed(rule(when), **given) == ("REVIEW RULE" if matches else "CLEAR")


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("[exposure\n", "not valid TOML: .*line 1"),
        ("[[rules]]", 'unknown field "rules"; did you mean rule'),
        ("[exposure]\nflag = 0.1\nreview = 0.2", "exposure.review is above"),
        ("[exposure]\nflag = true", "exposure.flag must be a finite number"),
        (
            rule("amont = 1"),
            r'rule 1 \("r"\): when has the unknown field "amont"; did you mean amount',
        ),
        (rule('amount = { at_least = "1" }'), "when.amount.at_least must be a finite number"),
        (rule("amount = { at_least = nan }"), "must be a finite number"),
        (rule("asset = { above = 1 }"), 'when.asset has the unknown field "above"'),
        (rule("features.snet = 1"), "did you mean sent"),
        (rule('kind = "nft"'), "must be one of EXTERNAL"),
        (rule("failed = true", "HOLD"), "route must be one of"),
        (rule("exposure.at_least = 50"), "runs from 0 to 1"),
        (rule("amount = { at_least = 10, at_most = 1 }"), "lower bound is above"),
        (rule(f'sender = "{USDT.asset}\u200b"'), "unseen character"),
        (rule('attributes.country = { not = ["DE "] }'), "unseen character or space"),
        (rule(f'recipient = "{USDT.asset[2:]}"'), "put 0x before it"),
        (rule('chain = "etherium"'), 'chain "etherium" is unknown'),
        (rule("failed = true", name="a\u202eb"), "name must be"),
        (rule("exposure_share.above = 0.1"), "needs a category"),
        (rule("exposure_share.mixer.above = 25"), "runs from 0 to 1"),
        (rule("") + 'window = { hours = 800, by = "customer", count = 2 }', "window.hours .* 744"),
        (rule("") + 'window = { hours = 1, by = "ip", count = 2 }', "window.by must be one of"),
        (rule("") + 'window = { hours = 1, by = "address" }', "give count or sum_usd"),
        (rule("") + 'window = { hours = 1, by = "address", sum = 1 }', "did you mean sum_usd"),
        (rule("failed = true", "ALERT") + OVERRIDES, "an alert has none"),
        (rule(""), "has no condition"),
        (rule("failed = true") * 2, 'rule 2 repeats the name "r"'),
        ("#" * 300_000, "the limit is"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_policy_is_refused_with_its_place(policy, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse(policy, ["sent"])


@pytest.mark.parametrize(
    ("new", "tightens"),
    [
        (rule("amount = 2", "FLAG", "s") + rule("amount = 1"), True),
        ("[exposure]\nreview = 0.05\n" + rule("amount = 1"), True),
        ("[exposure]\nreview = 0.2\n" + rule("amount = 1"), False),
        ("[exposure]\nreview_payments_to = []\n" + rule("amount = 1"), False),
        (rule("amount = 2"), False),
        (
            rule("amount = 2", name="s") + rule("amount = 3", "FLAG", "t") + rule("amount = 1"),
            False,
        ),
        (rule("amount = 1") + OVERRIDES, False),
        (rule("amount = 1") + rule("amount = 2", "CLEAR", "s"), False),
    ],
)
def test_a_policy_only_tightens_if_it_surely_clears_no_more(new, tightens):
    assert only_tightens(parse(rule("amount = 1")), parse(new)) is tightens
