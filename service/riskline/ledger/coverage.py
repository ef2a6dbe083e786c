"""What each row's history rests on, and the traces that must be made before it is known."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from riskline.domain.coverage import Coverage, History, Reach
from riskline.domain.transfers import Direction, Transfer
from riskline.ledger.exposure import roles
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection
from riskline.store.ledger.taints import DENIED
from riskline.store.sources import followers, traces
from riskline.store.sources.followers import Cursor
from riskline.store.sources.traces import Job


class Coverages(NamedTuple):
    # None where no source reads the row's chain.
    rows: list[Coverage | None]
    unasked: list[Job]


def read(connection: Connection, viewpoints: Sequence[Viewpoint], reach: Reach) -> Coverages:
    found = Coverages([None] * len(viewpoints), [])
    read_chains = reach.fetched | reach.followed
    # Nothing is worth waiting for once a transfer has left the chain.
    rows = {n: v for n, v in enumerate(viewpoints) if v.chain in read_chains and not v.withdrawn}
    if not rows:
        return found
    cursors = followers.every(connection)
    role_of = roles.of_accounts(connection, {own.account for own in rows.values()})
    jobs = {n: Job(v.address, v.chain, v.time, _deposit(v)) for n, v in rows.items()}
    made = traces.among(connection, {job.key for job in jobs.values()})
    for index, viewpoint in rows.items():
        chain, job = viewpoint.chain, jobs[index]
        if DENIED in role_of[viewpoint.account].categories:
            found.rows[index] = Coverage(History.LISTED, traced=1.0)
        elif chain in reach.followed and (awaited := _of_the_follower(job, cursors)):
            found.rows[index] = Coverage(History.MISSING, waits_for=awaited)
        elif chain not in reach.fetched:
            found.rows[index] = Coverage(History.FOLLOWED)
        elif job.key in made:
            found.rows[index] = made[job.key]
        else:
            found.rows[index] = Coverage(History.MISSING, waits_for=traces.NOT_BEGUN)
            found.unasked.append(job)
    return found


def _deposit(viewpoint: Viewpoint) -> Transfer | None:
    return viewpoint.transfer if viewpoint.direction is Direction.DEPOSIT else None


def _of_the_follower(job: Job, cursors: Mapping[str, Cursor]) -> str:
    """What the row waits for. A deposit waits for its block, and any other for a working node."""
    if (cursor := cursors.get(job.chain)) is None:
        return f"the first block of {job.chain} to be read"
    if job.deposit and cursor.point.has_reached(job.deposit):
        return ""
    if cursor.problem:
        return f"a node that works: {cursor.problem}"
    if job.deposit:
        return f"its block to be final; {job.chain} is read up to block {cursor.block}"
    return f"the reading of {job.chain} to catch up" * cursor.is_catching_up
