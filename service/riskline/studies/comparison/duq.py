"""DUQ: a class is a centroid, and a row is uncertain when it is near none (van Amersfoort 2020)."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from riskline.networks.network import Network
from riskline.training.dataset import Dataset
from riskline.training.measures import Judged
from riskline.training.progress import Advance
from riskline.training.recipe import Supervised
from riskline.training.supervised import minimise
from riskline.training.tuning import in_batches

CENTROID_SIZE = 10
SIGMA = 0.3
GAMMA = 0.9
LEARNING_RATE = 0.001
# The paper's weight for Ethereum; for Bitcoin it is 0.1.
PENALTY = 0.01


class Duq(nn.Module):
    counts: Tensor
    sums: Tensor

    def __init__(self, extractor: Network) -> None:
        super().__init__()
        self.extractor = extractor
        self.weight = nn.Parameter(torch.empty(2, CENTROID_SIZE, extractor.output.in_features))
        nn.init.kaiming_normal_(self.weight, nonlinearity="relu")
        self.register_buffer("counts", torch.ones(2, 1))
        self.register_buffer("sums", 0.05 * torch.randn(2, CENTROID_SIZE))

    def embed(self, inputs: Tensor) -> Tensor:
        """(rows, features) to (rows, classes, centroid size)."""
        return torch.einsum("rf,cef->rce", self.extractor.extract(inputs), self.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        """The logarithm of each class's RBF kernel, (rows, classes)."""
        offsets = self.embed(inputs) - self.sums / self.counts
        return -offsets.square().mean(dim=2) / (2 * SIGMA**2)

    def loss(self, inputs: Tensor, labels: Tensor, penalty: float) -> Tensor:
        inputs = inputs.detach().requires_grad_()
        kernels = self.forward(inputs).exp()
        (slope,) = torch.autograd.grad(kernels.sum(), inputs, create_graph=True)
        two_sided: Tensor = (slope.norm(dim=1) - 1).square().mean()
        targets = nn.functional.one_hot(labels, 2).float()
        return nn.functional.binary_cross_entropy(kernels, targets) + penalty * two_sided

    def move_centroids(self, inputs: Tensor, labels: Tensor) -> None:
        members = nn.functional.one_hot(labels, 2).float().unsqueeze(2)
        with torch.no_grad():
            # A class that many batches in a row lack keeps its centroid, and never reaches 0/0.
            step = (1 - GAMMA) * members.amax(dim=0)
            self.counts.lerp_(members.sum(dim=0), step)
            self.sums.lerp_((members * self.embed(inputs)).sum(dim=0), step)


def duq(
    extractor: Network,
    train: Dataset,
    test: Dataset,
    schedule: Supervised,
    advance: Advance,
    penalty: float = PENALTY,
) -> Judged:
    model = Duq(extractor)
    minimise(
        lambda inputs, labels: model.loss(inputs, labels, penalty),
        model.parameters(),
        extractor.scaler(torch.from_numpy(train.features)),
        torch.from_numpy(train.labels).long(),
        schedule.model_copy(update={"learning_rate": LEARNING_RATE}),
        advance,
        after_step=model.move_centroids,
    )
    logs = in_batches(lambda raw: model(extractor.scaler(raw)), test.features).astype(np.float64)
    margin = logs[:, 1] - logs[:, 0]
    return Judged(test.labels, expit(margin), margin >= 0, -np.expm1(logs.max(axis=1)))
