"""Recipes: everything about a training run but the data and the seed."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from riskline.bundle import shipped
from riskline.bundle.manifest import ModelName
from riskline.bundle.schema import Frozen
from riskline.domain.errors import InvalidInputError, quoted

Share = Annotated[float, Field(gt=0, lt=1)]
# Training keeps an address's totals after each of this many first transfers.
LONGEST_BEGINNING = 20
_MOST_EXTENSIONS = 8


class DataRecipe(Frozen):
    label_column: str = "label"
    # Which of two label names means illicit; unnecessary for 0/1 and true/false.
    illicit: str | None = None
    id_column: str | None = None
    time_column: str | None = None
    group_column: str | None = None
    # None takes every usable numeric column.
    features: list[str] | None = None
    fill: float | None = None
    # The features that take the fill, by name or with * and ?. A blank elsewhere is an error.
    fill_features: list[str] = Field(default_factory=lambda: ["*"])
    # Features that a caller may lack, named likewise. Training also sees each row with them at 0.
    optional_features: list[str] = Field(default_factory=list)
    # Training also sees each history as it stood after these numbers of transfers.
    early_lengths: list[Annotated[int, Field(ge=1, le=LONGEST_BEGINNING)]] = Field(
        default_factory=list
    )
    # Rows are habits at this many of each address's payments, instead of its totals.
    moments: PositiveInt | None = None
    # Keep only the first of rows that share an id or all their numbers.
    drop_repeats: bool = False
    # Reads the Elliptic files instead of a table, with their 93 local features or all 165.
    elliptic: Literal["local", "all"] | None = None

    def fill_of(self, name: str) -> float | None:
        return self.fill if any(fnmatchcase(name, p) for p in self.fill_features) else None

    def is_optional(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.optional_features)


class FeatureFilter(Frozen):
    max_correlation: Share
    min_distinct: PositiveInt


class NetworkRecipe(Frozen):
    hidden: Annotated[list[PositiveInt], Field(min_length=1)]
    # c in asinh(c x). "auto" sets it for each feature from its small values.
    compression: PositiveFloat | Literal["auto", "none"] = "none"
    frequencies: Annotated[int, Field(ge=0)] = 0
    channels: PositiveInt = 4
    frequency_scale: PositiveFloat = 10.0


class GraphRecipe(Frozen):
    """Makes the network a temporal-GCN, as wide as `network.hidden`."""

    layers: Annotated[list[Literal["lstm", "tag", "linear"]], Field(min_length=2, max_length=3)]
    # TAGConv's K.
    hops: Annotated[int, Field(ge=1, le=3)] = 3
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    # An epoch takes a step for each time step, so a graph with few of them gets more epochs.
    min_steps: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _lstm_leads(self) -> Self:
        if "lstm" in self.layers[1:]:
            raise ValueError("only the first of the layers can be lstm")
        return self


class Supervised(Frozen):
    method: Literal["supervised"]
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 0.005
    class_weights: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    # Warm the learning rate up, then let it fall along a cosine.
    anneal: bool = False


class Distilled(Frozen):
    method: Literal["distilled"]
    steps: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat
    generated_rows: PositiveInt
    temperature: PositiveFloat
    noise: Annotated[float, Field(ge=0)] = 0.0


class Routing(Frozen):
    calibrate: bool = True
    sweep_steps: Annotated[int, Field(ge=3)] = 21
    review_budget: Share = 0.1
    # The part of the budget that mutual information fills; a probability band takes the rest.
    mutual_information_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    # Replaces the budget with a bound on the error rate of automatic decisions.
    max_error_rate: Share | None = None
    confidence: Share = 0.95
    # Replaces the budget with the share of licit rows that may be held, by REVIEW or FLAG.
    hold_share: Share | None = None
    # The share of licit rows that may be flagged, which counts toward `hold_share`.
    flag_share: Share = 0.005

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.hold_share and self.max_error_rate:
            raise ValueError("give hold_share or max_error_rate, not both")
        if self.hold_share and self.flag_share > self.hold_share:
            raise ValueError(f"flag_share, {self.flag_share:g}, passes hold_share; lower it")
        return self


class CardText(Frozen):
    purpose: str = ""
    data: str = ""
    limits: list[str] = Field(default_factory=list)


class Recipe(Frozen):
    name: ModelName
    data: DataRecipe = DataRecipe()
    filter: FeatureFilter | None = None
    network: NetworkRecipe
    graph: GraphRecipe | None = None
    fit: Annotated[Supervised | Distilled, Field(discriminator="method")]
    routing: Routing = Routing()
    card: CardText = CardText()


def load_recipe(source: str, overrides: dict[str, Any] | None = None) -> Recipe:
    """`source` is a shipped recipe's name or a TOML file. Overrides that are None are ignored."""
    try:
        recipe = Recipe.model_validate(_merge(_read(source, Path(), 0), overrides or {}))
    except ValidationError as error:
        first = error.errors()[0]
        # pydantic puts the fitting method into the path, where the file has no such key.
        setting = ".".join(str(k) for k in first["loc"] if k not in ("supervised", "distilled"))
        raise InvalidInputError(f"recipe {source}: {setting}: {first['msg']}") from error
    if recipe.routing.sweep_steps % 2 == 0:
        raise InvalidInputError(f"recipe {source}: routing.sweep_steps must be odd")
    if recipe.data.moments and recipe.routing.max_error_rate:
        raise InvalidInputError(
            f"recipe {source}: an address's moments are not independent, so their error rate "
            "cannot be bounded; give routing.hold_share"
        )
    if recipe.graph and (problem := _unfit_for_graphs(recipe)):
        raise InvalidInputError(f"recipe {source}: a graph model {problem}")
    return recipe


def _unfit_for_graphs(recipe: Recipe) -> str | None:
    problems = {
        "has one width; give network.hidden one number": len(recipe.network.hidden) > 1,
        "has no periodic embeddings; set network.frequencies to 0": recipe.network.frequencies,
        'needs fit.method = "supervised"': recipe.fit.method != "supervised",
        "takes no filter; list data.features instead": recipe.filter,
        "keeps every node; remove data.drop_repeats": recipe.data.drop_repeats,
        "learns from no copies of nodes; remove data.optional_features": (
            recipe.data.optional_features
        ),
        "takes a review budget; remove routing.hold_share": recipe.routing.hold_share,
        "is split by time or at random, so it takes no group column": recipe.data.group_column,
        "cannot bound its error rate, since linked nodes are not independent; give a review "
        "budget": recipe.routing.max_error_rate,
    }
    return next((problem for problem, found in problems.items() if found), None)


def _read(source: str, relative_to: Path, depth: int) -> dict[str, Any]:
    named = {path.stem: path for path in sorted(shipped.RECIPES.glob("*.toml"))}
    path = named.get(source, relative_to / source)
    if not path.is_file():
        raise InvalidInputError(
            f"there is no recipe {quoted(source)}; give {', '.join(named)} or a TOML file"
        )
    if depth > _MOST_EXTENSIONS:
        raise InvalidInputError(f"recipe {source} extends itself")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InvalidInputError(f"recipe {source} is not valid UTF-8 TOML: {error}") from error
    if "extends" not in document:
        return document
    return _merge(_read(str(document.pop("extends")), path.parent, depth + 1), document)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in changes.items():
        inherited = base.get(name, {})
        if isinstance(value, dict) and isinstance(inherited, dict):
            # One fitting method's settings mean nothing to another.
            same_method = value.get("method") in (None, inherited.get("method"))
            merged[name] = _merge(inherited if same_method else {}, value)
        elif value is not None:
            merged[name] = value
    return merged
