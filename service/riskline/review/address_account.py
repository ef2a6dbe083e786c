"""What the ledger says of addresses today: their lists, exposure in each asset, and money."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from riskline.domain import addresses, assets, totals
from riskline.domain.batches import Question
from riskline.domain.chains import ETHEREUM
from riskline.domain.decisions import Decision, Exposure, Screening
from riskline.domain.policy import Listing, ListKind
from riskline.ledger import ledger
from riskline.ledger.exposure import reading
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies, state
from riskline.store.ledger import assets as stored_assets


class AssetExposure(NamedTuple):
    asset: str
    symbol: str
    today: Exposure
    # The latest decision that scored the address in this asset.
    decision: Decision | None


class AddressAccount(NamedTuple):
    known: Screening
    totals: dict[str, float]
    listings: list[Listing]
    # The known assets in which it is exposed, or was scored. The most exposed come first.
    by_asset: list[AssetExposure]

    @property
    def is_denied(self) -> bool:
        return any(own.kind is ListKind.DENY for own in self.listings)

    @property
    def is_shared(self) -> bool:
        """Many customers' money passes through it."""
        return any(own.kind in (ListKind.SERVICE, ListKind.OWN) for own in self.listings)

    @property
    def most_exposed(self) -> Exposure:
        """In whichever asset that is."""
        return self.by_asset[0].today if self.by_asset else self.known.exposure

    @property
    def exposures(self) -> list[Exposure]:
        return [own.today for own in self.by_asset]


def scored_by(then: Screening) -> Question:
    address = addresses.lenient(then.address)
    chain = then.chain or address.chain or ETHEREUM
    return Question(address.on(chain), chain=chain)


def itself(connection: Connection, subject_id: str) -> list[Question]:
    """A subject on each of its chains, if it is an address."""
    own = addresses.lenient(subject_id)
    on_chains = list(map(accounts.chain_of, accounts.with_keys(connection, [own.key])))
    if not on_chains and policies.listings(connection, [own.key]):
        on_chains = [own.chain or ETHEREUM]
    return [Question(own.on(chain), chain=chain) for chain in on_chains]


def read(
    connection: Connection, questions: Sequence[Question], made: Iterable[Decision] = ()
) -> list[AddressAccount]:
    """`made` are decisions on them, newest first."""
    latest: dict[tuple[Question, str], Decision] = {}
    for decision in made:
        if then := decision.screening:
            asset = then.transfer.asset if then.transfer else assets.coin(then.chain).id
            latest.setdefault((scored_by(then), asset), decision)
    every = (*assets.SHIPPED, *stored_assets.added(connection))
    known_assets = {
        (question, asset.id): asset
        for question in questions
        for asset in (assets.coin(question.chain), *every)
        if asset.chain == question.chain
    }
    viewpoints = [
        Viewpoint(accounts.named(own.address, own.chain), own.address, own.chain, asset=asset)
        for own, asset in known_assets
    ]
    valuer = ledger.stored_valuer(connection)
    exposures = reading.exposures(connection, viewpoints, state.read(connection), valuer)
    by_asset: dict[Question, list[AssetExposure]] = {question: [] for question in questions}
    for (key, known), today in zip(known_assets.items(), exposures, strict=True):
        # A listed address's own categories would show in every asset that there is.
        if key in latest or today.path or any(own.path for own in today.categories):
            by_asset[key[0]].append(AssetExposure(known.id, known.symbol, today, latest.get(key)))

    listed = policies.listings(connection, [addresses.key(own.address) for own in questions])
    return [
        AddressAccount(
            known=screening,
            totals=dict(zip(totals.NAMES, values, strict=True)),
            listings=listed.get(addresses.key(screening.address), []),
            by_asset=sorted(by_asset[question], key=lambda own: -own.today.share),
        )
        for question, (screening, values, _) in zip(
            questions, ledger.look_up(connection, questions), strict=True
        )
    ]
