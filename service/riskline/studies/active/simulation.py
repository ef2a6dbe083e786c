"""The loop: train, test, ask for a batch of labels, and again."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from riskline.domain.arrays import Indices
from riskline.domain.errors import InvalidInputError
from riskline.studies.active.journal import Journal, Round
from riskline.studies.active.learners import Learner
from riskline.studies.active.strategies import RANDOM, Sampler, Strategy, highest, informativeness
from riskline.training import measures, pipeline
from riskline.training.progress import Advance, silent

FULL = "full"
# The paper labels 2,000 of 29,894 rows at a time.
_DEFAULT_BATCHES = 15
_SMALLEST_BATCH = 10


class Plan(NamedTuple):
    strategies: list[Strategy]
    seeds: int
    # Rows labelled at a time. None takes a fifteenth of the pool.
    batch: int | None = None
    # None goes on until the pool is used up.
    rounds: int | None = None


class Study(NamedTuple):
    plan: Plan
    pool: int
    # Whether the next batch would have labelled the whole pool.
    exhausted: bool
    # By run, seed and round. The runs are FULL, RANDOM and each strategy's name.
    rounds: dict[str, list[list[Round]]]


def simulate(learner: Learner, plan: Plan, out: Path, advance: Advance = silent) -> Study:
    """Goes on from what `out` holds. Seeds, rounds and strategies may be added later."""
    pool = len(learner.pool)
    batch = plan.batch or max(round(pool / _DEFAULT_BATCHES), _SMALLEST_BATCH)
    _check(learner, plan, batch)
    # The whole pool is the last point of every curve, and is trained once for each seed.
    possible = round(pool / batch) - 1
    count = min(plan.rounds or possible, possible)
    recipe = learner.recipe.model_dump(mode="json", include={"network", "graph", "fit"})
    journal = Journal(out, {"recipe": recipe, "data": learner.digest, "batch": batch})

    runs = {FULL: None, RANDOM: None} | {item.name: item for item in plan.strategies}
    titles = {FULL: "All labels", RANDOM: "Random"} | {s.name: s.title for s in plan.strategies}
    wanted = {name: 1 if name == FULL else count for name in runs}
    found = {n: [journal.read(n, seed)[: wanted[n]] for seed in range(plan.seeds)] for n in runs}
    done, total = sum(len(r) for run in found.values() for r in run), sum(wanted.values())
    for seed in range(plan.seeds):
        shuffled = np.random.default_rng(seed).permutation(pool)
        for name, strategy in runs.items():
            rounds = found[name][seed]
            first = shuffled if name == FULL else shuffled[:batch]
            while len(rounds) < wanted[name]:
                stage = f"Seed {seed + 1} of {plan.seeds}: {titles[name]}"
                advance(stage, done / (total * plan.seeds))
                labelled = np.sort([*first, *_acquired(rounds)])
                rounds.append(_round(learner, strategy, labelled, batch, seed))
                journal.write(name, seed, rounds)
                done += 1
    return Study(plan._replace(batch=batch), pool, count == possible, found)


def _acquired(rounds: list[Round]) -> Iterator[int]:
    return (row for earlier in rounds for row in earlier.wanted)


def _round(
    learner: Learner, strategy: Strategy | None, labelled: Indices, batch: int, seed: int
) -> Round:
    """Seeded by itself, so that a resumed study gives what an unbroken one does."""
    random = np.random.default_rng([seed, len(labelled)])
    unlabelled = np.setdiff1d(np.arange(len(learner.pool)), labelled)
    with pipeline.repeatable(int(random.integers(2**31)), learner.pool):
        started = time.perf_counter()
        fitted = learner.fit(labelled)
        trained = time.perf_counter()
        scores = np.zeros(len(unlabelled))
        if strategy is not None:
            samples = fitted.samples(strategy.sampler, unlabelled)
            scores = informativeness(strategy.acquisition, samples)
        wanted = unlabelled[highest(scores, batch, random)]
        chosen = time.perf_counter()
        judged = measures.by_confidence(learner.test.labels, expit(fitted.test_margins()))
    return Round(
        labels=len(labelled),
        f1=measures.figures(judged, 0)["f1"] or 0.0,
        accuracy=1 - float(judged.wrong.mean()),
        training_seconds=trained - started,
        wanted=wanted.tolist(),
        choosing_seconds=chosen - trained,
    )


def _check(learner: Learner, plan: Plan, batch: int) -> None:
    pool, graph = len(learner.pool), learner.recipe.graph
    if not _SMALLEST_BATCH <= batch <= pool // 3:
        raise InvalidInputError(
            f"a batch of {batch:,} does not suit a pool of {pool:,} labelled rows; "
            f"give a --batch from {_SMALLEST_BATCH} to a third of the pool"
        )
    if not learner.test.labels.any():
        raise InvalidInputError(
            f"the test part ({learner.split_description}) has no illicit row, so it has no F1; "
            "split another way"
        )
    samplers = {strategy.sampler for strategy in plan.strategies}
    if graph and not graph.dropout and Sampler.MC_DROPOUT in samplers:
        raise InvalidInputError("MC-dropout needs graph.dropout above 0; or give --sampler mc-aa")
