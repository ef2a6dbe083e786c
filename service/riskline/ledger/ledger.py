"""The ledger as a stage: it records under a short lock, and reads outside it."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from riskline.domain import addresses, chains, released
from riskline.domain.batches import Question
from riskline.domain.coverage import NO_REACH, Coverage, Reach
from riskline.domain.decisions import Decision, Exposure, Screening
from riskline.domain.features import FeatureSet
from riskline.domain.reports import corrects
from riskline.domain.transfers import Direction, Source, Transfer
from riskline.ledger import coverage, history, recording
from riskline.ledger.exposure import following, reading
from riskline.ledger.history import Summary
from riskline.ledger.valuing import Valuer
from riskline.ledger.viewpoint import Viewpoint
from riskline.store.backends.database import Connection, Database
from riskline.store.ledger import accounts, assets, state, transfers
from riskline.store.ledger.state import State
from riskline.store.ledger.transfers import Change, Row
from riskline.store.sources import traces
from riskline.telemetry.metrics import Metrics

# In transfers read. Deposits wait for a step, so it is short.
_BACKLOG_IN_A_STEP = 256

# What a screening has from the model, the policy and the sources of its time.
_KEPT_FROM_THEN = (
    "looks_like",
    "ruled_illicit",
    "paid_in",
    "tallies",
    "advisory",
    "calibrated",
    "totals",
    "coverage",
    "ruling",
)
_EXPOSURE = "exposure to catch up with a change"

_Result = TypeVar("_Result")


class Known(NamedTuple):
    screening: Screening
    # Each in the order of its names, and empty unless it was asked for.
    totals: list[float]
    habits: list[float]


class Answers(NamedTuple):
    # None where a long history must be summarised first.
    known: list[Known | None]
    viewpoints: list[Viewpoint]
    state: State
    summaries: list[Summary]
    unasked: list[traces.Job]


class Ledger:
    def __init__(self, database: Database, metrics: Metrics, reach: Reach = NO_REACH) -> None:
        self.database, self._metrics, self.reach = database, metrics, reach
        self._valuer = 0, Valuer()

    def record(self, reports: Sequence[Transfer]) -> int:
        """Returns how many transfers were new."""
        if not reports:
            return 0
        with self.database.read() as connection:
            valuer = self.valuer(connection)
        for transfer in reports:
            valuer.check(transfer)
        return self._record(list(map(Row.of, map(valuer.in_known_units, reports)))).added

    def record_and_place(self, questions: Sequence[Question], valuer: Valuer) -> list[Viewpoint]:
        """Records their transfers, and says where the ledger has each question.

        A withdrawal is left out until it is cleared, or its retries would count as clean money.
        """
        rows = _rows(questions, valuer)
        for row in rows.values():
            valuer.check(row.transfer)
        on_chain = [row for index, row in rows.items() if _has_happened(questions[index])]
        standing = self._record(on_chain).standing if on_chain else {}
        if len(on_chain) == len(questions):
            return _viewpoints(questions, rows, standing, {})
        with self.database.read() as connection:
            return place(connection, questions, valuer)

    def answer(
        self,
        connection: Connection,
        questions: Sequence[Question],
        viewpoints: list[Viewpoint],
        sets: Collection[FeatureSet],
    ) -> Answers:
        """Its cost is bounded by the number of questions."""
        now = state.read(connection)
        read = history.read(connection, viewpoints, sets, to_the_end=False)
        valuer = self.valuer(connection, now)
        exposures = reading.exposures(connection, viewpoints, now, valuer)
        known = _known(questions, viewpoints, read, exposures, valuer)
        covered = coverage.read(connection, viewpoints, self.reach)
        if any(covered.rows):
            known = list(map(_with_coverage, known, covered.rows))
        return Answers(known, viewpoints, now, read.summaries, covered.unasked)

    def awaited(self, questions: Sequence[Question]) -> list[str]:
        """What each would wait for now, if anything. It asks for the traces that they lack."""
        if not questions:
            return []
        with self.database.read() as connection:
            now = state.read(connection)
            valuer = self.valuer(connection, now)
            viewpoints = place(connection, questions, valuer)
            exposures = reading.exposures(connection, viewpoints, now, valuer)
            covered = coverage.read(connection, viewpoints, self.reach)
        self.ask_for(covered.unasked)
        return [
            (own and own.waits_for) or _EXPOSURE * exposure.catching_up
            for own, exposure in zip(covered.rows, exposures, strict=True)
        ]

    def ask_for(self, jobs: Sequence[traces.Job]) -> None:
        if jobs:
            self.database.write(partial(traces.ask, jobs=jobs), synced=False)

    def keep(self, made: Sequence[Summary]) -> None:
        if made:
            self.under_lock(partial(history.keep, made=made), synced=False)

    def summarise_step(self, viewpoint: Viewpoint) -> bool:
        """One page of a long history. Returns whether the viewpoint is still out of reach."""
        with self.database.read() as connection:
            [found], made = history.read(connection, [viewpoint], (), to_the_end=False)
        self.keep(made)
        return found is None

    def catch_up_step(self) -> bool:
        """Returns whether there was a backlog."""
        with self.database.read() as connection:
            if state.read(connection).backlog_time is None:
                return False
        return self.under_lock(partial(following.step, budget=_BACKLOG_IN_A_STEP), synced=False)

    def valuer(self, connection: Connection, now: State | None = None) -> Valuer:
        now = now or state.read(connection)
        if (last := self._valuer)[0] != now.assets_version:
            self._valuer = last = now.assets_version, stored_valuer(connection)
        return last[1]

    def record_within(self, connection: Connection, reports: Sequence[Transfer]) -> None:
        """For a caller that holds the lock, and commits more with them."""
        rows = list(map(Row.of, map(self.valuer(connection).in_known_units, reports)))
        self._metrics.recorded.inc(recording.record(connection, rows).added)

    def _record(self, rows: list[Row]) -> Change:
        change = self.under_lock(partial(recording.record, rows=rows))
        self._metrics.recorded.inc(change.added)
        return change

    def under_lock(self, work: Callable[[Connection], _Result], *, synced: bool = True) -> _Result:
        taken = 0.0

        def write(connection: Connection) -> _Result:
            nonlocal taken
            state.hold(connection)
            taken = time.perf_counter()
            return work(connection)

        result = self.database.write(write, synced=synced)
        self._metrics.ledger_lock_seconds.inc(time.perf_counter() - taken)
        return result


def stored_valuer(connection: Connection) -> Valuer:
    return Valuer(assets.added(connection), assets.every_price(connection))


def screenings_now(
    connection: Connection, then: Sequence[Screening], valuer: Valuer
) -> list[Screening]:
    """Earlier decisions' screenings, with today's exposure."""
    questions = [Question.of(one) for one in then]
    now = state.read(connection)
    viewpoints = place(connection, questions, valuer)
    exposures = reading.exposures(connection, viewpoints, now, valuer)
    return [
        _screening(question, viewpoint, one.history_length, one.funded, exposure, valuer)._replace(
            **{name: getattr(one, name) for name in _KEPT_FROM_THEN}
        )
        for question, viewpoint, one, exposure in zip(
            questions, viewpoints, then, exposures, strict=True
        )
    ]


def look_up(connection: Connection, questions: Sequence[Question]) -> list[Known]:
    """Of addresses. It stores nothing, and reads histories of any length."""
    valuer = stored_valuer(connection)
    viewpoints = place(connection, questions, valuer)
    read = history.read(connection, viewpoints, list(FeatureSet), to_the_end=True)
    exposures = reading.exposures(connection, viewpoints, state.read(connection), valuer)
    return list(filter(None, _known(questions, viewpoints, read, exposures, valuer)))


def place(connection: Connection, questions: Sequence[Question], valuer: Valuer) -> list[Viewpoint]:
    """Where the ledger has each question. It records nothing."""
    rows = _rows(questions, valuer)
    identities = [row.identity for row in rows.values()]
    standing: dict[str, Transfer | None] = {**transfers.standing(connection, identities)}
    standing |= dict.fromkeys(transfers.withdrawn_among(connection, identities))
    return _viewpoints(questions, rows, standing, _usual_chains(connection, questions))


def _rows(questions: Sequence[Question], valuer: Valuer) -> dict[int, Row]:
    return {
        index: Row.of(valuer.in_known_units(question.transfer))
        for index, question in enumerate(questions)
        if question.transfer
    }


def _has_happened(question: Question) -> bool:
    reported = question.transfer is not None and question.transfer.source > Source.TABLE
    return question.direction is Direction.DEPOSIT or (reported and not question.planned)


def withdrawn_among(connection: Connection, made: Iterable[Decision]) -> set[str]:
    """The ids of the decisions whose transfers have left the chain, or turned out failed."""
    identities = {
        decision.id: released.upgraded(decision.screening.transfer).identity.hex()
        for decision in made
        if decision.screening and decision.screening.transfer
        if not decision.screening.transfer.failed
    }
    gone = transfers.withdrawn_among(connection, identities.values())
    gone |= {
        key
        for key, own in transfers.standing(connection, identities.values()).items()
        if own.failed
    }
    return {key for key, identity in identities.items() if identity in gone}


def _usual_chains(connection: Connection, questions: Sequence[Question]) -> dict[str, str]:
    """For each address that is asked about on no chain: its form's, unless only another has it."""
    asked = {own.address for own in questions if not (own.transfer or own.chain)}
    active: dict[str, list[str]] = {}
    for account in accounts.with_keys(connection, set(map(addresses.key, asked))):
        active.setdefault(accounts.key_of(account), []).append(accounts.chain_of(account))
    usual = {address: addresses.lenient(address).chain or chains.ETHEREUM for address in asked}
    return {
        address: chain if chain in (own := active.get(addresses.key(address), [chain])) else own[0]
        for address, chain in usual.items()
    }


def _viewpoints(
    questions: Sequence[Question],
    rows: Mapping[int, Row],
    standing: Mapping[str, Transfer | None],
    usual_chains: Mapping[str, str],
) -> list[Viewpoint]:
    found = []
    for index, question in enumerate(questions):
        if row := rows.get(index):
            stands = standing.get(row.identity, row.transfer)
            transfer = stands or row.transfer
            own = Viewpoint(
                account=row.sender if question.address == transfer.sender else row.payee,
                address=question.address,
                chain=row.chain,
                transfer=transfer,
                identity=row.identity,
                direction=question.direction,
                time=transfer.time,
                withdrawn=stands is None or stands.failed > row.transfer.failed,
                unrecorded=row.identity not in standing,
            )
        else:
            chain = question.chain or usual_chains[question.address]
            address = addresses.lenient(question.address).on(chain)
            own = Viewpoint(accounts.named(address, chain), address, chain)
        found.append(own)
    return found


def _known(
    questions: Sequence[Question],
    viewpoints: Sequence[Viewpoint],
    read: history.Reading,
    exposures: Sequence[Exposure],
    valuer: Valuer,
) -> list[Known | None]:
    return [
        found
        and Known(
            _screening(question, viewpoint, found.length, found.funded, exposure, valuer),
            found.totals,
            found.habits,
        )
        for question, viewpoint, found, exposure in zip(
            questions, viewpoints, read.rows, exposures, strict=True
        )
    ]


def _with_coverage(known: Known | None, covered: Coverage | None) -> Known | None:
    return known and known._replace(screening=known.screening._replace(coverage=covered))


def _screening(
    question: Question,
    viewpoint: Viewpoint,
    length: int,
    funded: bool,
    exposure: Exposure,
    valuer: Valuer,
) -> Screening:
    transfer = question.transfer and valuer.in_known_units(question.transfer)
    given_usd = question.value_usd
    if transfer and viewpoint.transfer and corrects(viewpoint.transfer, transfer):
        transfer, given_usd = viewpoint.transfer, None
    return Screening(
        address=viewpoint.address,
        transfer=transfer,
        direction=question.direction,
        history_length=length,
        exposure=exposure,
        chain=viewpoint.chain,
        value=transfer and valuer.value(transfer, given_usd),
        withdrawn=viewpoint.withdrawn,
        planned=question.planned,
        funded=funded,
    )
