import pytest
import torch

from riskline.networks.head import Head
from riskline.networks.network import Network
from riskline.networks.sweep import Sweep
from riskline.training.tuning import EPS_GRID
from tests.support import accounts

ROWS = torch.from_numpy(accounts.varied_rows(200))


def shipped():
    bundle = accounts.BUNDLE
    return Network.restore(bundle.manifest.network, bundle.files["weights.safetensors"])


def point_by_point(network, eps_max, steps):
    inputs = network.scaler(ROWS).double().requires_grad_()
    [gradient] = torch.autograd.grad(network.double().margin(inputs).sum(), inputs)
    every_eps = torch.linspace(-eps_max, eps_max, steps, dtype=torch.float64)
    return torch.stack([network.margin(inputs + eps * gradient.sign()) for eps in every_eps], 1)


@pytest.mark.parametrize(("eps_max", "steps"), [*((eps, 21) for eps in EPS_GRID), (1, 3), (5, 51)])
def test_the_periodic_sweep_keeps_its_error_bound_at_any_eps_max(eps_max, steps):
    swept = Sweep(shipped(), eps_max, steps)(ROWS)
    assert (swept - point_by_point(shipped(), eps_max, steps)).abs().max() < 2e-4


def test_a_small_eps_max_takes_few_basis_curves_and_a_large_one_takes_all():
    small, large = (Sweep(shipped(), eps_max, 21).path.basis.shape[1] for eps_max in (0.003, 1))
    assert small <= 5
    assert large == 21


def test_a_row_without_a_gradient_does_not_move():
    network = shipped()
    with torch.no_grad():
        network.hidden[0].bias.fill_(-1e4)
    swept = Sweep(network, 1, 21)(ROWS)
    assert (swept == swept[:, :1]).all()


@pytest.mark.parametrize("hidden", [[8], [8, 6], [8, 6, 5]])
def test_the_written_out_gradient_is_autograds_at_any_depth(hidden):
    torch.manual_seed(0)
    head, first = Head(Network(3, hidden)), torch.randn(50, 8, requires_grad=True)
    torch.testing.assert_close(head.gradient(first), *torch.autograd.grad(head(first).sum(), first))
