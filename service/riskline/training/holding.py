"""Thresholds set by the share of licit deposits that may be held, and what they then hold."""

import numpy as np

from riskline.domain.arrays import Bools, Float64s
from riskline.domain.batches import ROUTE_SHIFT, ROUTES, Codes
from riskline.domain.decisions import Route, Thresholds
from riskline.training.error_bound import Sample
from riskline.training.measures import Figures, ratio
from riskline.training.recipe import Routing
from riskline.training.tuning import cut


def thresholds_for_holding(validation: Sample, routing: Routing) -> Thresholds:
    """Flags the likeliest licit rows, then reviews the most uncertain, then the next likeliest."""
    assert routing.hold_share is not None
    swept, undecidable, labels = validation
    probability, information = swept.probability[~labels], swept.mutual_information[~labels]
    taken, rows = undecidable[~labels], len(probability)
    most_held = int(routing.hold_share * rows)

    most_flagged = int(routing.flag_share * rows)
    flag = min(cut(probability, taken, min(taken.sum() + most_flagged, most_held)), 1.0)
    taken = taken | (probability >= flag)
    uncertain = int((most_held - taken.sum()) * routing.mutual_information_share)
    least_information = cut(information, taken, taken.sum() + uncertain)
    taken = taken | (information >= least_information)
    return Thresholds(
        flag_probability=flag,
        review_mutual_information=least_information,
        review_probability_low=min(cut(probability, taken, most_held), flag),
        review_probability_high=flag,
    )


def routed(outcomes: Codes, route: Route) -> Bools:
    return np.asarray(outcomes >> ROUTE_SHIFT == ROUTES.index(route))


def hold_figures(labels: Bools, held: Bools, flagged: Bools, counts: Float64s) -> Figures:
    """Each row counts as often as `counts` says."""
    return {
        "licit_held": share(held, ~labels, counts),
        "illicit_held": share(held, labels, counts),
        "licit_flagged": share(flagged, ~labels, counts),
        "illicit_flagged": share(flagged, labels, counts),
    }


def share(counted: Bools, among: Bools, counts: Float64s) -> float | None:
    return ratio(counts[counted & among].sum(), counts[among].sum())
