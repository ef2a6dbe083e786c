from tests.training.conftest import tiny_recipe_file, trained  # noqa: F401
