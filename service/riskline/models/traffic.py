"""The operator's own recent traffic, read back from the log to set thresholds on."""

import functools
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from riskline.bundle.manifest import Manifest
from riskline.domain import ids
from riskline.domain.arrays import Bools, Float32s
from riskline.domain.batches import CAUSE_CODE, code_of
from riskline.domain.decisions import Cause, Decision, Screening, Stored
from riskline.store import bundles
from riskline.store.backends.database import Database
from riskline.store.log import decisions

DAYS = 30
_DAY = 86_400 * 10**6
_MOST_ROWS = 50_000
_MOST_READ = 500_000
_ROWS_AT_ONCE = 2000
# Of a decision from before there were chains.
_FIRST_CHAIN = "ethereum"


class Traffic(NamedTuple):
    features: Float32s
    thin: Bools


def transfers(database: Database, manifest: Manifest, chain: str) -> Traffic:
    """On a chain or, without one, wherever the bundle's own thresholds decide."""

    def identity(decision: Decision) -> Hashable:
        screening = decision.screening
        if not screening or not (sent := screening.transfer) or _is_unknown_token(screening):
            return None
        own = screening.chain or _FIRST_CHAIN
        governed = own not in manifest.calibrations and decides_on(manifest, own)
        if not (own == chain if chain else governed):
            return None
        # A planned withdrawal has no hash.
        name = sent.hash or decision.transaction_id
        return own, name, sent.kind, sent.asset, sent.sender, sent.recipient, sent.occurrence

    return _latest(database, manifest, identity)


def transactions(database: Database, manifest: Manifest) -> Traffic:
    """Those whose features the caller sent."""
    return _latest(database, manifest, lambda made: None if made.screening else made.transaction_id)


def decides_on(manifest: Manifest, chain: str) -> bool:
    return manifest.chains is None or chain in manifest.chains or chain in manifest.calibrations


def _is_unknown_token(screening: Screening) -> bool:
    return screening.value is not None and not screening.value.symbol


def _latest(
    database: Database, manifest: Manifest, identity: Callable[[Decision], Hashable]
) -> Traffic:
    """The last decision for each identity but None."""

    @functools.cache
    def has_these_inputs(version: str) -> bool:
        with database.read() as connection:
            return bundles.feature_names(connection, version) == manifest.inputs.names

    found: dict[Hashable, tuple[Float32s, bool]] = {}
    for stored in islice(_newest_first(database, manifest.name), _MOST_READ):
        made = stored.decision
        key = identity(made)
        if key is not None and key not in found and has_these_inputs(made.provenance.model_version):
            found[key] = stored.features.copy(), _is_thin(made, manifest)
            if len(found) == _MOST_ROWS:
                break
    features = np.array([row for row, _ in found.values()], np.float32)
    return Traffic(
        features=features.reshape(len(found), len(manifest.inputs.names)),
        thin=np.array([thin for _, thin in found.values()], bool),
    )


def _is_thin(decision: Decision, manifest: Manifest) -> bool:
    code = decision.grounds.model_code if decision.grounds else code_of(decision.score)
    screening = decision.screening
    short = screening is not None and screening.history_length < manifest.shortest_history
    return short or bool(code & CAUSE_CODE[Cause.THIN_HISTORY])


def _newest_first(database: Database, model: str) -> Iterator[Stored]:
    """A page at a time, so that no read stays open for long."""
    wanted = decisions.DecisionFilter(model=model, start_time=ids.now() - DAYS * _DAY)
    last = None
    while True:
        with database.read() as connection:
            page = list(islice(decisions.search(connection, wanted, last), _ROWS_AT_ONCE))
        yield from page
        if len(page) < _ROWS_AT_ONCE:
            return
        last = page[-1].decision.id
