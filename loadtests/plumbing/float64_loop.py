"""MC-AA in float64 numpy, a whole forward pass for each eps. It shares no code with the engines."""

import json
from collections.abc import Mapping

import numpy as np

from riskline.domain.arrays import Bools, Float32s, Float64s
from riskline.networks.weights import read_weights


class Float64Loop:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._manifest = json.loads(files["manifest.json"])
        self._reference = json.loads(files["reference.json"])
        stored = read_weights(files["weights.safetensors"])
        self._weights = weights = {name: v.astype(np.float64) for name, v in stored.items()}
        hidden = [f"hidden.{n}" for n in range(len(self._manifest["network"]["hidden"]))]
        self._layers = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in hidden]

    def __call__(self, features: Float32s) -> tuple[Float64s, Float64s]:
        """Returns each row's illicit probability and mutual information."""
        inputs, sweep = features.astype(np.float64), self._manifest["sweep"]
        if self._manifest["network"]["compressed"]:
            inputs = np.arcsinh(inputs * self._weights["scaler.compression"])
        inputs = (inputs - self._weights["scaler.mean"]) / self._weights["scaler.deviation"]
        signs = np.sign(self._gradient(inputs))
        grid = np.linspace(-sweep["eps_max"], sweep["eps_max"], sweep["steps"])
        margins = np.array([self._forward(inputs + eps * signs)[0] for eps in grid])
        classes = np.exp(-np.logaddexp(0, [-margins, margins]))
        information = _entropy(classes.mean(axis=1)) - _entropy(classes).mean(axis=0)
        return classes[0].mean(axis=0), information

    def agreement(
        self,
        features: Float32s,
        expected: tuple[Float64s, Float64s],
        found: tuple[Float64s, Float64s],
    ) -> Bools:
        """Probability within 1e-4, MI within 1% plus 0.001 of its threshold, and the same route."""
        threshold = self._manifest["thresholds"]["review_mutual_information"]
        agrees: Bools = (
            (np.abs(found[0] - expected[0]) <= 1e-4)
            & (np.abs(found[1] - expected[1]) <= 0.01 * expected[1] + threshold / 1000)
            & (self.routes(features, *found) == self.routes(features, *expected))
        )
        return agrees

    def routes(
        self, features: Float32s, probability: Float64s, information: Float64s
    ) -> np.ndarray:
        limits = self._manifest["thresholds"]
        review = (
            (information >= limits["review_mutual_information"])
            | (features < self._reference["lowest_in_range"]).any(axis=1)
            | (features > self._reference["highest_in_range"]).any(axis=1)
            | (probability > limits["review_probability_low"])
            & (probability < limits["review_probability_high"])
        )
        flag = probability >= limits["flag_probability"]
        return np.select([review, flag], ["REVIEW", "FLAG"], "CLEAR")

    def _forward(self, inputs: Float64s) -> tuple[Float64s, list[Bools]]:
        """Returns the margins, and which units of each layer are on."""
        values, active = inputs, []
        if "embedding.mixing" in self._weights:
            waves = self._weights["embedding.mixing"] @ np.sin(self._angles(inputs))
            values = np.concatenate([inputs.T[:, None], waves], axis=1).reshape(-1, len(inputs)).T
        for weight, bias in self._layers:
            values = np.maximum(values @ weight.T + bias, 0)
            active.append(values > 0)
        logits = values @ self._weights["output.weight"].T + self._weights["output.bias"]
        return logits[:, 1] - logits[:, 0], active

    def _gradient(self, inputs: Float64s) -> Float64s:
        """Of the margin, whose sign the loss shares."""
        gradient: Float64s = np.diff(self._weights["output.weight"], axis=0)
        for (weight, _), on in zip(self._layers[::-1], self._forward(inputs)[1][::-1], strict=True):
            gradient = (gradient * on) @ weight
        if "embedding.mixing" not in self._weights:
            return gradient
        blocks = gradient.T.reshape(inputs.shape[1], -1, len(inputs))
        turning = np.cos(self._angles(inputs)) * self._weights["embedding.frequency"]
        through_waves = (blocks[:, 1:] * (self._weights["embedding.mixing"] @ turning)).sum(axis=1)
        return np.transpose(blocks[:, 0] + through_waves)

    def _angles(self, inputs: Float64s) -> Float64s:
        """(features, frequencies, rows)."""
        frequency, phase = self._weights["embedding.frequency"], self._weights["embedding.phase"]
        return inputs.T[:, None] * frequency + phase


def _entropy(classes: Float64s) -> Float64s:
    return np.asarray(-(classes * np.log(np.maximum(classes, 1e-300))).sum(axis=0))
