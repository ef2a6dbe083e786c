"""What the simulation needs of a model, and the table model that provides it."""

import math
from typing import NamedTuple, Protocol

from riskline.domain.arrays import Float32s, Indices
from riskline.networks.network import Network
from riskline.networks.sweep import Sweep
from riskline.studies.active.strategies import Sampler
from riskline.studies.comparison.baselines import DROPOUT, dropout_margins
from riskline.training import pipeline
from riskline.training.dataset import Dataset
from riskline.training.progress import silent
from riskline.training.recipe import Recipe, Supervised
from riskline.training.splits import Split
from riskline.training.tuning import in_batches

# The temporal-GCN paper's settings for MC-AA.
EPS_MAX = 0.1
SWEEP_STEPS = 10


class Fitted(Protocol):
    def test_margins(self) -> Float32s:
        """The plain log-odds of each test row."""

    def samples(self, sampler: Sampler, rows: Indices) -> Float32s:
        """Log-odds of some pool rows, (rows, samples)."""


class Learner(Protocol):
    recipe: Recipe
    pool: Dataset
    test: Dataset
    split_description: str
    # Differs whenever the data does.
    digest: str

    def fit(self, rows: Indices) -> Fitted:
        """A new model that has seen the labels of these pool rows, and no others."""


class TableLearner:
    def __init__(self, recipe: Recipe, split: Split) -> None:
        train, validation, self.test, self.split_description = pipeline.apply_filter(recipe, split)
        # Nothing is tuned, so validation rows join the pool, as they do in the paper.
        self.pool = train.followed_by(validation)
        self.recipe, self.digest = recipe, self.pool.digest() + self.test.digest()

    def fit(self, rows: Indices) -> Fitted:
        recipe, fit = self.recipe, self.recipe.fit
        if isinstance(fit, Supervised):
            # As many steps as on the whole pool, so that few labels do not also mean few steps.
            whole, part = (math.ceil(len(given) / fit.batch_size) for given in (self.pool, rows))
            fit = fit.model_copy(update={"epochs": round(fit.epochs * whole / part)})
        recipe = recipe.model_copy(update={"fit": fit})
        return _FittedTable(self, pipeline.fit(recipe, self.pool.take(rows), silent, DROPOUT))


class _FittedTable(NamedTuple):
    learner: TableLearner
    network: Network

    def test_margins(self) -> Float32s:
        network = self.network
        return in_batches(lambda x: network.margin(network.scaler(x)), self.learner.test.features)

    def samples(self, sampler: Sampler, rows: Indices) -> Float32s:
        features = self.learner.pool.features[rows]
        if sampler is Sampler.MC_DROPOUT:
            return dropout_margins(self.network, features)
        # A sweep always includes zero, so an even count is every other point of a finer one.
        return in_batches(Sweep(self.network, EPS_MAX, 2 * SWEEP_STEPS - 1), features)[:, ::2]
