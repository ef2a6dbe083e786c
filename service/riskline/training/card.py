"""The model card: a bundle's data, figures and limits, for people."""

from typing import Any

from riskline.bundle.manifest import Manifest
from riskline.domain.totals import NAMES
from riskline.training.dataset import Dataset
from riskline.training.measures import BY_SOURCE, FIGURES, Figures, side_by_side, written
from riskline.training.moments import one_per_address
from riskline.training.recipe import CardText, Recipe
from riskline.training.splits import PARTS, Split

_GENERAL_LIMITS = (
    "The figures hold for data like the training data. Drift voids them, and mutual information "
    "cannot be relied on to notice it.",
    "A score is a lead for an analyst, and no proof of wrongdoing.",
)


def model_card(
    recipe: Recipe,
    manifest: Manifest,
    split: Split,
    figures: dict[str, Figures],
    notes: list[str],
    by_source: dict[str, tuple[Dataset, Figures]] | None = None,
) -> str:
    parts = [(name, one_per_address(getattr(split, name)).labels) for name in PARTS]
    sections = [
        f"# Model card: {manifest.name}",
        recipe.card.purpose.strip(),
        "## Data",
        recipe.card.data.strip(),
        f"The split is {split.description}, and the seed is {manifest.training['seed']}.",
        _table(
            ["Part", "Addresses" if recipe.data.moments else "Rows", "Illicit"],
            [[name, f"{len(labels):,}", f"{labels.sum():,}"] for name, labels in parts],
        ),
        _bullets(notes),
        "## Figures",
        "Calibration, `eps_max` and the thresholds were fitted on validation rows, so only the "
        "test column is unbiased. Missed errors are wrong decisions that did not go to review.",
        _table(["Figure", *map(str.capitalize, figures)], side_by_side(figures)),
        _by_source(by_source or {}),
        "## Routing",
        _table(
            ["Setting", "Value"],
            [
                [f"`{name}`", f"{value:.4g}"]
                for name, value in (manifest.sweep.model_dump() | vars(manifest.thresholds)).items()
            ],
        ),
        routing_basis(recipe, manifest.training["error_bound"]),
        _thin_history(manifest),
        "## Limits",
        _bullets([*recipe.card.limits, *_GENERAL_LIMITS]),
        "## Features",
        f"In packed order; the schema id is `{manifest.inputs.id}`.",
        ", ".join(f"`{name}`" for name in manifest.inputs.names),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def card_text(card: str) -> CardText:
    """The recipe's own words in a card, which the manifest does not repeat."""

    def between(start: str, end: str) -> str:
        return card.partition(start)[2].partition(end)[0].strip()

    limits = ("\n" + between("\n## Limits\n", "\n## Features\n")).split("\n- ")[1:]
    return CardText(
        purpose=between("\n", "\n## Data\n"),
        data=between("\n## Data\n", "\nThe split is "),
        limits=[limit for limit in limits if limit not in _GENERAL_LIMITS],
    )


def routing_basis(recipe: Recipe, bound: Any) -> str:
    routing = recipe.routing
    if routing.hold_share is not None:
        return (
            f"The thresholds aim to hold {routing.hold_share * 100:g}% of licit rows, by REVIEW or "
            f"FLAG, and to flag {routing.flag_share * 100:g}%."
        )
    if bound is None:
        return f"The thresholds aim to send {routing.review_budget * 100:g}% of rows to review."
    return (
        f"With {routing.confidence * 100:g}% confidence, the error rate of automatic decisions "
        f"is at most {routing.max_error_rate:g}: {bound['errors']:,} of {bound['automatic']:,} "
        f"were wrong, on {bound['calibration_rows']:,} calibration rows that nothing else was "
        "fitted on. The bound assumes independent rows drawn like those; drift voids it, as does "
        "overriding a threshold."
    )


def _by_source(views: dict[str, tuple[Dataset, Figures]]) -> str:
    if not views:
        return ""
    headers = ["Test rows", "Rows", "Illicit", *(FIGURES[name][0] for name in BY_SOURCE)]
    cells = [
        [title.replace("*", r"\*"), f"{len(rows):,}", f"{rows.labels.sum():,}"]
        + [written(name, figures[name]) for name in BY_SOURCE]
        for title, (rows, figures) in views.items()
    ]
    return _table(headers, cells)


def _thin_history(manifest: Manifest) -> str:
    if manifest.chains is not None:
        return (
            "A deposit also goes to review when its sender has no known receipt of value, and the "
            f"figures count that. The model learnt from {', '.join(manifest.chains)}; elsewhere, "
            "its score is advisory."
        )
    if manifest.shortest_history == 1 or not set(manifest.inputs.names) <= set(NAMES):
        return ""
    return (
        f"A transfer also goes to review when its address has fewer than "
        f"{manifest.shortest_history} transfers. The figures above leave that rule out."
    )


def _table(headers: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headers, ["---"] * len(headers), *rows])


def _bullets(items: list[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
