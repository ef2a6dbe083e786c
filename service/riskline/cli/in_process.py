"""The service's own path without a service, over a ledger that lasts as long as one command."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Self

from riskline.api import checks, list_messages, replies, requests, transfer_requests
from riskline.bundle import folder
from riskline.client._policy import Entries, entry_messages
from riskline.domain import totals
from riskline.domain.batches import Call, Decisions
from riskline.domain.cases import ReviewSettings
from riskline.domain.coverage import NO_REACH, Reach
from riskline.domain.policy import ListKind
from riskline.domain.roles import Author
from riskline.engines.base import Device, Runtime
from riskline.ledger import changes as ledger_changes
from riskline.ledger.ledger import Ledger
from riskline.models.opener import open_model
from riskline.models.slot import Slot
from riskline.routing import changes
from riskline.scoring.log import Log
from riskline.scoring.pipeline import Pipeline
from riskline.sources.settings import SourceSettings
from riskline.store.backends.database import Database
from riskline.store.ledger.rechecks import Basis
from riskline.store.log.writing import Entry
from riskline.telemetry.metrics import Metrics
from riskline.v1 import decision_pb2, ledger_pb2, models_pb2, policy_pb2, transfer_pb2

_AUTHOR = Author("")


class _Unkept(Log):
    def record(self, entries: Sequence[Entry], basis: Basis) -> bool:
        return True


class InProcess:
    """It has those of the client's calls that screening needs, and keeps no decision."""

    def __init__(
        self, bundle: Path, runtime: Runtime, device: Device, reach: Reach = NO_REACH
    ) -> None:
        self._metrics = metrics = Metrics()
        self._slot = Slot(open_model(folder.load(bundle), runtime, device), metrics)
        self._resources = ExitStack()
        scratch = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="riskline-"))
        self._database = Database(f"sqlite:///{scratch}/ledger.db")
        self._resources.enter_context(closing(self._database))
        self._ledger = Ledger(self._database, metrics, reach)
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

    def check_transaction(
        self,
        request: ledger_pb2.CheckTransactionRequest,
        settings: SourceSettings,
        wait: float,
        tell: Callable[[str], None],
    ) -> list[decision_pb2.Decision]:
        made = asyncio.run(self._check(request, settings, time.monotonic() + wait, tell))
        return list(
            ledger_pb2.CheckTransactionResponse.FromString(replies.decisions(made)).decisions
        )

    async def _check(
        self,
        request: ledger_pb2.CheckTransactionRequest,
        settings: SourceSettings,
        deadline: float,
        tell: Callable[[str], None],
    ) -> Decisions:
        from riskline.sources import running

        async with running.opened(settings, self._ledger, self._metrics) as sources:
            tell("the transaction")
            call = await checks.read_call(request, self._slot, self._ledger, sources, None)
            while (made := self._decide(call)) is None:
                for tracer in sources.tracers.values():
                    await tracer.make_next(tell)
                call.may_wait = time.monotonic() < deadline
            return made

    def _score_transfers(
        self, request: ledger_pb2.ScoreTransfersRequest
    ) -> ledger_pb2.ScoreTransfersResponse:
        call = transfer_requests.read_transfers_call(request, self._slot)
        while (made := self._decide(call)) is None:
            pass
        return ledger_pb2.ScoreTransfersResponse.FromString(
            replies.screened(made, request.with_features)
        )

    def _decide(self, call: Call) -> Decisions | None:
        """None while it waits, for a trace or for what its own transfers set off."""
        while self._ledger.catch_up_step():
            pass
        return self._pipeline.screen_alone(call)
