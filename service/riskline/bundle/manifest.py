"""What a bundle says about itself, and about the data it was fitted on."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from riskline.bundle.schema import Frozen, Schema
from riskline.domain.decisions import Thresholds

FORMAT_VERSION = 3
# For bundles of format 1, and those trained without histories: a model that has seen only
# whole histories flags many licit addresses on their first five transfers.
USUAL_SHORTEST_HISTORY = 6

Share = Annotated[float, Field(gt=0, lt=1)]
ModelName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$")]


class SweepSettings(Frozen):
    eps_max: PositiveFloat
    steps: Annotated[int, Field(ge=3)]

    @model_validator(mode="after")
    def _includes_zero(self) -> Self:
        if self.steps % 2 == 0:
            raise ValueError("steps must be odd, so that the sweep includes the input itself")
        return self


class GraphSettings(Frozen):
    # How far back a node's ancestors affect it.
    hops: Annotated[int, Field(ge=0)]
    online_thresholds: Thresholds


class Calibration(Frozen):
    """Thresholds that would have held a share of an operator's own deposits on one chain."""

    thresholds: Thresholds
    hold_share: Share


class Manifest(Frozen):
    name: ModelName
    inputs: Schema
    # The arguments of `Network` or `GraphNetwork`, for the torch engine.
    network: dict[str, JsonValue]
    sweep: SweepSettings
    thresholds: Thresholds
    # The fewest transfers, the screened one included, at which the model may flag or clear alone.
    shortest_history: PositiveInt = USUAL_SHORTEST_HISTORY
    # How it was trained: the recipe, the seed, the split and a hash of the data.
    training: dict[str, JsonValue]
    # None for a table model. For a graph model, `thresholds` are those of whole-graph mode.
    graph: GraphSettings | None = None
    # The chains that it learnt from. Elsewhere, and for unknown tokens, its score is advisory.
    # None, for a model that was not trained on deposits, is everywhere.
    chains: tuple[str, ...] | None = None
    # The share of deposits that `thresholds` were set to hold, by REVIEW or FLAG.
    hold_share: Share | None = None
    # By chain. It decides on these chains too.
    calibrations: dict[str, Calibration] = Field(default_factory=dict)


class OnlineReference(Frozen):
    """A graph's validation nodes, each scored on its own cone."""

    probability_quantiles: list[float]
    mutual_information_quantiles: list[float]
    review_rate: float


class Reference(Frozen):
    """Distributions as evenly spaced quantiles, and the range beyond which input is reviewed."""

    # Training rows: a list for each feature.
    feature_quantiles: list[list[float]]
    lowest_in_range: list[float]
    highest_in_range: list[float]
    # Validation rows.
    probability_quantiles: list[float]
    mutual_information_quantiles: list[float]
    review_rate: float
    online: OnlineReference | None = None
