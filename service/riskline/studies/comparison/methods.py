"""The MC-AA paper's four methods and two baselines, each fitted to one split."""

from collections.abc import Callable

from riskline.domain.errors import InvalidInputError
from riskline.engines.uncertainty import summarise
from riskline.networks.network import Network
from riskline.studies.comparison import due, duq
from riskline.studies.comparison.baselines import DROPOUT, dropout_margins, lightgbm
from riskline.training import pipeline, preparation, tuning
from riskline.training.dataset import Dataset
from riskline.training.gaps import with_gaps
from riskline.training.measures import METHODS, Judged, by_confidence, by_information
from riskline.training.progress import Advance, silent, within
from riskline.training.recipe import Recipe, Supervised, load_recipe
from riskline.training.sources import HeldOut
from riskline.training.splits import Split, check_parts


def compare(
    recipe: Recipe,
    split: Split,
    seed: int,
    advance: Advance = silent,
    *,
    duq_penalty: float = duq.PENALTY,
) -> dict[str, Judged]:
    """Each method's output on the test rows. The networks take `recipe`'s layers and schedule."""
    schedule, steps = recipe.fit, recipe.routing.sweep_steps
    if not isinstance(schedule, Supervised):
        raise InvalidInputError('the methods for comparison need fit.method = "supervised"')
    split = pipeline.apply_filter(recipe, split)
    train, validation, test = split[:3]

    def extractor() -> Network:
        return preparation.new_network(recipe.network, train.features)

    def mc_dropout(report: Advance) -> Judged:
        network = pipeline.fit(recipe, train, report, DROPOUT)
        return by_information(test.labels, summarise(dropout_margins(network, test.features)))

    with pipeline.repeatable(seed, train):
        network = pipeline.fit(recipe, train, within(advance, METHODS["mc_aa"]))
        eps_max = tuning.best_eps(tuning.eps_curve(network, validation, steps))
        swept = tuning.estimate(network, test.features, eps_max, steps)
    judged = {
        "mc_aa": by_information(test.labels, swept),
        "confidence": by_confidence(test.labels, swept.unperturbed),
    }
    others: dict[str, Callable[[Advance], Judged]] = {
        "mc_dropout": mc_dropout,
        "duq": lambda report: duq.duq(extractor(), train, test, schedule, report, duq_penalty),
        "due": lambda report: due.due(extractor(), train, test, schedule, report),
        "lightgbm": lambda _: lightgbm(train, seed)(test),
    }
    for name, method in others.items():
        advance(METHODS[name], 0)
        with pipeline.repeatable(seed, train):
            judged[name] = method(within(advance, METHODS[name]))
    return judged


def compare_with_paper(
    trained: Recipe, held_out: HeldOut, advance: Advance
) -> tuple[dict[str, Judged], Callable[[Dataset], Judged]]:
    """The paper's Ethereum settings, on the rows and features that the `trained` bundle had.

    Also returns the fitted LightGBM, for other rows.
    """
    if held_out.split is None:
        raise InvalidInputError(
            "--compare trains other methods, so it needs training rows: give the file that the "
            "model was trained on, or --splits and --split"
        )
    check_parts(held_out.split)
    recipe = load_recipe("ethereum-paper").model_copy(update={"filter": None})
    split = held_out.split._replace(train=with_gaps(held_out.split.train, trained.data))
    return compare(recipe, split, 0, advance), lightgbm(split.train, 0)
