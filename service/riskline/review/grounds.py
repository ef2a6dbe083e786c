"""Why a decision has its route, in words, and the entries of lists that bore on it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from riskline.domain import addresses
from riskline.domain.decisions import (
    EARLIER_VERDICT,
    OPEN_CASE,
    PAID_IN,
    Cause,
    Decision,
    Exposure,
    Grounds,
    Route,
)
from riskline.domain.policy import TRACED_KINDS, Listing, ListKind
from riskline.domain.transfers import Direction
from riskline.domain.values import percent, written_amount
from riskline.store.backends.database import Connection
from riskline.store.ledger import past_listings, policies

# By key.
Listed = Mapping[str, Sequence[Listing]]

_SHORT = {
    Cause.HIGH_MUTUAL_INFORMATION: "uncertain",
    Cause.OUT_OF_RANGE: "outside the training range",
    Cause.BORDERLINE_PROBABILITY: "borderline",
    Cause.HIGH_PROBABILITY: "likely illicit",
    Cause.THIN_HISTORY: "thin history",
    Cause.EXPOSURE: "exposed",
    Cause.REQUESTED: "asked for by the caller",
    Cause.WAITING: "could not be decided yet",
    Cause.WITHDRAWN: "its block has left the chain",
    Cause.ADDRESS_EXPOSURE: "its address is exposed",
    Cause.PAID_LISTED: "its address has paid a listed one",
}
_PLAIN = {
    Cause.HIGH_MUTUAL_INFORMATION: "the model is unsure of its score",
    Cause.OUT_OF_RANGE: "it is unlike anything that the model learnt from",
    Cause.THIN_HISTORY: "too little is known of where its money came from",
    Cause.REQUESTED: "the caller asked for a review",
    Cause.WITHDRAWN: "its block has left the chain",
}
_OF_THE_MODEL = (
    Cause.HIGH_MUTUAL_INFORMATION,
    Cause.OUT_OF_RANGE,
    Cause.BORDERLINE_PROBABILITY,
    Cause.HIGH_PROBABILITY,
)
_NOT_RULES = {
    EARLIER_VERDICT: "by its earlier verdict",
    OPEN_CASE: "by its open case",
    PAID_IN: "by its direction",
}
DONE = {Route.CLEAR: "cleared", Route.REVIEW: "held for review", Route.FLAG: "flagged"}


class Hit(NamedTuple):
    # Such as "sender", or "source" for the start of a path.
    party: str
    id: str
    listing: Listing
    # The entry is gone, or has been replaced.
    removed: bool = False

    def __str__(self) -> str:
        own = self.listing
        named = f"{own.name} ({self.id})" if own.name else self.id
        where = f"{'was' if self.removed else 'is'} on the {own.kind.lower()} list {own.list}"
        return f"{named} {where}" + f" ({own.reason})" * bool(own.reason)


def in_short(decision: Decision) -> str:
    """For a table's cell."""
    grounds, screening = decision.grounds or Grounds(0), decision.screening
    ruled = _NOT_RULES.get(grounds.rule, f"by the rule {grounds.rule}")
    words = _SHORT | {
        Cause.DENIED: f"on the list {grounds.list_name}",
        Cause.RULE: ruled,
        Cause.LOOK_ALIKE: f"only looks like {screening and screening.looks_like}",
    }
    spared = (
        f" {ruled}"
        if grounds.rule
        else f" by the list {grounds.list_name}" * bool(grounds.list_name)
    )
    parts = [", ".join(words[cause] for cause in decision.score.causes) or f"cleared{spared}"]
    parts += [f"alert: {', '.join(grounds.alerts)}"] * bool(grounds.alerts)
    parts += ["the score is only advisory here"] * bool(screening and screening.advisory)
    return "; ".join(parts)


def subject_of(decision: Decision) -> str:
    """The start of a sentence."""
    if (screening := decision.screening) is None:
        return "This transaction"
    if screening.transfer is None:
        return "This address"
    amount = written_amount(screening.transfer, screening.value)
    failed = "failed " * screening.transfer.failed
    return f"This {failed}{screening.direction.lower()} of {amount}"


def because(decision: Decision, hits: Sequence[Hit]) -> str:
    """What holds it, with facts about the money before the model's opinion."""
    causes = sorted(decision.score.causes, key=_OF_THE_MODEL.__contains__)
    return ", and ".join(_clause(cause, decision, hits) for cause in causes)


def hits_of(connection: Connection, decision: Decision) -> list[Hit]:
    """Its listed parties and sources today, and the entry that decided it if that is gone."""
    parties = _parties(decision)
    listed = policies.listings(connection, parties)
    found = [
        Hit(party, name, listing)
        for key, (party, name) in parties.items()
        for listing in listed.get(key, ())
        if party != "source" or listing.kind in TRACED_KINDS
    ]
    if (grounds := decision.grounds) and grounds.list_kind:
        version = decision.versions.lists
        then = past_listings.at(connection, grounds.list_name, grounds.list_kind, version, parties)
        found += (Hit(*parties[key], listing, removed=True) for key, listing in then.items())
    return sorted(found, key=lambda hit: hit.listing.kind is not ListKind.DENY)


def names_on(connection: Connection, exposures: Iterable[Exposure]) -> Listed:
    """The entries of the addresses on their paths."""
    paths = (path for own in exposures for path in (own.path, *(c.path for c in own.categories)))
    parties = {party for path in paths for hop in path for party in (hop.sender, hop.payee)}
    return policies.listings(connection, set(map(addresses.key, parties)))


def _parties(decision: Decision) -> dict[str, tuple[str, str]]:
    """By key: what each is to the decision, and how it is written."""
    named: list[tuple[str, str]] = []
    if own := decision.screening:
        if paid := own.transfer:
            named += ("sender", paid.sender), ("recipient", paid.payee), ("transaction", paid.hash)
        named.append(("address", own.address))
        paths = (own.exposure.path, *(category.path for category in own.exposure.categories))
        named += (("source", path[0].sender) for path in paths if path)
    named += ("customer", decision.subject_id), ("transaction", decision.transaction_id)
    return {addresses.key(name): (party, name) for party, name in reversed(named) if name}


def _clause(cause: Cause, decision: Decision, hits: Sequence[Hit]) -> str:
    grounds, screening = decision.grounds or Grounds(0), decision.screening
    probability = percent(decision.score.illicit_probability)
    exposure = screening.exposure if screening else Exposure()
    is_withdrawal = screening and screening.direction is Direction.WITHDRAWAL
    address = "its recipient" if is_withdrawal else "its address"
    match cause:
        case Cause.DENIED:
            own = (h for h in hits if h.listing.list == grounds.list_name and h.party != "source")
            hit = next(own, None)
            return (
                f"its {hit.party} {hit}" if hit else f"a party was on the list {grounds.list_name}"
            )
        case Cause.EXPOSURE:
            whose = "its recipient's" if is_withdrawal else "its"
            return f"{percent(exposure.share)} of {whose} money came from {_source(exposure, hits)}"
        case Cause.ADDRESS_EXPOSURE:
            return f"{address}'s exposure over all assets is {percent(exposure.address_share)}"
        case Cause.PAID_LISTED:
            categories = " and ".join(own.category for own in exposure.paid)
            return f"{address} has paid addresses listed as {categories}"
        case Cause.RULE if grounds.rule == EARLIER_VERDICT:
            return "an earlier verdict holds it"
        case Cause.RULE if grounds.rule == OPEN_CASE:
            return "its case was still open"
        case Cause.RULE if grounds.rule == PAID_IN:
            return "it pays an own wallet from outside, so it should be screened as a deposit"
        case Cause.RULE:
            return f"it matches the rule {grounds.rule}"
        case Cause.LOOK_ALIKE if screening:
            return (
                f"its recipient only looks like {screening.looks_like}, whom the customer has paid"
            )
        case Cause.WAITING:
            awaited = screening and screening.covered_by.waits_for
            return f"it had to wait for {awaited or 'its exposure to be worked out'}"
        case Cause.HIGH_PROBABILITY:
            return f"the model finds it {probability} likely to be illicit"
        case Cause.BORDERLINE_PROBABILITY:
            return f"the model's {probability} is too close to call"
    return _PLAIN[cause]


def _source(exposure: Exposure, hits: Sequence[Hit]) -> str:
    if not exposure.path:
        return "denied addresses"
    start = exposure.path[0].sender
    own = next((h.listing for h in hits if addresses.key(h.id) == addresses.key(start)), None)
    named = (own and own.name) or start
    listed = f" of the list {own.list}" if own else ""
    hops = f"{exposure.hops} hop{'s' * (exposure.hops != 1)}"
    return f"denied addresses, above all {named}{listed}, {hops} back"
