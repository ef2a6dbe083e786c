"""Versions whose thresholds are set on the operator's own traffic, without labels."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from riskline.bundle import folder
from riskline.bundle.folder import Bundle
from riskline.bundle.manifest import Calibration, Manifest
from riskline.domain.arrays import Bools
from riskline.domain.batches import route_and_causes
from riskline.domain.decisions import Route, Thresholds
from riskline.domain.errors import ConflictError, InvalidInputError, quoted
from riskline.engines.uncertainty import Estimate
from riskline.models import hold_share, traffic
from riskline.models.model import Model, Rows
from riskline.models.traffic import Traffic
from riskline.routing import model_rules
from riskline.store.backends.database import Database

# A share that rests on this many rows is known to within about a half of itself.
FEWEST_HELD = 20
_ROWS_A_SWEEP = 2000


class Calibrated(NamedTuple):
    bundle: Bundle
    thresholds_before: Thresholds
    thresholds_after: Thresholds
    # The model's own routes, before lists, exposure and rules.
    routes_before: Counter[Route]
    routes_after: Counter[Route]
    was_advisory: bool
    # Held under any thresholds: the first on top of these routes, and the second among them.
    thin: int
    out_of_range: int


class _Scored(NamedTuple):
    estimate: Estimate
    out_of_range: Bools

    def routes(self, thresholds: Thresholds) -> Counter[Route]:
        codes = model_rules.decide(self.estimate, self.out_of_range, thresholds)
        return Counter(route_and_causes(code)[0] for code in codes.tolist())

    def held(self, thresholds: Thresholds) -> int:
        return len(self.out_of_range) - self.routes(thresholds)[Route.CLEAR]

    def holding_at_most(self, most: int, start: Thresholds) -> Thresholds:
        return hold_share.holding_at_most(most, start, self.estimate, self.out_of_range)


def calibrate(database: Database, live: Model, share: float, chain: str = "") -> Calibrated:
    """The same weights, with thresholds that would have held `share` of the stored deposits."""
    _check_table(live)
    if not 0 < share < 1:
        raise InvalidInputError(f"hold_share is {share:g}; give a share between 0 and 1, like 0.01")
    manifest = _in_force(live)
    rows = traffic.deposits(database, live, chain)
    total = len(rows.features)
    _check_enough(rows, share, live.name, chain)

    scored, before = _score(live, rows), _thresholds_of(manifest, chain)
    most = math.floor(round(share * total, 6))
    after = scored.holding_at_most(most, before)
    far = int(scored.out_of_range.sum())
    if (held := scored.held(after)) > most:
        raise ConflictError(
            f"{held:,} of {total:,} deposits ({held / total:.2%}) are held under any thresholds, "
            f"{far:,} of them as out of range, so a hold share of {share:g} is out of reach; "
            "ask for more, or train a model on traffic like yours"
        )

    if chain:
        own = Calibration(thresholds=after, hold_share=share)
        changed = manifest.model_copy(update={"calibrations": manifest.calibrations | {chain: own}})
    else:
        # A bound on the error rate was for the thresholds that these replace.
        training = manifest.training | {"error_bound": None, "calibrated_from": live.bundle.version}
        changed = manifest.model_copy(
            update={"thresholds": after, "hold_share": share, "training": training}
        )
    line = (
        f"Calibrated from {live.bundle.version} to hold {share * 100:g}% of the operator's "
        f"deposits{_on(chain)}: {held:,} of {total:,}, with {_listed(after)}. No label was used, "
        "so the figures above do not describe these thresholds."
    )
    in_scope = ("", *(manifest.chains or ()), *manifest.calibrations)
    advisory = manifest.chains is not None and chain not in in_scope
    return Calibrated(
        bundle=_resealed(live.bundle, changed, [line]),
        thresholds_before=before,
        thresholds_after=after,
        routes_before=Counter({Route.CLEAR: total}) if advisory else scored.routes(before),
        routes_after=scored.routes(after),
        was_advisory=advisory,
        thin=rows.thin,
        out_of_range=far,
    )


def match_live(database: Database, live: Model, candidate: Model) -> tuple[Bundle, list[str]]:
    """Gives other weights the thresholds that hold as much as the live model, with an account."""
    _check_table(live)
    _check_table(candidate)
    if candidate.schema.id != live.schema.id:
        raise ConflictError(
            f"version {candidate.bundle.version} takes other inputs than the live {live.name}, "
            "so it cannot score the stored traffic; use riskline retrain"
        )
    manifest = _in_force(live)
    matched: dict[str, Thresholds] = {}
    notes = []
    for chain in ("", *manifest.calibrations):
        rows = traffic.deposits(database, live, chain)
        if not chain and not len(rows.features):
            rows = traffic.transactions(database, live)
        matched[chain], note = _matched(live, candidate, rows, _thresholds_of(manifest, chain))
        notes.append(f"The thresholds{_on(chain)} {note}.")
    calibrations = {
        chain: Calibration(thresholds=matched[chain], hold_share=own.hold_share)
        for chain, own in manifest.calibrations.items()
    }
    changed = candidate.bundle.manifest.model_copy(
        update={"thresholds": matched[""], "calibrations": calibrations}
    )
    return _resealed(candidate.bundle, changed, notes), notes


def _matched(
    live: Model, candidate: Model, rows: Traffic, start: Thresholds
) -> tuple[Thresholds, str]:
    total = len(rows.features)
    held = movable = 0
    if total:
        by_live = _score(live, rows)
        held = by_live.held(start)
        movable = held - int(by_live.out_of_range.sum())
    if min(movable, total - held) < FEWEST_HELD:
        return start, (
            f"are the live model's, and may now hold another share: of {total:,} stored decisions "
            f"they hold {movable:,} and clear {total - held:,}, and setting them takes "
            f"{FEWEST_HELD} of each"
        )
    scored = _score(candidate, rows)
    after = scored.holding_at_most(held, start)
    return after, (
        f"hold {scored.held(after):,} of {total:,} stored decisions, where the live model holds "
        f"{held:,}: {_listed(after)}"
    )


def _check_table(model: Model) -> None:
    if model.bundle.manifest.graph:
        raise InvalidInputError(
            f"model {quoted(model.name)} scores graphs, and only a table model can be calibrated; "
            "override its thresholds with riskline serve --thresholds"
        )


def _check_enough(rows: Traffic, share: float, model: str, chain: str) -> None:
    total = len(rows.features)
    needed = FEWEST_HELD / min(share, 1 - share)
    if total < round(needed, 6):
        where = f"on chain {quoted(chain)}" if chain else "under its own thresholds"
        raise ConflictError(
            f"model {model} has judged {total:,} deposits {where} in {traffic.DAYS} days, beside "
            f"{rows.thin:,} with a thin history, and a hold share of {share:g} takes "
            f"{needed:,.0f}; score more, or give another share, chain or model"
        )


def _in_force(live: Model) -> Manifest:
    """With any override, which would otherwise lapse with the version."""
    return live.bundle.manifest.model_copy(update={"thresholds": live.thresholds})


def _thresholds_of(manifest: Manifest, chain: str) -> Thresholds:
    own = manifest.calibrations.get(chain)
    return own.thresholds if own else manifest.thresholds


def _score(model: Model, rows: Traffic) -> _Scored:
    """Again, since a stored score may be another version's."""
    estimates, far = [], []
    for start in range(0, len(rows.features), _ROWS_A_SWEEP):
        scores = model.sweep(Rows(rows.features[start : start + _ROWS_A_SWEEP]))
        estimates.append(np.array(scores.estimate))
        far.append(scores.out_of_range)
    return _Scored(Estimate(*np.hstack(estimates)), np.concatenate(far))


def _resealed(bundle: Bundle, manifest: Manifest, lines: list[str]) -> Bundle:
    parts = {name: part for name, part in bundle.files.items() if name != folder.MANIFEST}
    return folder.seal(manifest, parts | {folder.CARD: with_changes(parts[folder.CARD], lines)})


def with_changes(card: bytes, lines: list[str]) -> bytes:
    """A model card with these lines at its end."""
    heading = b"\n## Changes since training\n\n"
    added = "".join(f"- {line}\n" for line in lines).encode()
    return card + (b"" if heading in card else heading) + added


def _on(chain: str) -> str:
    return f" on {chain}" if chain else ""


def _listed(thresholds: Thresholds) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in vars(thresholds).items())
