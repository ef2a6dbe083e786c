"""Rebuilds loadtests/paper-network: the paper's 165-100-81-2 shape with generated weights.

The bundle is committed, since a bare GPU machine cannot export it. Run this after changing the
sweep or the bundle format.
"""

import numpy as np
import torch

from loadtests.plumbing import networks
from riskline.bundle import folder
from riskline.bundle.manifest import Manifest, Reference, SweepSettings
from riskline.bundle.schema import Feature, Schema
from riskline.domain.decisions import Thresholds
from riskline.networks.network import Network
from riskline.training import tuning
from riskline.training.export import export_parts

_FEATURES, _HIDDEN = 165, (100, 81)
_SWEEP = SweepSettings(eps_max=8.1e-4, steps=21)
_QUANTILES = [np.linspace(-2, 2, 21).round(1).tolist()] * _FEATURES
_MARGIN_DEVIATION = 4.0
_CARD = f"""# paper-network

The 165-100-81-2 network with a 21-point sweep, for benchmarks only. Its weights are generated and
were never trained, so its scores mean nothing. Its thresholds send {networks.REVIEW_SHARE:.0%} of
generated rows to review and flag about {networks.FLAG_SHARE:.0%}.
"""


def build() -> folder.Bundle:
    rows = networks.generated_rows(_QUANTILES, 10_000, seed=1)
    network = _generated_network(torch.from_numpy(rows))
    swept = tuning.estimate(network, rows, _SWEEP.eps_max, _SWEEP.steps)
    information = swept.mutual_information
    manifest = Manifest(
        name="paper-network",
        inputs=Schema(features=tuple(Feature(name=f"f{n}") for n in range(_FEATURES))),
        network=network.arguments,
        sweep=_SWEEP,
        thresholds=Thresholds(0.5, float(np.quantile(information, 1 - networks.REVIEW_SHARE))),
        training={"weights": "generated"},
    )
    reference = Reference(
        feature_quantiles=_QUANTILES,
        lowest_in_range=[-10.0] * _FEATURES,
        highest_in_range=[10.0] * _FEATURES,
        probability_quantiles=np.quantile(swept.probability, np.linspace(0, 1, 101)).tolist(),
        mutual_information_quantiles=np.quantile(information, np.linspace(0, 1, 1000)).tolist(),
        review_rate=networks.REVIEW_SHARE,
    )
    texts = {folder.REFERENCE: reference.model_dump_json().encode(), folder.CARD: _CARD.encode()}
    return folder.seal(manifest, export_parts(network, _SWEEP) | texts)


@torch.no_grad()
def _generated_network(rows: torch.Tensor) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = Network(_FEATURES, _HIDDEN).eval()
    network.scaler.mean.zero_()
    network.scaler.median.zero_()
    # Fresh weights give margins next to zero; a trained network is sure of most rows.
    network.output.weight.mul_(_MARGIN_DEVIATION / network.margin(rows).std())
    # Half of the reviewed rows lie on the illicit side.
    licit = 1 - networks.FLAG_SHARE - networks.REVIEW_SHARE / 2
    network.output.bias[1] -= network.margin(rows).quantile(licit)
    return network


if __name__ == "__main__":
    folder.save(build(), networks.PAPER)
