"""The baseline: MC-AA as the paper writes it, in torch, with one FGSM attack for each eps."""

import json
from collections.abc import Mapping

import torch

from riskline.domain.arrays import Float32s
from riskline.networks.network import Network


class PaperLoop:
    def __init__(self, files: Mapping[str, bytes], device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        manifest = json.loads(files["manifest.json"])
        network = Network.restore(manifest["network"], files["weights.safetensors"])
        # Gradients of the weights would only slow the baseline down.
        self.network = network.requires_grad_(False).to(device)
        self._device = device
        eps_max, steps = manifest["sweep"]["eps_max"], manifest["sweep"]["steps"]
        self._eps: list[float] = torch.linspace(-eps_max, eps_max, steps).tolist()

    def __call__(self, features: Float32s) -> tuple[Float32s, Float32s]:
        """Returns each row's illicit probability and mutual information, on the host."""
        inputs = self.network.scaler(torch.from_numpy(features).to(self._device))
        licit = torch.zeros(len(inputs), dtype=torch.long, device=self._device)
        samples = []
        for eps in self._eps:
            leaf = inputs.detach().requires_grad_()
            loss = torch.nn.functional.cross_entropy(self.network(leaf), licit)
            [gradient] = torch.autograd.grad(loss, leaf)
            samples.append(self.network(inputs + eps * gradient.sign()).softmax(dim=1))
        stacked = torch.stack(samples)
        mean = stacked.mean(dim=0)
        information = (torch.special.entr(mean) - torch.special.entr(stacked).mean(dim=0)).sum(1)
        return mean[:, 1].cpu().numpy(), information.cpu().numpy()
