"""What a policy would have done to stored decisions."""

from collections import Counter, defaultdict
from typing import NamedTuple

from riskline.domain.batches import route_and_causes
from riskline.domain.decisions import Route
from riskline.domain.errors import quoted
from riskline.routing import stored, windows
from riskline.routing.router import route
from riskline.routing.rules import Policy
from riskline.store.backends.database import Database
from riskline.store.ledger.hits import Hit

# How many decisions a policy is tried on.
USUAL_TRIAL, LONGEST_TRIAL = 100_000, 1_000_000


class Trial(NamedTuple):
    before: Counter[Route]
    after: Counter[Route]
    # By rule: the decisions that it would have routed or alerted on, and those whose route it
    # would have changed.
    routed: Counter[str]
    changed: Counter[str]
    warnings: list[str]


def try_policy(database: Database, policy: Policy, count: int) -> Trial:
    """On the latest `count` decisions, which are also all that its windows see."""
    trial = Trial(Counter(), Counter(), Counter(), Counter(), [])
    known: dict[str, list[Hit]] = defaultdict(list)
    for _, facts in stored.latest(database, count) if policy.windows else ():
        for counted in windows.hits_of(policy.windows, facts):
            known[counted.hit.owner].append(counted.hit)

    matched, categories = set[str](), set[str]()
    for made, facts in stored.latest(database, count):
        own = list(windows.hits_of(policy.windows, facts))
        # A decision that came between the two readings is counted alone.
        windows.attach(facts, own, {c.hit.owner: known[c.hit.owner] or [c.hit] for c in own})
        codes, grounds = route(policy, facts, stored.listed_then(made))
        matched.update(r.name for r in policy.rules if facts.matching(r.conditions).possibly)
        for row, before in enumerate(made):
            after, _ = route_and_causes(codes[row])
            trial.before[before.score.route] += 1
            trial.after[after] += 1
            if row in grounds:
                trial.routed.update(filter(None, (grounds[row].rule, *grounds[row].alerts)))
                trial.changed[grounds[row].rule] += after is not before.score.route
            if exposure := before.screening and before.screening.exposure:
                categories.update(own.category for own in exposure.categories)
                categories.update(own.category for own in exposure.paid)

    tried = f"{trial.before.total():,} decisions"
    for name in (rule.name for rule in policy.rules if not trial.routed[rule.name]):
        trial.warnings.append(
            f"rule {quoted(name)} matched, but a list, exposure or an earlier rule always decided"
            if name in matched
            else f"rule {quoted(name)} matched none of the {tried}"
        )
    trial.warnings.extend(
        f"none of the {tried} has the category {quoted(name)}; check its spelling against the lists"
        for name in sorted(policy.categories - categories)
    )
    return trial
