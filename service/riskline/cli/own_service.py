"""Gives the service inside a command the lists, policy and prices of its options."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from riskline.cli.lists import KindName, read_files, warn_about
from riskline.cli.policy import policy_text
from riskline.client import Client
from riskline.domain import assets
from riskline.domain.errors import InvalidInputError
from riskline.files.lists import as_lists
from riskline.files.prices import read_prices
from riskline.files.transfers import TransferFiles


def set_up(
    client: Client, lists: Mapping[KindName, list[Path] | None], policy: Path | None
) -> None:
    """Each list is named after its file."""
    if policy is not None:
        with policy_text(policy) as toml:
            client.apply_policy(toml)
    names: set[str] = set()
    for kind, paths in lists.items():
        for path, *more in as_lists(paths or ()):
            if not (entries := read_files([path, *more], kind)):
                raise InvalidInputError(
                    f"{path} has no addresses, so it would match nothing; fetch it again, "
                    f"or leave out --{kind.value}"
                )
            name = "-".join(re.findall("[a-z0-9]+", path.stem.lower()))[:50] or kind.value
            while name in names:
                name += f".{len(names) + 1}"
            names.add(name)
            warn_about(client.import_list(name, kind.number, entries))


def add_prices(client: Client, paths: Sequence[Path], files: TransferFiles) -> None:
    """They are of the chain's own coin, so the files must have one."""
    on_chains = {transfer.chain for batch in files.batches() for transfer in batch.transfers}
    coins = sorted({assets.coin(chain).symbol for chain in on_chains})
    if len(coins) > 1:
        raise InvalidInputError(
            f"--prices are of one coin, and these files' chains have {' and '.join(coins)}; "
            "screen each by itself, or use a service and riskline prices import"
        )
    for coin, path in itertools.product(coins, paths):
        client.import_prices(coin, read_prices(path))
