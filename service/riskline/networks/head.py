"""A trained network from its first pre-activation on, with its gradient written out."""

from torch import Tensor, nn

from riskline.networks.network import Network


class Head(nn.Module):
    direction: Tensor
    offset: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers = nn.ModuleList(list(network.hidden)[1:])
        # Only the difference of the two logits matters.
        self.register_buffer("direction", network.output.weight.detach().diff(dim=0))
        self.register_buffer("offset", network.output.bias.detach().diff())

    def forward(self, first: Tensor) -> Tensor:
        """(rows, width) to margins, (rows, 1)."""
        values = first.relu()
        for layer in self.layers:
            values = layer(values).relu()
        return nn.functional.linear(values, self.direction, self.offset)

    def gradient(self, first: Tensor) -> Tensor:
        """The margin's gradient with respect to `first`."""
        values = [first]
        for layer in self.layers:
            values.append(layer(values[-1].relu()))
        gradient = _active(values.pop())
        weights: list[Tensor] = [layer.get_parameter("weight") for layer in self.layers]
        if not weights:
            return gradient * self.direction
        # The product of two constants is taken at export.
        weights[-1] = self.direction.T * weights[-1]
        for weight in reversed(weights):
            gradient = (gradient @ weight) * _active(values.pop())
        return gradient


def _active(values: Tensor) -> Tensor:
    """A ReLU's derivative. ONNX Runtime vectorises these two steps, but not Sign or Where."""
    return (values * 1e30).clamp(0, 1)
