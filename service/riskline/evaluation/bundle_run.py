"""A bundle's decisions on labelled rows, made by the graphs and rules that serve it."""

import numpy as np

from riskline.bundle import folder
from riskline.domain.arrays import Bools, Indices
from riskline.engines.base import Device, Runtime
from riskline.engines.choice import open_graph_engines
from riskline.engines.graph_engine import eps_values
from riskline.engines.uncertainty import Estimate, summarise
from riskline.models.model import Rows
from riskline.models.table_model import TableModel
from riskline.networks.network import Network
from riskline.routing import model_rules
from riskline.training import measures, pipeline, tuning
from riskline.training.dataset import Dataset
from riskline.training.graphs.graph import Graph
from riskline.training.recipe import Recipe


class _Rows:
    def __init__(self, bundle: folder.Bundle, rows: Dataset) -> None:
        self._bundle, self._rows = bundle, rows
        self.swept = TableModel(bundle, device=Device.CPU).sweep(Rows(rows.features)).estimate

    def eps_curve(self) -> list[float | None]:
        # A table's ONNX graph has its eps built in, so the others come from the weights.
        manifest = self._bundle.manifest
        network = Network.restore(manifest.network, self._bundle.files[folder.WEIGHTS])
        with pipeline.repeatable(0, self._rows):
            return tuning.eps_curve(network, self._rows, manifest.sweep.steps)


class _Nodes:
    def __init__(self, bundle: folder.Bundle, graph: Graph, places: Indices) -> None:
        self._engine = open_graph_engines(bundle.files, Runtime.ONNX, Device.CPU)[0]
        self._graph, self._places, self._steps = graph, places, bundle.manifest.sweep.steps
        self.swept = self._sweep(bundle.manifest.sweep.eps_max)

    def eps_curve(self) -> list[float | None]:
        return tuning.error_aurocs(self._sweep, self._graph.labels[self._places])

    def _sweep(self, eps_max: float) -> Estimate:
        graph, eps = self._graph, eps_values(eps_max, self._steps)
        return summarise(self._engine.run(graph.features, graph.edges, eps).margins[self._places])


class BundleRun:
    def __init__(
        self,
        bundle: folder.Bundle,
        rows: Dataset,
        surroundings: tuple[Graph, Indices] | None = None,
    ) -> None:
        """A graph model needs `surroundings`: a graph, and the places of `rows` in it."""
        thresholds, reference = bundle.manifest.thresholds, bundle.reference
        source = _Nodes(bundle, *surroundings) if surroundings else _Rows(bundle, rows)
        trusted = np.array([reference.lowest_in_range, reference.highest_in_range])
        self.swept = source.swept
        self._scores = source.swept, model_rules.out_of_range(rows.features, *trusted) | rows.thin
        self._flag = thresholds.flag_probability
        self.recipe = Recipe.model_validate(bundle.manifest.training["recipe"])
        self.eps_curve = source.eps_curve
        self.outcomes = model_rules.decide(*self._scores, thresholds)
        self.judged = measures.as_served(rows.labels, source.swept, self.outcomes, thresholds)
        self.by_confidence = measures.by_confidence(
            rows.labels, source.swept.probability, self._flag
        )
        self.review_share = float(model_rules.reviewed(self.outcomes).mean())

    def reviewed_at(self, budget: float) -> Bools:
        """The rows that the same rules would review on another budget. No label is used."""
        share = self.recipe.routing.mutual_information_share
        thresholds = tuning.thresholds_for_budget(*self._scores, self._flag, budget, share)
        return model_rules.reviewed(model_rules.decide(*self._scores, thresholds))
