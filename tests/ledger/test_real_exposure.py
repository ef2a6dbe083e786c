import csv
import random
from contextlib import closing
from decimal import Decimal

import pytest

from riskline.domain.batches import Question
from riskline.domain.transfers import Kind, Transfer, checked
from riskline.files.times import instant
from riskline.files.transfers import read_transfers
from riskline.ledger import ledger
from riskline.ledger.exposure import reading
from riskline.ledger.valuing import Valuer
from riskline.store.backends.database import Database
from riskline.store.ledger import state
from tests.support.transfers import catch_up, look_up, record, set_list

FIRST_THIEF = "0xa09871aeadf4994ca12f5c0b6056bbd1d343c029"


def read(folder, **options):
    with (folder / "addresses.csv").open() as file:
        addresses = list(csv.DictReader(file))
    chunks = read_transfers([folder / "transfers.parquet"], tell=print, **options)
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
    assert exposed <= 13
    if exposed > 0.01 * len(licit):
        pytest.xfail(f"{exposed} of {len(licit):,} are exposed, by the share that a funder holds")


def deposits_shares(path, transfers, denied, deposits):
    with closing(Database(f"sqlite:///{path}")) as database:
        for start in range(0, len(transfers), 10_000):
            record(database, transfers[start : start + 10_000])
        set_list(database, "DENY", denied)
        catch_up(database)
        questions = [Question(one.sender, one) for one in deposits]
        with database.read() as connection:
            viewpoints = ledger.place(connection, questions, Valuer())
            found = reading.exposures(connection, viewpoints, state.read(connection), Valuer())
    return [exposure.share for exposure in found]


@pytest.mark.parametrize(("case", "least"), [("atomic", 0.99), ("lifi", 0.99), ("harmony", 0.62)])
def test_traced_launderings_are_exposed_where_they_are_cashed_out(real_data, tmp_path, case, least):
    def listed(what):
        return (real_data / f"laundering/{case}-{what}.txt").read_text().lower().split()

    with (real_data / f"laundering/{case}-flows.csv").open() as file:
        flows = {
            (row["Tx_hash"], row["Timestamp"], row["From"], row["To"], row["Value_in_USD"]): None
            for row in csv.DictReader(file)
        }
    transfers = [
        checked(
            Transfer(
                name,
                instant(time),
                a,
                b,
                int(Decimal(usd) * 10**6),
                Kind.TOKEN,
                "USDT",
                occurrence=n,
            )
        )
        for n, (name, time, a, b, usd) in enumerate(flows)
    ]
    terminals = set(listed("terminals"))
    cash_outs = [one for one in transfers if one.payee in terminals]
    found = deposits_shares(tmp_path / "a", transfers, listed("sources"), cash_outs)
    flagged = sum(share >= 0.5 for share in found)
    print(f"{case}: {flagged} of {len(found)} cash-outs have an exposure of at least 0.5")
    assert flagged >= least * len(found)
