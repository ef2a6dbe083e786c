"""From a live bundle and verdicts alone to a candidate that stays near the live weights."""

import hashlib

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from riskline.bundle import folder
from riskline.bundle.folder import Bundle
from riskline.domain.arrays import Bools, Float32s
from riskline.domain.errors import InvalidInputError
from riskline.models.calibration import with_changes
from riskline.networks.network import Network
from riskline.training import pipeline
from riskline.training.dataset import Dataset
from riskline.training.export import export_parts
from riskline.training.progress import Advance
from riskline.training.retraining import Retrained

UNFAIR_SAMPLE = (
    "Reviewed cases are no fair sample: they are mostly what the live model held, and say little "
    "of what it cleared. Shadow the candidate, and judge it by the audit sample."
)
_FEWEST_VERDICTS = 20
_ONE_SET_ASIDE_IN = 5
_STEPS = 300
_BATCH_ROWS = 256
_LEARNING_RATE = 3e-3
# This many verdicts weigh as much as the live model's own opinion of them.
_VERDICTS_OF_EQUAL_WEIGHT = 50
_ANCHOR_ROWS = 8192
# The anchors stand for all the traffic that nobody reviewed, which is most of it.
_ANCHOR_WEIGHT = 5


def fine_tune(live: Bundle, verdicts: Dataset, notes: list[str], advance: Advance) -> Retrained:
    """The candidate has the live model's scaler, sweep, scope and thresholds."""
    aside = _set_aside(verdicts)
    used, test = verdicts.take(np.flatnonzero(~aside)), verdicts.take(np.flatnonzero(aside))
    counts = {"used": len(used), "illicit": int(used.labels.sum()), "withheld": len(test)}
    if len(used) < _FEWEST_VERDICTS or not len(test) or counts["illicit"] in (0, len(used)):
        raise InvalidInputError(
            f"there are {len(used):,} verdicts to learn from, {counts['illicit']:,} of them "
            f"illicit, and {len(test):,} to compare on; without --data it takes "
            f"{_FEWEST_VERDICTS}, with both kinds, and one to compare on, so resolve more cases"
        )
    manifest = live.manifest
    network = Network.restore(manifest.network, live.files[folder.WEIGHTS])
    with pipeline.repeatable(0, used):
        _fit(network, used, _anchors(live), advance)

    advance("Exporting", 0)
    account = (
        f"Fine-tuned from {live.version} with {len(used):,} verdicts, {counts['illicit']:,} of "
        f"them illicit; {len(test):,} more were set aside for the comparison."
    )
    caveat = "The figures above, and the reference for drift, are those of the earlier weights."
    parts = export_parts(network, manifest.sweep) | {
        folder.REFERENCE: live.files[folder.REFERENCE],
        folder.CARD: with_changes(live.files[folder.CARD], [f"{account} {caveat}", UNFAIR_SAMPLE]),
    }
    provenance = {"retrained_from": live.version, "verdicts": counts, "error_bound": None}
    changed = manifest.model_copy(update={"training": {**manifest.training, **provenance}})
    return Retrained(folder.seal(changed, parts), test, counts, [account, UNFAIR_SAMPLE, *notes])


def _set_aside(verdicts: Dataset) -> Bools:
    """By a hash of the subject, so that no later run learns what an earlier one compared on."""
    assert verdicts.ids is not None
    assert verdicts.groups is not None
    names = (subject or own for subject, own in zip(verdicts.groups, verdicts.ids, strict=True))
    hashes = (int(hashlib.sha256(name.encode()).hexdigest(), 16) for name in names)
    return np.array([number % _ONE_SET_ASIDE_IN == 0 for number in hashes], bool)


def _anchors(live: Bundle) -> Float32s:
    """Rows drawn from each feature's quantiles, which is all a bundle keeps of its data."""
    quantiles = np.array(live.reference.feature_quantiles, np.float32)
    features, levels = quantiles.shape
    drawn = np.random.default_rng(0).integers(levels, size=(_ANCHOR_ROWS, features))
    return quantiles[np.arange(features), drawn]


def _fit(network: Network, verdicts: Dataset, anchors: Float32s, advance: Advance) -> None:
    """Moves toward the verdicts, while the anchors keep the scores that they have."""
    trust = len(verdicts) / (len(verdicts) + _VERDICTS_OF_EQUAL_WEIGHT)
    with torch.no_grad():
        judged = network.scaler(torch.from_numpy(verdicts.features))
        kept = network.scaler(torch.from_numpy(anchors))
        labels = torch.from_numpy(verdicts.labels).float()
        targets = trust * labels + (1 - trust) * network.margin(judged).sigmoid()
        kept_targets = network.margin(kept).sigmoid()

    # A small step in a frequency is a large one in the score, so the embedding stays.
    layers = [*network.hidden.parameters(), *network.output.parameters()]
    optimiser = torch.optim.Adam(layers, _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for step in range(_STEPS):
        advance("Fine-tuning", step / _STEPS)
        some = torch.randint(len(judged), (_BATCH_ROWS,))
        others = torch.randint(len(kept), (_BATCH_ROWS,))
        learning = cross_entropy(network.margin(judged[some]), targets[some])
        forgetting = cross_entropy(network.margin(kept[others]), kept_targets[others])
        optimiser.zero_grad()
        torch.autograd.backward(trust * learning + _ANCHOR_WEIGHT * forgetting, inputs=layers)
        optimiser.step()
        schedule.step()
