"""A process's sources, and the work that it does on them in its turn."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import aiohttp

from riskline.domain.chains import TRON
from riskline.domain.transfers import Transfer
from riskline.ledger.ledger import Ledger
from riskline.models.registry import Registry
from riskline.scoring.scorer import Scorer
from riskline.sources import deposits, wire
from riskline.sources.etherscan import Etherscan
from riskline.sources.explorer import Explorer
from riskline.sources.follower import Follower
from riskline.sources.node import Node
from riskline.sources.settings import SourceSettings
from riskline.sources.tracer import Tracer
from riskline.sources.trongrid import TronGrid
from riskline.sources.turns import Pace, in_turn
from riskline.sources.wire import SourceError, Wire
from riskline.telemetry.metrics import Metrics


class Sources:
    def __init__(
        self,
        settings: SourceSettings,
        client: aiohttp.ClientSession,
        ledger: Ledger,
        metrics: Metrics,
    ) -> None:
        self._settings, self._ledger = settings, ledger
        self.nodes = {
            chain: Node(Wire(endpoint, client, metrics), settings.finality(chain))
            for chain, endpoint in settings.nodes.items()
        }
        self.explorers: dict[str, Explorer] = {}
        for chain, endpoint in settings.explorers.items():
            own = Wire(
                endpoint, client, metrics, Pace(ledger.database, endpoint.url, settings.rate)
            )
            self.explorers[chain] = (
                TronGrid(own) if chain == TRON else Etherscan(own, settings.finality(chain))
            )
        self.tracers = {chain: Tracer(own, ledger) for chain, own in self.explorers.items()}

    async def transaction(self, chain: str, name: str) -> list[Transfer]:
        """From the node, unless only the explorer can say what contracts paid in it."""
        node, explorer = self.nodes.get(chain), self.explorers.get(chain)
        if node is None:
            return await self.explorers[chain].transaction(name)
        try:
            found = await node.transaction(name)
        except SourceError:
            if explorer is None:
                raise
        else:
            if node.traces or explorer is None:
                return found
        return await explorer.transaction(name)

    @asynccontextmanager
    async def at_work(self, registry: Registry, scorer: Scorer) -> AsyncIterator[None]:
        database = self._ledger.database
        work = {f"tracing {chain}": tracer.run for chain, tracer in self.tracers.items()}
        for chain, node in self.nodes.items():
            follower = Follower(node, self._ledger, self._settings.start_blocks.get(chain))
            work[f"following {chain}"] = follower.run
            decide = partial(deposits.decide_on_followed, chain, database, registry, scorer)
            work[f"deciding {chain}"] = decide
        tasks = [asyncio.create_task(in_turn(database, *named)) for named in work.items()]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def opened(
    settings: SourceSettings, ledger: Ledger, metrics: Metrics
) -> AsyncIterator[Sources]:
    async with wire.session() as client:
        yield Sources(settings, client, ledger, metrics)
