import pytest

from riskline.bundle import shipped
from riskline.domain.errors import InvalidInputError
from riskline.training.recipe import Recipe, load_recipe


@pytest.mark.parametrize("path", sorted(shipped.RECIPES.glob("*.toml")), ids=lambda path: path.stem)
def test_every_shipped_recipe_loads_under_its_own_name(path):
    assert load_recipe(path.stem).name == path.stem


def test_the_paper_recipe_has_the_papers_settings():
    recipe = load_recipe("ethereum-paper")
    network, fit = recipe.network, recipe.fit
    assert (network.hidden, network.compression, network.frequencies) == ([50, 25], "none", 0)
    assert (fit.epochs, fit.batch_size, fit.learning_rate) == (50, 512, 0.01)
    assert (fit.class_weights, recipe.routing.sweep_steps) == ((0.4, 0.6), 21)


def test_the_ethereum_recipe_avoids_the_known_leaks():
    data = load_recipe("ethereum").data
    assert (data.fill, data.drop_repeats) == (0, True)
    assert not [name for name in data.features if name == "index" or "token_type" in name]


def test_the_shipped_bundle_came_from_todays_recipe(shipped_bundle):
    recorded = Recipe.model_validate(shipped_bundle.manifest.training["recipe"])
    assert recorded == load_recipe("ethereum").model_copy(update={"card": recorded.card})


def test_a_recipe_extends_a_file_beside_it_and_options_win(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "table"\n[routing]\nreview_budget = 0.2')
    (tmp_path / "mine.toml").write_text('\ufeffextends = "base.toml"\nfit.steps = 5', "utf-8")
    overrides = {"name": "mine", "routing": {"review_budget": None}}
    recipe = load_recipe(str(tmp_path / "mine.toml"), overrides)
    assert (recipe.name, recipe.fit.steps, recipe.routing.review_budget) == ("mine", 5, 0.2)
    assert recipe.network == load_recipe("table").network


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "table"\nnetwork.hiden = [3]', "network.hiden"),
        ('extends = "table"\nrouting.review_budget = 10', "routing.review_budget"),
        ('extends = "table"\nrouting.sweep_steps = 10', "must be odd"),
        ('extends = "table"\nfit = {method = "supervised", epochs = 0}', "fit.epochs"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "tabel"', 'there is no recipe "tabel"'),
        ("extends =", "not valid UTF-8 TOML"),
    ],
)
def test_a_bad_recipe_is_refused_by_setting(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        load_recipe(str(tmp_path / "mine.toml"))
