"""The MC-AA sweep as one forward pass: raw features, gradient sign, then every margin."""

import torch
from torch import Tensor, nn

from riskline.networks.head import Head
from riskline.networks.network import Network, PeriodicEmbedding

# A probability moves a quarter as far as its margin at most, and parity allows it 1e-4.
_MARGIN_ERROR = 2e-4
# Of the margin's whole movement, from which a small mutual information takes its digits.
_RELATIVE_ERROR = 1e-3


class Sweep(nn.Module):
    def __init__(self, network: Network, eps_max: float, steps: int) -> None:
        super().__init__()
        half = steps // 2
        eps = torch.arange(-half, half + 1, dtype=torch.float64) * eps_max / half
        self.scaler = network.scaler
        self.path = (
            _LinearPath(network, eps)
            if network.embedding is None
            else _PeriodicPath(network, network.embedding, eps)
        )

    def forward(self, features: Tensor) -> Tensor:
        """(rows, features) to margins, (rows, steps)."""
        # Both paths differentiate the margin: a confident row's loss gradient is 0 in float32.
        return self.path.forward(self.scaler(features))


class _LinearPath(nn.Module):
    """W(x + eps s) = Wx + eps Ws, so the first layer runs twice instead of once for each eps."""

    line: Tensor

    def __init__(self, network: Network, eps: Tensor) -> None:
        super().__init__()
        self.first, self.head = network.hidden[0], Head(network)
        self.register_buffer("line", torch.stack([torch.ones_like(eps), eps], dim=1).float())

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.first.get_parameter("weight")
        first = self.first(inputs)
        signs = (self.head.gradient(first) @ weight).sign()
        # One product costs less than a broadcast multiplication and an addition.
        ends = torch.stack([first, nn.functional.linear(signs, weight)]).flatten(1)
        values = (self.line @ ends).relu().reshape(-1, len(weight)).T
        # With a column for each point, odd layer widths waste no vector lanes.
        for layer in self.head.layers:
            bias = layer.get_parameter("bias")[:, None]
            values = torch.addmm(bias, layer.get_parameter("weight"), values).relu()
        return (self.head.direction @ values + self.head.offset).reshape(len(self.line), -1).T


class _PeriodicPath(nn.Module):
    """sin(a + eps s f) - sin(a) = |s| sin(a) (cos(eps f) - 1) + s cos(a) sin(eps f), for a sign s.

    So the sines and cosines are taken once. Over the steps, those curves in eps are close to
    mixes of a few basis curves, so the first layer runs once for each of these instead of once
    for each eps. Tensors are (features, channels, rows), which spares the large transposes.
    """

    frequency: Tensor
    phase: Tensor
    of_sines: Tensor
    of_cosines: Tensor
    basis: Tensor

    def __init__(self, network: Network, embedding: PeriodicEmbedding, eps: Tensor) -> None:
        super().__init__()
        self.first, self.head = network.hidden[0], Head(network)
        # One more wave, whose cosine is always 1, carries the channel that is the feature itself.
        mixing, frequency, phase = (
            nn.functional.pad(values.detach().double(), (0, 1))
            for values in (embedding.mixing, embedding.frequency.mT, embedding.phase.mT)
        )
        self.register_buffer("frequency", frequency.mT.float().contiguous())
        self.register_buffer("phase", phase.mT.float().contiguous())
        mixing = nn.functional.pad(mixing, (0, 0, 1, 0))
        slope = mixing * frequency
        slope[:, 0, -1] = 1
        self.features, self.channels, _ = mixing.shape

        # (features, channels, steps, waves): what each sine, and each cosine, adds at each step.
        turn = (eps[:, None] * frequency).unsqueeze(1)
        even, odd = mixing[:, :, None] * (turn.cos() - 1), mixing[:, :, None] * turn.sin()
        odd[:, 0, :, -1] = eps
        gain = self._gain()
        allowed = min(_MARGIN_ERROR, _RELATIVE_ERROR * _worst_margin(odd, gain)) / 2
        bases = [_basis(curves, gain, allowed) for curves in (even, odd)]
        self.ranks = [basis.shape[1] for basis in bases]
        even, odd = (bases[0].T @ even).flatten(1, 2), (bases[1].T @ odd).flatten(1, 2)
        self.register_buffer("of_sines", torch.cat([mixing[:, 1:], even], dim=1).float())
        self.register_buffer("of_cosines", torch.cat([slope, odd], dim=1).float())
        self.register_buffer("basis", torch.cat([eps.new_ones(len(eps), 1), *bases], 1).float())

    def forward(self, inputs: Tensor) -> Tensor:
        weight, channels = self.first.get_parameter("weight"), self.channels
        columns = inputs.T.unsqueeze(1)
        angles = self.phase + columns * self.frequency
        evens, odds = (channels * rank for rank in self.ranks)
        waves, even = (self.of_sines @ angles.sin()).split([channels - 1, evens], dim=1)
        slopes, odd = (self.of_cosines @ angles.cos()).split([channels, odds], dim=1)
        first = self.first(torch.cat([columns, waves], dim=1).flatten(0, 1).T)

        upstream = (self.head.gradient(first) @ weight).T.reshape(self.features, channels, -1)
        signs = (upstream * slopes).sum(dim=1, keepdim=True).sign()
        moves = even * signs.abs(), odd * signs
        changes = torch.cat([move.reshape(weight.shape[1], -1) for move in moves], dim=1)
        terms = torch.cat([first, nn.functional.linear(changes.T, weight)])
        swept = (self.basis @ terms.reshape(self.basis.shape[1], -1)).reshape(-1, len(weight))
        return self.head.forward(swept).reshape(len(self.basis), -1).T

    def _gain(self) -> Tensor:
        """The most that the margin can move for a unit change in each embedded channel."""
        gain = self.head.direction.abs()
        for layer in reversed([self.first, *self.head.layers]):
            gain = gain @ layer.get_parameter("weight").detach().abs()
        return gain.double().flatten()


def _basis(curves: Tensor, gain: Tensor, allowed: float) -> Tensor:
    """The fewest orthonormal curves, (steps, rank), that leave no margin further off than that."""
    vectors: Tensor = torch.linalg.svd(curves.movedim(2, 0).flatten(1), full_matrices=False).U
    for rank in range(1, vectors.shape[1]):
        basis = vectors[:, :rank]
        if _worst_margin(curves - basis @ (basis.T @ curves), gain) <= allowed:
            return basis
    return vectors


def _worst_margin(curves: Tensor, gain: Tensor) -> float:
    """The most that these curves add to a margin. No wave passes 1, so it holds for any input."""
    return float((gain @ curves.abs().sum(dim=3).flatten(0, 1)).max())
