"""What a team buys: illicit deposits held against licit ones held, and the cases that makes."""

from typing import Any, NamedTuple

import numpy as np

from riskline.domain.arrays import Bools
from riskline.domain.batches import CAUSE_CODE, Codes
from riskline.domain.decisions import Cause, Thresholds
from riskline.engines.uncertainty import Estimate
from riskline.models.hold_share import held, shifted
from riskline.routing import model_rules
from riskline.training.measures import Judged

_SHIFTS = np.linspace(15, -15, 241)
_LICIT_BUDGETS = (0.005, 0.01, 0.02, 0.05, 0.1)


class Volume(NamedTuple):
    deposits_a_day: int = 20_000
    # An assumption: labelled rows hold far more illicit ones than traffic does.
    illicit_share: float = 0.001


def holds(
    judged: Judged,
    outcomes: Codes,
    thresholds: Thresholds,
    volume: Volume,
) -> dict[str, Any] | None:
    """`judged` and `outcomes` are the served model's. None where the rows lack a class."""
    labels = judged.labels
    if labels.all() or not labels.any():
        return None
    illicit_a_day = volume.deposits_a_day * volume.illicit_share
    licit_a_day = volume.deposits_a_day - illicit_a_day

    def point(rows: Bools) -> dict[str, float]:
        licit, illicit = float(rows[~labels].mean()), float(rows[labels].mean())
        return {
            "licit_held": licit,
            "illicit_held": illicit,
            "cases_a_day": licit * licit_a_day + illicit * illicit_a_day,
            "illicit_held_a_day": illicit * illicit_a_day,
            "illicit_cleared_a_day": (1 - illicit) * illicit_a_day,
        }

    # The thresholds move as `riskline models calibrate` moves them, so each point can be had.
    estimate = Estimate(judged.probability, judged.probability, judged.uncertainty)
    far = outcomes & CAUSE_CODE[Cause.OUT_OF_RANGE] > 0
    curve = [
        point(held(model_rules.decide(estimate, far, shifted(thresholds, s)))) for s in _SHIFTS
    ]
    within = ([p for p in curve if p["licit_held"] <= budget] for budget in _LICIT_BUDGETS)
    choices = {points[-1]["licit_held"]: points[-1] for points in within if points}
    return {
        **volume._asdict(),
        "served": point(held(outcomes)),
        "choices": list(choices.values()),
        "curve": {name: [p[name] for p in curve] for name in ("licit_held", "illicit_held")},
    }


def sentence(found: dict[str, Any]) -> str:
    served = found["served"]
    return (
        f"The model holds {served['illicit_held']:.1%} of illicit deposits and "
        f"{served['licit_held']:.1%} of licit ones. At {found['deposits_a_day']:,} deposits a day, "
        f"if {found['illicit_share'] * 100:g}% are illicit, that is {served['cases_a_day']:,.0f} "
        f"cases a day, {served['illicit_held_a_day']:,.1f} of them illicit, while "
        f"{served['illicit_cleared_a_day']:,.1f} illicit deposits pass."
    )
