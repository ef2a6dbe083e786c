from tests.training.conftest import accounts, tiny_recipe_file  # noqa: F401
