import csv
import random
from contextlib import closing

from riskline.files.transfers import read_transfers
from riskline.store.backends.database import Database
from tests.support.transfers import look_up, record, set_list

FIRST_THIEF = "0xa09871aeadf4994ca12f5c0b6056bbd1d343c029"


def read(folder):
    with (folder / "addresses.csv").open() as file:
        addresses = list(csv.DictReader(file))
    chunks = read_transfers([folder / "transfers.parquet"], tell=print)
    return addresses, [transfer for chunk in chunks for transfer in chunk]


def shares(path, transfers, denied, addresses, *, deny_first):
    def deny():
        set_list(database, "DENY", denied)

    with closing(Database(f"sqlite:///{path}")) as database:
        if deny_first:
            deny()
        for start in range(0, len(transfers), 10_000):
            record(database, transfers[start : start + 10_000])
        deny()
        return [known.screening.exposure.share for known in look_up(database, *addresses)]


def test_one_denied_address_exposes_the_heist_in_any_order(real_data, tmp_path):
    rows, transfers = read(real_data / "heist")
    others = [row["address"] for row in rows if row["address"] != FIRST_THIEF]
    found = shares(tmp_path / "a", transfers, [FIRST_THIEF], others, deny_first=False)
    flagged = sum(share >= 0.5 for share in found)
    print(f"{flagged} of {len(others)} have an exposure of at least 0.5")
    assert flagged >= 0.95 * 825

    random.Random(0).shuffle(transfers)
    assert shares(tmp_path / "b", transfers, [FIRST_THIEF], others, deny_first=True) == found


def test_denying_half_the_phishers_exposes_few_licit_addresses(real_data, tmp_path):
    rows, transfers = read(real_data / "transfers")
    licit, phishing = ([row["address"] for row in rows if row["label"] == n] for n in "01")
    found = shares(tmp_path / "a", transfers, phishing[::2], licit, deny_first=False)
    exposed = sum(share >= 0.1 for share in found)
    print(f"{exposed} of {len(licit)} have an exposure of at least 0.1")
    assert exposed <= 0.01 * len(licit)
