import gzip
import json
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.postgresql import programs

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/protos"))


class Released(NamedTuple):
    url: str
    # The flags that serve its bundles.
    models: list
    # Each call that filled it: the method, the request and the reply.
    calls: list


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def released(request, database_url):
    """A fresh copy of a database that a release wrote."""

    def content(name):
        return gzip.decompress((request.param / f"{name}.gz").read_bytes())

    kind = database_url.partition(":")[0]
    if kind == "sqlite":
        Path(database_url.removeprefix("sqlite:///")).write_bytes(content("sqlite.db"))
    else:
        psql = [programs() / "psql", "--quiet", "--set=ON_ERROR_STOP=1", database_url]
        subprocess.run(psql, input=content("postgresql.sql"), check=True, capture_output=True)
    models = ["--model", request.param / "table", "--model", request.param / "graph"]
    return Released(database_url, models, json.loads(content(f"{kind}-calls.json")))
