"""Shares a row's margin among its features, by integrated gradients from the median row."""

import torch
from torch import Tensor, nn

from riskline.networks.head import Head
from riskline.networks.network import Network

_PATH_POINTS = 16


class Attribution(nn.Module):
    """The path is straight between embeddings, since gradients along raw values oscillate."""

    origin: Tensor
    shares: Tensor
    mean: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.head = network, Head(network)
        with torch.no_grad():
            self.register_buffer(
                "origin", network.embed(network.scaler(network.scaler.median[None]))
            )
        midpoints = (torch.arange(_PATH_POINTS) + 0.5) / _PATH_POINTS
        self.register_buffer("shares", midpoints[:, None])
        self.register_buffer("mean", torch.full((1, _PATH_POINTS), 1 / _PATH_POINTS))

    def forward(self, features: Tensor) -> Tensor:
        """(rows, features) to log-odds of the same shape."""
        scaler, first = self.network.scaler, self.network.hidden[0]
        weight = first.get_parameter("weight")
        change = self.network.embed(scaler(features)) - self.origin
        # Products cost less here than broadcasts and reductions.
        steps = self.shares @ nn.functional.linear(change, weight).reshape(1, -1)
        gradients = self.head.gradient(steps.reshape(-1, len(weight)) + first(self.origin))
        gradient = (self.mean @ gradients.reshape(_PATH_POINTS, -1)).reshape(-1, len(weight))
        by_channel = change * (gradient @ weight)
        count = len(scaler.median)
        by_feature = by_channel.reshape(-1, count, weight.shape[1] // count).sum(dim=2)
        return by_feature * (features != scaler.median)
