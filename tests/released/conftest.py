import gzip
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from loadtests.plumbing.postgresql import programs
from riskline.store.log import checkpoints

RELEASES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/protos"))


class Released(NamedTuple):
    url: str
    # The flags that serve its bundles.
    models: list
    # Each call that filled it: the method, the request and the reply.
    calls: list
    checkpoints: list


def only(release):
    return pytest.mark.parametrize("released", [release], indirect=True)


@pytest.fixture(params=RELEASES)
def released(request, database_url):
    """A fresh copy of a database that a release wrote."""
    folder = Path(__file__).parent / request.param

    def content(name):
        return gzip.decompress((folder / f"{name}.gz").read_bytes())

    kind = database_url.partition(":")[0]
    if kind == "sqlite":
        Path(database_url.removeprefix("sqlite:///")).write_bytes(content("sqlite.db"))
    else:
        psql = [programs() / "psql", "--quiet", "--set=ON_ERROR_STOP=1", database_url]
        subprocess.run(psql, input=content("postgresql.sql"), check=True, capture_output=True)
    models = ["--model", folder / "table", "--model", folder / "graph"]
    kept = [
        point for path in folder.glob(f"{kind}-checkpoint.*") for point in checkpoints.read(path)
    ]
    return Released(database_url, models, json.loads(content(f"{kind}-calls.json")), kept)
