"""The operator's own recent traffic, read back from the log to set thresholds on."""

import functools
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from riskline.domain import ids
from riskline.domain.arrays import Float32s
from riskline.domain.cases import DAY
from riskline.domain.decisions import Decision, Screening, Stored
from riskline.domain.transfers import Direction
from riskline.models import judging
from riskline.models.hold_share import held
from riskline.models.model import Model
from riskline.store import bundles
from riskline.store.backends.database import Database
from riskline.store.log import decisions

DAYS = 30
_MOST_ROWS = 50_000
_MOST_READ = 500_000
_ROWS_AT_ONCE = 2000


class Traffic(NamedTuple):
    # Of the rows that a score decides.
    features: Float32s
    # Those left out for a thin history, which is held whatever its score.
    thin: int


def deposits(database: Database, model: Model, chain: str) -> Traffic:
    """On a chain or, without one, wherever the bundle's own thresholds decide."""
    manifest = model.bundle.manifest
    if chain and manifest.chains is not None:
        manifest = manifest.model_copy(update={"chains": (chain,)})

    def identity(decision: Decision) -> Hashable:
        own = decision.screening
        if not own or not (sent := own.transfer) or own.direction is not Direction.DEPOSIT:
            return None
        own = judging.in_scope(manifest, own)
        if own.advisory or (own.chain != chain if chain else own.calibrated):
            return None
        parties = sent.sender, sent.recipient
        return own.chain, sent.hash, sent.kind, sent.asset, parties, sent.occurrence

    return _latest(database, model, identity)


def transactions(database: Database, model: Model) -> Traffic:
    """Those whose features the caller sent."""
    return _latest(database, model, lambda made: None if made.screening else made.transaction_id)


def _latest(database: Database, model: Model, identity: Callable[[Decision], Hashable]) -> Traffic:
    """The last decision for each identity but None."""

    @functools.cache
    def has_these_inputs(version: str) -> bool:
        with database.read() as connection:
            return bundles.feature_names(connection, version) == model.schema.names

    seen: set[Hashable] = set()
    rows: list[Float32s] = []
    screenings: dict[int, Screening] = {}
    for stored in islice(_newest_first(database, model.name), _MOST_READ):
        made = stored.decision
        key = identity(made)
        if key is None or key in seen or not has_these_inputs(made.provenance.model_version):
            continue
        seen.add(key)
        if made.screening:
            screenings[len(rows)] = made.screening
        rows.append(stored.features.copy())
        if len(rows) == _MOST_ROWS:
            break
    features = np.array(rows, np.float32).reshape(len(rows), len(model.schema.names))
    thin = held(judging.with_thin_histories(model, np.zeros(len(rows), np.uint16), screenings))
    return Traffic(features[~thin], int(thin.sum()))


def _newest_first(database: Database, model: str) -> Iterator[Stored]:
    """A page at a time, so that no read stays open for long."""
    wanted = decisions.DecisionFilter(model=model, start_time=ids.now() - DAYS * DAY)
    last = None
    while True:
        with database.read() as connection:
            page = list(islice(decisions.search(connection, wanted, last), _ROWS_AT_ONCE))
        yield from page
        if len(page) < _ROWS_AT_ONCE:
            return
        last = page[-1].decision.id
