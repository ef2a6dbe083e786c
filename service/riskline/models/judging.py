"""What a model alone makes of screened rows: where its word counts, and by which thresholds."""

from collections import defaultdict
from collections.abc import Mapping

from riskline.bundle.manifest import Manifest
from riskline.domain import assets
from riskline.domain.batches import ROUTE_CODE, Codes
from riskline.domain.coverage import History
from riskline.domain.decisions import Route, Screening, Thresholds
from riskline.domain.features import FeatureSet
from riskline.models.model import Model, Scores
from riskline.routing import model_rules

_UNREAD = History.MISSING, History.LISTED


def in_scope(manifest: Manifest, screening: Screening) -> Screening:
    """The screening, marked with this version's say on its chain and asset."""
    chain, transfer = screening.chain, screening.transfer
    calibration = manifest.calibrations.get(chain)
    advisory = _is_unread(screening) or (
        manifest.chains is not None
        and (
            (chain not in manifest.chains and not calibration)
            or (transfer is not None and assets.shipped(chain, transfer.asset) is None)
        )
    )
    calibrated = calibration.thresholds if calibration and not advisory else None
    if (advisory, calibrated) == (screening.advisory, screening.calibrated):
        return screening
    return screening._replace(advisory=advisory, calibrated=calibrated)


def by_score(scores: Scores, screenings: Mapping[int, Screening]) -> Codes:
    """An advisory score holds nothing."""
    estimate, far = scores.estimate, scores.out_of_range
    codes = model_rules.decide(estimate, far, scores.provenance.thresholds)
    calibrated: dict[Thresholds, list[int]] = defaultdict(list)
    for row, screening in screenings.items():
        if screening.advisory:
            codes[row] = ROUTE_CODE[Route.CLEAR]
        elif screening.calibrated:
            calibrated[screening.calibrated].append(row)
    for thresholds, rows in calibrated.items():
        codes[rows] = model_rules.decide(estimate, far, thresholds)[rows]
    return codes


def with_thin_histories(model: Model, codes: Codes, screenings: Mapping[int, Screening]) -> Codes:
    """Habits describe a history of any length, if it says where the money came from."""
    of_habits = model.feature_set is FeatureSet.HABITS
    codes, shortest = codes.copy(), model.bundle.manifest.shortest_history
    for row, own in screenings.items():
        too_short = not own.funded if of_habits else own.history_length < shortest
        if (too_short and not _is_unread(own)) or (own.coverage and own.coverage.is_partial):
            codes[row] = model_rules.with_thin_history(int(codes[row]))
    return codes


def _is_unread(screening: Screening) -> bool:
    """Its features rest on no history, though it may have one."""
    return bool(screening.coverage and screening.coverage.history in _UNREAD)
