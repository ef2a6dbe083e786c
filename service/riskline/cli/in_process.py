"""The service's own path without a service, over a ledger that lasts as long as one command."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Self

from riskline.api import list_messages, replies, requests, transfer_requests
from riskline.bundle import folder
from riskline.client._policy import Entries, entry_messages
from riskline.domain import totals
from riskline.domain.batches import Decisions
from riskline.domain.cases import ReviewSettings
from riskline.domain.policy import ListKind
from riskline.domain.roles import Author
from riskline.engines.base import Device, Runtime
from riskline.ledger import changes as ledger_changes
from riskline.ledger.ledger import Ledger
from riskline.models.opener import open_model
from riskline.models.slot import Slot
from riskline.routing import changes
from riskline.scoring.deposits import NotYet
from riskline.scoring.log import Log
from riskline.scoring.pipeline import Pipeline
from riskline.store.backends.database import Database
from riskline.store.ledger.rechecks import Basis
from riskline.store.log.writing import Entry
from riskline.telemetry.metrics import Metrics
from riskline.v1 import ledger_pb2, models_pb2, policy_pb2, transfer_pb2

_AUTHOR = Author("")


class _Unkept(Log):
    def record(self, entries: Sequence[Entry], basis: Basis) -> bool:
        return True


class InProcess:
    """It has those of the client's calls that screening needs, and keeps no decision."""

    def __init__(self, bundle: Path, runtime: Runtime, device: Device) -> None:
        metrics = Metrics()
        self._slot = Slot(open_model(folder.load(bundle), runtime, device), metrics)
        self._resources = ExitStack()
        scratch = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="riskline-"))
        self._database = Database(f"sqlite:///{scratch}/ledger.db")
        self._resources.enter_context(closing(self._database))
        self._ledger = Ledger(self._database, metrics)
        log = _Unkept(self._database, ReviewSettings())
        self._pipeline = Pipeline(self._slot, self._ledger, log, metrics)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def get_model(self, name: str = "", *, for_transfers: bool = True) -> models_pb2.Model:
        return replies.model(self._slot.live)

    def record_transfers(self, sent: Iterable[transfer_pb2.Transfer]) -> int:
        return self._ledger.record(transfer_requests.read_transfers(sent))

    def import_prices(self, symbol: str, prices: Mapping[date, Decimal]) -> int:
        ledger_changes.import_prices(self._database, symbol, prices, _AUTHOR)
        return len(prices)

    def import_list(
        self,
        name: str,
        kind: policy_pb2.ListKind.ValueType,
        entries: Entries,
        *,
        allow_empty: bool = False,
    ) -> policy_pb2.ListChange:
        request = policy_pb2.ImportListRequest(
            kind=kind, entries=entry_messages(entries), allow_empty=allow_empty
        )
        change = changes.import_list(
            self._database,
            name,
            requests.read_choice(request, "kind", ListKind),
            list_messages.read_import(request),
            _AUTHOR,
        )
        return list_messages.list_change(change)

    def apply_policy(self, toml: str) -> policy_pb2.ApplyPolicyResponse:
        features = [*self._slot.schema.names, *totals.NAMES]
        version, rules = changes.apply_policy(self._database, toml, features, _AUTHOR)
        return policy_pb2.ApplyPolicyResponse(version=version, rules=rules)

    def _score_transfers(
        self, request: ledger_pb2.ScoreTransfersRequest
    ) -> ledger_pb2.ScoreTransfersResponse:
        call = transfer_requests.read_transfers_call(request, self._slot)
        made: Decisions | NotYet | Exception | None = NotYet([])
        while isinstance(made, NotYet):
            while self._ledger.catch_up_step() or any(
                map(self._ledger.summarise_step, made.unread)
            ):
                pass
            [made] = self._pipeline.screen([call])
        assert isinstance(made, Decisions)
        return ledger_pb2.ScoreTransfersResponse.FromString(
            replies.screened(made, request.with_features)
        )
