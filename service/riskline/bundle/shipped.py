"""Where the shipped recipes and bundle are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries models/ inside the package; a checkout has it at the root.
_MODELS = (
    _PACKAGE / "_models" if (_PACKAGE / "_models").is_dir() else _PACKAGE.parents[1] / "models"
)

RECIPES = _MODELS / "recipes"
BUNDLE = _MODELS / "ethereum"
DEPOSITS = _MODELS / "deposits"
EXAMPLE = _MODELS / "example-accounts.csv"
EXAMPLE_TRANSFERS = _MODELS / "example-transfers.csv"
EXAMPLE_DENY = _MODELS / "example-deny.txt"
