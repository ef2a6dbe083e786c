"""Money that arrives and leaves in one moment.

Order inside a transaction says nothing, and many sources give none inside a block. So an account
that receives and sends an asset in one moment, a relay, passes on what it received then.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from riskline.domain.addresses import NOBODY
from riskline.ledger.exposure.holdings import NONE, Moment, Share, moments, moves_something
from riskline.store.backends.database import Connection
from riskline.store.ledger import accounts, policies, taints
from riskline.store.ledger.pages import BEFORE_TIME, Wanted
from riskline.store.ledger.taints import Flow, Taint

# A sender and a payee.
_Link = tuple[str, str]


def relayed_assets(moment: Moment) -> set[str]:
    if not (moment.receipts and moment.payments):
        return set()
    sent = {flow.transfer.asset for flow in moment.payments if moves_something(flow.transfer)}
    return sent.intersection(flow.transfer.asset for flow in moment.receipts)


def connected(
    connection: Connection, account: str, time: int, asset: str
) -> tuple[set[str], list[Flow]]:
    """The relays that are joined to this one through others, and all their flows of the asset."""
    relays: set[str] = set()
    flows: dict[str, Flow] = {}
    asked = frontier = {account}
    while frontier:
        listed = policies.listings(connection, list(map(accounts.key_of, frontier)))
        wanted = [
            Wanted(one, before=BEFORE_TIME, after=time - 1, through=time)
            for one in frontier
            if accounts.key_of(one) not in listed and accounts.key_of(one) != NOBODY
        ]
        neighbours: set[str] = set()
        for page in taints.HISTORIES.pages(connection, wanted, 1):
            for moment in (own for own in moments(page) if asset in relayed_assets(own)):
                relays.add(page.account)
                for flow in moment.receipts + moment.payments:
                    if flow.transfer.asset == asset and moves_something(flow.transfer):
                        flows[flow.identity] = flow
                        neighbours.update(accounts.of_parties(flow.transfer))
        frontier = neighbours - asked
        asked = asked | frontier
    return relays, list(flows.values())


def solve(relays: Collection[str], flows: Collection[Flow]) -> dict[str, Taint | None]:
    """The taint of each flow that a relay sent. Of the flows' taints it reads only `own`."""
    links: dict[_Link, list[Flow]] = defaultdict(list)
    for flow in sorted(flows, key=lambda flow: flow.identity):
        links[accounts.of_parties(flow.transfer)].append(flow)
    gross = {link: sum(flow.transfer.amount for flow in own) for link, own in sorted(links.items())}
    reached = _reached(relays, links)
    net, circles = _without_circles(gross, reached)
    shares = _shares(links, net, reached)

    # Money that went round carries the largest share that it met, or a round trip would wash it.
    tainted = {link: net[link] * shares[link[0]].part for link in links if link[0] in reached}
    sources = {account: share.source for account, share in shares.items()}
    for amount, circle in circles:
        worst = max(shares[account] for account in circle)
        for link in pairwise(circle):
            tainted[link] += amount * worst.part
            sources[link[0]] = sources[link[0]] or worst.source

    solved: dict[str, Taint | None] = {}
    for link, own in links.items():
        for identity, transfer, before in own if link[0] in relays else ():
            # Rounded up, so that taint never fades out within a moment.
            amount = math.ceil(transfer.amount * tainted.get(link, NONE) / gross[link])
            mine = before or Taint(0, "")
            source = sources.get(link[0], "")
            now = mine._replace(amount=max(amount, mine.own), source=source, relayed=True)
            solved[identity] = now if now.amount else None
    return solved


def _reached(relays: Collection[str], links: Mapping[_Link, list[Flow]]) -> set[str]:
    """The relays that had taint before this moment, and those that any tainted money can get to."""
    payees: dict[str, list[str]] = defaultdict(list)
    waiting: list[str] = []
    for (sender, payee), flows in links.items():
        payees[sender].append(payee)
        if any(flow.taint and flow.taint.own for flow in flows):
            waiting += sender, payee
    reached: set[str] = set()
    while waiting:
        if (account := waiting.pop()) in relays and account not in reached:
            reached.add(account)
            waiting += payees[account]
    return reached


def _without_circles(
    gross: Mapping[_Link, int], reached: Collection[str]
) -> tuple[dict[_Link, int], list[tuple[int, list[str]]]]:
    """What each link moved on balance, and each amount that only went round, with its way."""
    net, circles = dict(gross), []
    while True:
        try:
            _order(net, reached).prepare()
        except CycleError as error:
            circle: list[str] = error.args[1]
            amount = min(net[link] for link in pairwise(circle))
            for link in pairwise(circle):
                net[link] -= amount
            circles.append((amount, circle))
        else:
            return net, circles


def _order(net: Mapping[_Link, int], reached: Collection[str]) -> TopologicalSorter[str]:
    order = TopologicalSorter[str](dict.fromkeys(sorted(reached), ()))
    for (sender, payee), amount in net.items():
        if amount and sender in reached and payee in reached:
            order.add(payee, sender)
    return order


def _shares(
    links: Mapping[_Link, list[Flow]], net: Mapping[_Link, int], reached: Collection[str]
) -> dict[str, Share]:
    """What each relay passes on: its receipts of the moment, and its own money for the rest."""
    into: dict[str, list[_Link]] = defaultdict(list)
    out_of: dict[str, list[_Link]] = defaultdict(list)
    for link in links:
        out_of[link[0]].append(link)
        into[link[1]].append(link)
    shares: dict[str, Share] = {}
    for account in _order(net, reached).static_order():
        before = _own_share([flow for link in out_of[account] for flow in links[link]])
        arrived = [
            (net[link] * (shares.get(link[0]) or _own_share(links[link])).part, link)
            for link in into[account]
            if net[link]
        ]
        received = sum(net[link] for link in into[account])
        sent = sum(net[link] for link in out_of[account])
        tainted = sum(part for part, _ in arrived) + before.part * max(sent - received, 0)
        shares[account] = before
        if tainted > before.part * max(received, sent):
            heaviest = max(links[max(arrived)[1]], key=lambda flow: flow.transfer.amount)
            shares[account] = Share(tainted / max(received, sent), heaviest.identity)
    return shares


def _own_share(payments: list[Flow]) -> Share:
    """Their sender's share before this moment."""
    own = [flow.taint for flow in payments if flow.taint and flow.taint.own]
    if not own:
        return Share()
    whole = sum(flow.transfer.amount for flow in payments)
    return Share(Fraction(sum(taint.own for taint in own), whole), own[0].own_source)
