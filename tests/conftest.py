import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from loadtests.plumbing.postgresql import Postgresql, programs
from riskline.store.backends.database import Database
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Starting PostgreSQL as another user forks, and gRPC's fork handlers can crash that child.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# Tests run side by side, and OpenMP's threads spin while they wait for a core.
os.environ["OMP_NUM_THREADS"] = "1"

# Tests start hundreds of commands, and each would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).resolve().parents[1]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")
    parser.addoption("--long", action="store_true", help="race over ten times as many cases")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # An expected failure has run: it records a target that is missed.
    excused = "cuda" in item.keywords or hasattr(report, "wasxfail")
    if report.skipped and item.config.getoption("--no-skips") and not excused:
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("RISKLINE_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not (folder / "ethereum" / "accounts.csv").is_file():
        pytest.skip(f"no real data in {folder}; set RISKLINE_DATA (see docs/development.md)")
    return folder


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/riskline.db"


@pytest.fixture
def sqlite_store(sqlite_url):
    """A connection beside the server's, to lock or damage its database."""
    path = sqlite_url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


@pytest.fixture(scope="session")
def postgresql():
    if not programs():
        pytest.skip("PostgreSQL is not installed (see docs/development.md)")
    with Postgresql() as server:
        yield server


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Makes empty databases, of each kind in turn, or copies of one, and returns their URLs."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql").new_database

    def new_file(copy_of=""):
        path = tmp_path_factory.mktemp("store") / "riskline.db"
        if copy_of:
            shutil.copy(copy_of.removeprefix("sqlite:///"), path)
        return f"sqlite:///{path}"

    return new_file


@pytest.fixture(scope="session")
def migrated_url(new_database):
    Database(url := new_database()).close()
    return url


@pytest.fixture
def database_url(request, new_database, migrated_url):
    """Empty, unless the test opens it as `database` anyway. A copy is faster than migrating."""
    return new_database(migrated_url if "database" in request.fixturenames else "")


@pytest.fixture(scope="module")
def server(new_database):
    """Shared by a module's tests, which keep apart by using fresh ids."""
    with Server(new_database()) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened
