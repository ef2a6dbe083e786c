"""Makes a service's parts from its settings, and starts those that work by themselves."""

from contextlib import AsyncExitStack

from riskline.access.keyring import Keyring
from riskline.api.parts import Parts
from riskline.bundle import folder
from riskline.engines.threads import usable_cpus
from riskline.ledger.ledger import Ledger
from riskline.models.opener import Opener
from riskline.models.registry import Registry
from riskline.review.desk import ReviewDesk
from riskline.scoring.scorer import Scorer
from riskline.server.settings import Settings
from riskline.store.backends.database import Database
from riskline.store.log import earlier
from riskline.telemetry.metrics import Metrics


async def assemble(settings: Settings, stack: AsyncExitStack, *, loopback: bool) -> Parts:
    """`stack` stops them again."""
    bundles = [folder.load(path) for path in settings.models]
    database, metrics = Database(settings.database), Metrics()
    stack.callback(database.close)
    # A small database is sealed whole before it serves. Upkeep seals the rest of a large one.
    database.write(earlier.seal_step)
    # One core of each worker's share is for gRPC and the store.
    threads = max(usable_cpus() // settings.workers - 1, 1)
    opener = Opener(settings.engine, settings.device, threads, tuple(settings.thresholds))
    registry = Registry(bundles, opener, database, metrics)
    ledger = Ledger(database, metrics, settings.sources.reach)
    scorer = Scorer(list(registry.slots.values()), ledger, metrics, settings.review)
    stack.push_async_callback(scorer.close)

    # The HTTP client of these two is slow to import, and many services have no use for it.
    if settings.webhooks:
        from riskline.webhooks.delivery import delivering

        await stack.enter_async_context(delivering(settings.webhooks, database, metrics))
    sources = None
    if any(settings.sources.reach):
        from riskline.sources import running

        sources = await stack.enter_async_context(running.opened(settings.sources, ledger, metrics))
        await stack.enter_async_context(sources.at_work(registry, scorer))

    four_eyes, has_provider = settings.review.four_eyes, settings.fronts.oidc is not None
    keyring = Keyring(
        database,
        open_without_keys=(loopback or settings.insecure) and not (four_eyes or has_provider),
        people_only=four_eyes and has_provider,
    )
    return Parts(
        database=database,
        keyring=keyring,
        metrics=metrics,
        registry=registry,
        scorer=scorer,
        desk=ReviewDesk(database, settings.review),
        ledger=ledger,
        sources=sources,
    )
