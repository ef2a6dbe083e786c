"""DUE: a sparse Gaussian process on a network's features (van Amersfoort 2021)."""

import warnings

import gpytorch
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from riskline.engines.uncertainty import summarise
from riskline.networks.network import Network
from riskline.training.dataset import Dataset
from riskline.training.measures import Judged, by_information
from riskline.training.progress import Advance
from riskline.training.recipe import Supervised
from riskline.training.supervised import minimise
from riskline.training.tuning import in_batches

INDUCING_POINTS = 15
_SAMPLES = 200
_INITIAL_ROWS = 1000
_CLASSES = torch.Size([2])


class Process(gpytorch.models.ApproximateGP):  # type: ignore[misc]
    """One latent function for each class."""

    def __init__(self, inducing: Tensor, lengthscale: Tensor) -> None:
        belief = gpytorch.variational.CholeskyVariationalDistribution(len(inducing), _CLASSES)
        strategy = gpytorch.variational.VariationalStrategy(self, inducing, belief)
        super().__init__(gpytorch.variational.IndependentMultitaskVariationalStrategy(strategy, 2))
        kernel = gpytorch.kernels.RBFKernel(batch_shape=_CLASSES)
        kernel.lengthscale = lengthscale
        self.constant = gpytorch.means.ConstantMean(batch_shape=_CLASSES)
        self.kernel = gpytorch.kernels.ScaleKernel(kernel, batch_shape=_CLASSES)

    def forward(self, features: Tensor) -> object:
        return gpytorch.distributions.MultivariateNormal(
            self.constant(features), self.kernel(features)
        )


def due(
    extractor: Network, train: Dataset, test: Dataset, schedule: Supervised, advance: Advance
) -> Judged:
    inputs = extractor.scaler(torch.from_numpy(train.features))
    process = _initial_process(extractor, inputs)
    likelihood = gpytorch.likelihoods.SoftmaxLikelihood(num_classes=2, mixing_weights=False)
    elbo = gpytorch.mlls.VariationalELBO(likelihood, process, num_data=len(train))

    def loss(batch: Tensor, labels: Tensor) -> Tensor:
        bound: Tensor = elbo(process(extractor.extract(batch)), labels)
        return -bound

    parameters = [*extractor.parameters(), *process.parameters()]
    minimise(loss, parameters, inputs, torch.from_numpy(train.labels).long(), schedule, advance)
    process.eval()
    # Every row takes the same draws, so that sampling noise does not reorder rows.
    noise = torch.randn(_SAMPLES // 2)
    noise = torch.cat([noise, -noise])

    def margins(raw: Tensor) -> Tensor:
        latent = process(extractor.extract(extractor.scaler(raw)))
        spread = latent.variance.sum(dim=1, keepdim=True).sqrt()
        sampled: Tensor = latent.mean.diff(dim=1) + spread * noise
        return sampled

    return by_information(test.labels, summarise(in_batches(margins, test.features)))


def _initial_process(extractor: Network, inputs: Tensor) -> Process:
    with torch.no_grad():
        features = extractor.extract(inputs[torch.randperm(len(inputs))[:_INITIAL_ROWS]])
    # Data with few distinct rows repeats a centre, which GPyTorch's jitter allows.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(INDUCING_POINTS, random_state=int(torch.randint(2**31 - 1, ())))
        centres = torch.from_numpy(clusters.fit(features.numpy()).cluster_centers_)
    return Process(centres, torch.pdist(features).mean().clamp(min=1e-3))
