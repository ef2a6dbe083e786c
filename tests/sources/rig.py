"""The service's parts with sources, in this process, and with every step taken by hand."""

import asyncio
from contextlib import AsyncExitStack, contextmanager
from functools import partial

from riskline.api import checks
from riskline.api.transfer_requests import read_transfers_call
from riskline.sources import running
from riskline.sources.settings import Endpoint, SourceSettings
from riskline.sources.tracer import NotFinalError
from riskline.store.ledger import accounts, transfers
from riskline.store.sources import traces
from riskline.telemetry.metrics import Metrics
from riskline.v1.ledger_pb2 import CheckTransactionRequest, ScoreTransfersRequest
from tests.support.by_hand import Service
from tests.support.explorers import KEY, TronGrid
from tests.support.transfers import catch_up


def settings_for(explorer=None, node="", confirmations=1, key=KEY, rate=10_000):
    chain = "tron" if isinstance(explorer, TronGrid) else "ethereum"
    return SourceSettings(
        explorers={chain: Endpoint(chain, "explorer", explorer.url, key)} if explorer else {},
        nodes={chain: Endpoint(chain, "node", node)} if node else {},
        confirmations={chain: confirmations},
        rate=rate,
    )


class Rig(Service):
    def __init__(self, database, settings, runner, stack, **options):
        super().__init__(database, reach=settings.reach, **options)
        self.run, self.metrics = runner.run, Metrics()
        opening = running.opened(settings, self.ledger, self.metrics)
        self.sources = self.run(stack.enter_async_context(opening))

    def call(self, name, **fields):
        request = CheckTransactionRequest(hash=name, **fields)
        return self.run(checks.read_call(request, self.slot, self.ledger, self.sources))

    def trace(self):
        async def tell(_):
            pass

        for chain, tracer in self.sources.tracers.items():
            with self.database.read() as connection:
                due = traces.due(connection, chain, 1)
            for job, _ in due:
                try:
                    self.run(tracer.make(job, tell))
                except NotFinalError as waiting:
                    self.database.write(partial(traces.put_off, job=job, waits_for=str(waiting)))
        catch_up(self.database)

    def at_once(self, call):
        call.may_wait = False
        return self.pipeline().screen_alone(call).decision(0)

    def traced(self, call):
        assert self.pipeline().screen_alone(call) is None
        self.trace()
        return self.at_once(call)

    def check(self, name, **fields):
        return self.traced(self.call(name, **fields))

    def check_address(self, address):
        return self.traced(
            read_transfers_call(ScoreTransfersRequest(addresses=[address]), self.slot)
        )

    def history(self, address, chain="ethereum"):
        with self.database.read() as connection:
            return transfers.latest(connection, [accounts.named(address, chain)], 10**6)


@contextmanager
def rigged(database, settings, **options):
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        try:
            yield Rig(database, settings, runner, stack, **options)
        finally:
            runner.run(stack.aclose())
