"""The commands run in this process, since starting one costs more than any of these tests."""

import csv
import io
import json
import shlex
import uuid
from decimal import Decimal
from itertools import islice, pairwise
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from riskline import terminal
from riskline.bundle import shipped
from riskline.cli.app import app
from riskline.client import Client, Route
from riskline.domain import addresses
from riskline.domain.errors import InvalidInputError, UnavailableError
from riskline.domain.habits import NAMES
from riskline.jobs import screening
from tests.support.server import Server, eventually, riskline

HEADER, *EXPORT = shipped.EXAMPLE_TRANSFERS.read_text().splitlines()
THIEF = shipped.EXAMPLE_DENY.read_text().splitlines()[1].split()[0]
RULE = '[[rule]]\nname = "large"\nroute = "REVIEW"\nwhen = { amount = { at_least = 25 } }\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(f"sqlite:///{tmp_path_factory.mktemp('store')}/riskline.db") as running:
        yield running


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a folder that holds the given files, named with _ for the dot."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def run(command, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run


@pytest.fixture
def served(run, server):
    return lambda command, **files: run(f"{command} --server {server.address}", **files)


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def new_address():
    return f"0x{uuid.uuid4().hex:0>40}"


def payments(*parties, extra=""):
    """A plain table in which each party pays the next 30 ether."""
    header = "time,from,to,amount" + ",customer_id,direction" * bool(extra)
    pairs = enumerate(pairwise(parties))
    return "\n".join([header, *(f"2024-03-0{n + 1},{a},{b},30{extra}" for n, (a, b) in pairs)])


def test_the_example_clears_one_deposit_holds_a_thin_one_and_follows_a_theft(run):
    found = rows(run(f"screen {shipped.EXAMPLE_TRANSFERS} --deny {shipped.EXAMPLE_DENY} --explain"))
    assert list(found[0])[:4] == ["id", "illicit_probability", "mutual_information", "route"]
    assert [row["hash"] for row in found] == [line.split('"')[1] for line in EXPORT]
    ordinary, thin, laundered = found[-3:]
    assert (ordinary["route"], ordinary["exposure"]) == ("CLEAR", "0")
    assert (thin["route"], "THIN_HISTORY" in thin["causes"]) == ("REVIEW", True)
    assert (laundered["route"], laundered["causes"]) == ("FLAG", "EXPOSURE")
    assert float(laundered["exposure"]) == pytest.approx(120 / 121, abs=1e-5)
    path = laundered["exposure_path"].split(" > ")
    assert (path[0], len(path), path[-1]) == (THIEF, 4, laundered["address"])
    assert [row["list"] for row in found if row["address"] == THIEF] == ["example-deny"]
    assert not any(name in ordinary["reasons"] for name in NAMES if "_" in name)


def test_order_and_overlap_of_files_change_no_decision(run):
    def decided(names, **files):
        found = rows(run(f"screen {names} --features --deny {shipped.EXAMPLE_DENY}", **files))
        return sorted([row[name] for name in ("id", "route", "exposure", *NAMES)] for row in found)

    late, early = ("\n".join([HEADER, *part]) for part in (EXPORT[:6:-1], EXPORT[:10]))
    assert decided("late.csv early.csv", late_csv=late, early_csv=early) == decided(
        shipped.EXAMPLE_TRANSFERS
    )


def test_addresses_are_decided_on_at_the_end_of_their_history(run):
    a, b, c, unseen = (new_address() for _ in range(4))
    result = run(
        "screen t.csv --addresses who.txt --features --deny a.txt --allow a.txt --service b.txt",
        t_csv=payments(a, b, c),
        who_txt=f"{c.upper()}\n{b}\n{unseen}",
        a_txt=a,
        b_txt=b,
    )
    assert [(r["id"], r["exposure"], float(r["payments"])) for r in rows(result)] == [
        (c, "0", 1),
        (b, "1", 2),
        (unseen, "0", 1),
    ]
    assert f"also an allow or own list, and so denied: {a}" in result.stderr
    assert "no history is known of 1 address." in result.stderr


def test_a_withdrawal_scores_its_recipient_and_a_rule_is_named(run):
    a, b = new_address(), new_address()
    command = "screen t.csv --direction withdrawal --policy p.toml"
    [row] = rows(run(command, t_csv=payments(a, b), p_toml="\ufeff" + RULE.replace("\n", "\r\n")))
    assert (row["address"], row["route"], row["rule"]) == (b, "REVIEW", "large")


def test_a_service_is_never_given_lists_by_the_way(served):
    with pytest.raises(InvalidInputError, match="riskline lists import"):
        served("screen t.csv --deny d.txt")


def test_a_cut_off_run_resumes_and_a_finished_one_decides_anew(served, client, monkeypatch):
    customer, score, calls = uuid.uuid4().hex, Client._score_transfers, iter(range(99))

    def cut_off_once(client, request):
        reply = score(client, request)
        if next(calls) == 1:
            raise UnavailableError("cut off")
        return reply

    monkeypatch.setattr(screening, "_CALL_ROWS", 2)
    monkeypatch.setattr(Client, "_score_transfers", cut_off_once)
    table = payments(*(new_address() for _ in range(7)), extra=f",{customer},deposit")
    with pytest.raises(UnavailableError):
        served("screen t.csv", t_csv=table)
    written = {row["decision_id"] for row in rows(served("screen t.csv"))}
    assert {decision.id for decision in client.list_decisions(subject_id=customer)} == written
    assert len(written) == 6
    assert written.isdisjoint(row["decision_id"] for row in rows(served("screen t.csv")))


def test_an_import_stores_all_or_nothing_and_nothing_twice(served, server, client):
    a, b, c = (new_address() for _ in range(3))
    with pytest.raises(InvalidInputError, match=r"bad\.csv: its layout is unknown"):
        served("transfers import t.csv bad.csv", t_csv=payments(a, b), bad_csv="x,y\n1,2")
    assert client.get_address(a).history_length == 0
    assert "1 new, 1 already known" in served("transfers import t.csv t.csv").stdout
    piped = riskline(
        "transfers", "import", "-", "--server", server.address, input=payments(a, b, c)
    )
    assert "1 new, 1 already known" in piped.stdout, piped.stderr
    assert json.loads(served(f"transfers show {b} --json").stdout)["totals"]["sent_tnx"] == 1


def test_lists_are_imported_changed_and_shown(served):
    a, b, c = (new_address() for _ in range(3))
    served("transfers import t.csv", t_csv=payments(a, b))
    imported = served("lists import ours l.csv --kind deny", l_csv=f"address,reason\n{a},=1\n{c},")
    assert "2 added, 0 removed, 2 in all" in imported.stdout
    assert "0 added, 1 removed, 1 in all" in served(f"lists remove ours {c.upper()}").stdout
    assert rows(served("lists show ours")) == [
        {"address": a, "reason": "'=1", "category": "", "name": ""}
    ]
    assert a in served(f"lists add friends {a} --kind allow --reason partner").stderr
    assert [
        line.split()[:3] for line in sorted(served("lists list").stdout.splitlines()) if line
    ] == [
        ["friends", "allow", "1"],
        ["name", "kind", "addresses"],
        ["ours", "deny", "1"],
    ]
    eventually(lambda: "1 hop from a denied address" in served(f"transfers show {b}").stdout)
    with pytest.raises(InvalidInputError, match="add --allow-empty"):
        served("lists import ours l.csv --kind deny", l_csv="address\n")
    assert "0 in all" in served("lists import ours l.csv --kind deny --allow-empty").stdout


def test_a_policy_is_tried_applied_and_kept_when_the_next_is_refused(served):
    served("screen t.csv", t_csv=payments(new_address(), new_address()))
    tried = served("policy test p.toml --decisions 1", p_toml=RULE)
    assert tried.stdout.splitlines()[1].split() == ["large", "1", "0"]
    assert "with 1 rule." in served("policy apply p.toml").stdout
    with pytest.raises(InvalidInputError, match=r"p\.toml: .*rout"):
        served("policy apply p.toml", p_toml=RULE.replace("route", "rout"))
    with pytest.raises(InvalidInputError, match="is empty"):
        served("policy apply p.toml", p_toml="")
    assert served("policy show").stdout == RULE
    served("policy apply p.toml", p_toml="# None.")


def test_the_demo_sends_deposits_with_their_histories(served, client):
    assert "Scored 60 invented" in served("demo --count 60").stdout
    made = list(islice(client.list_decisions(), 60))
    assert all(decision.screening.history_length > 1 for decision in made)
    assert Route.ROUTE_CLEAR in {decision.route for decision in made}


def test_score_stores_a_files_customers_and_times(served, client):
    header, line = shipped.EXAMPLE.read_text().splitlines()[:2]

    def stored(time, options=""):
        table = f"{header},Customer ID,Timestamp\n{line},007,{time}"
        result = served(f"score a.csv {options}", a_csv=table)
        sent = client.get_decision(rows(result)[0]["decision_id"]).transaction
        return sent.subject_id, sent.event_time.seconds, "not stored" in result.stderr

    assert stored("2023-11-14 22:13:20") == ("007", 1_700_000_000, False)
    assert stored("soon") == ("007", 0, True)
    with pytest.raises(InvalidInputError, match='line 2: time "soon"'):
        stored("soon", "--time-column timestamp")


def test_a_log_gets_an_occasional_line_of_progress(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: seconds)
    monkeypatch.setattr(terminal, "time", clock)
    seconds = 0
    with terminal.progress() as advance:
        for seconds in range(25):
            advance("Recording", seconds / 25)
    assert capsys.readouterr().err.splitlines() == ["Recording: 40%", "Recording: 80%"]


def test_prices_give_the_coin_a_value_and_an_unknown_token_has_none(run):
    a, b, token = (new_address() for _ in range(3))
    table = "time,from,to,amount,asset\n" + "\n".join(
        f"2024-03-02,{a},{b},2.5,{asset}" for asset in ("", "USDC", token, "FOO")
    )
    prices = "date,price\n2024-03-01,3000\n2024-03-03,9"
    found = rows(run("screen t.csv --chain base --prices p.csv", t_csv=table, p_csv=prices))
    assert [(row["chain"], row["asset"], row["value_usd"]) for row in found] == [
        ("base", "ETH", "7500"),
        ("base", "USDC", "2.5"),
        ("base", token, ""),
        ("base", "unknown FOO", ""),
    ]


def test_an_empty_list_is_refused_and_the_zero_address_flags_no_holder(run):
    zero, holder = "0x" + "0" * 40, new_address()
    with pytest.raises(InvalidInputError, match=r"d\.txt has no addresses"):
        run("screen t.csv --deny d.txt", t_csv=payments(zero, holder, new_address()), d_txt="\n")
    result = run("screen t.csv --deny d.txt", d_txt=zero)
    assert [(row["exposure"], row["list"]) for row in rows(result)] == [("0", "")] * 2
    assert "a mint is nobody's payment" in result.stderr


def test_assets_prices_and_blocks_are_kept_by_command(served):
    a, b, token = (new_address() for _ in range(3))
    assert "is known now" in served(f"assets add INV --contract {token} --decimals 6").stdout
    served("prices import p.csv --asset inv", p_csv="date,price\n2024-01-01,2")
    assert "INV's prices, to 2024-01-01" in served("assets list").stdout
    table = f"time,from,to,amount,asset,block\n2024-03-02,{a},{b},1.5,{token},77"
    [row] = rows(served("screen t.csv", t_csv=table))
    assert "1.5 INV ($3.00)" in served(f"decisions show {row['decision_id']}").stdout
    assert "1 transfer." in served("transfers withdraw 77").stdout
    assert "has left the chain" in served(f"decisions show {row['decision_id']}").stdout


@pytest.mark.parametrize("spelling", ["written", "key"])
def test_real_tron_transfers_are_denied_and_valued_in_dollars(run, real_data, spelling):
    seized = map(addresses.parse, (real_data / "tron/seized.txt").read_text().split())
    listed = "\n".join(getattr(address, spelling) for address in seized)
    found = rows(run(f"screen {real_data}/tron/tronscan-trc20.csv --deny d.txt", d_txt=listed))
    usdt = [row for row in found if row["asset"] == "USDT"]
    assert len(usdt) == 10_525
    assert sum(Decimal(row["value_usd"]) for row in usdt) == Decimal("66554716.729485")
    assert {(row["chain"], row["causes"]) for row in usdt} == {("tron", "DENIED")}
    assert {row["value_usd"] for row in found if row["asset"] != "USDT"} == {""}


def test_a_swap_and_a_watched_source_show_in_the_columns(run):
    thief, casino, mule, pool, wallet = (new_address() for _ in range(5))
    table = f"""hash,time,from,to,amount,asset
0x1,2024-03-01,{thief},{mule},3,
0x2,2024-03-01,{casino},{mule},1,
0x3,2024-03-02,{mule},{pool},4,
0x3,2024-03-02,{pool},{mule},12000,USDT-ERC20
0x4,2024-03-03,{mule},{wallet},1000,USDT"""
    command = "screen t.csv --deny stolen.txt --watch gambling.txt"
    last = rows(run(command, t_csv=table, stolen_txt=thief, gambling_txt=casino))[-1]
    assert [last[name] for name in ("route", "exposure_usd", "address_exposure", "categories")] == [
        "FLAG",
        "750.00",
        "0.75",
        "stolen=0.75 gambling=0.25",
    ]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("{a},{b},1,,", "chain is blank"),
        ("{a}.,{b},1,base,", "whole, and alone"),
        ("{a},{b},1,base,USDT-TRC20", "is not on base"),
        ("TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6,{b},1,tron,", "34 characters"),
    ],
)
def test_a_row_that_could_slip_past_exposure_is_refused(run, cells, cause):
    row = cells.format(a=new_address(), b=new_address())
    with pytest.raises(InvalidInputError, match=cause):
        run("screen t.csv", t_csv=f"time,from,to,amount,chain,ccy\n2024-03-01,{row}")


def test_other_spellings_of_a_coin_a_hash_and_a_second_are_the_same(run):
    thief, clean, mule, digits = new_address(), new_address(), new_address(), "ab" * 32
    table = f"""hash,time,from,to,amount,asset
{digits},2024-03-01,{clean},{mule},1,ETH
0x{digits},2024-03-01,{clean},{mule},1,ETH
0x2,2024-03-02T10:00:00.900Z,{thief},{mule},3,0x{"e" * 40}
0x3,2024-03-02T10:00:00Z,{mule},{new_address()},4,native"""
    found = rows(run("screen t.csv --deny d.txt", t_csv=table, d_txt=thief))
    assert (len(found), found[-1]["exposure"]) == (3, "0.75")


def test_a_withdrawal_is_checked_by_command(served):
    served(f"lists add checked {(denied := new_address())} --kind deny")
    shown = served(f"check --to {denied} --amount 2500.5 --asset USDT --customer c-17").stdout
    assert "2,500.5 USDT ($2,500.50)" in shown
    assert "denied" in shown
