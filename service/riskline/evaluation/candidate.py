"""A retrained candidate against the live model."""

from typing import Any

from riskline.bundle.folder import Bundle
from riskline.evaluation.bundle_run import BundleRun
from riskline.evaluation.intervals import named, resampled
from riskline.training.retraining import Retrained
from riskline.training.sources import HeldOut


def against_live(retrained: Retrained, live: Bundle, base: HeldOut) -> dict[str, Any]:
    """Plain values, as --json writes them."""
    candidate, test, counts, notes = retrained
    before, after = (resampled(BundleRun(item, test).judged, 0, test) for item in (live, candidate))
    return {
        "model": candidate.manifest.name,
        "verdicts": counts,
        "data": {"part": base.description, "rows": len(test), "illicit": int(test.labels.sum())},
        "notes": notes,
        "warnings": base.warnings,
        "live": {"version": live.version, "figures": named(before)},
        "candidate": {"version": candidate.version, "figures": named(after)},
        "candidate_minus_live": named(after - before),
    }
