import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from base58 import b58encode_check
from eth_utils import to_checksum_address

from riskline.domain.errors import InvalidInputError
from riskline.files.addresses import read_addresses

A, B = to_checksum_address("0x" + "ab" * 20), "0x" + "c1" * 20
MISCASED = "0x" + "aB" * 20
BITCOIN, TRON = (b58encode_check(lead + b"\xc1" * 20).decode() for lead in (b"\0", b"\x41"))
BARE = {A.lower(): "", B: ""}
WITH_REASONS = {A.lower(): "theft, 2024", B: ""}
OBJECTS = [{"Address": A, "label": "theft, 2024"}, {"Address": B, "label": None}]


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text)
        return read_addresses(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", f'\ufeff# "Ours", for; now\n\n {A} \r\n{B}\n{A.upper()}', BARE),
        ("a.txt", f"{A}  # theft, 2024\n{B}\n", WITH_REASONS),
        ("a.txt", f"{BITCOIN}\ncustomer-7\n", {BITCOIN: "", "customer-7": ""}),
        ("a.txt", f"{TRON}\n41{B[2:]}\n", {TRON: ""}),
        ("a.csv", f"customer_id,reason\nc-7,paid {B}\n", {"c-7": f"paid {B}"}),
        ("a.json", json.dumps({"id": B, "payer": A}), {B: ""}),
        ("a.txt", "# Nobody yet\n", {}),
        ("a.csv", f"Address\n{A}\n{B}\n", BARE),
        ("a.csv", f'{A},"theft, 2024"\n{B}\n', WITH_REASONS),
        ("a.csv", f"Our list\n\nReason;Wallet\ntheft, 2024;{A}\n;{B}\n", WITH_REASONS),
        ("a.json", json.dumps([A, B], indent=2), BARE),
        ("a.json", json.dumps({"addresses": [A, B]}), BARE),
        ("a.json", json.dumps(OBJECTS), WITH_REASONS),
        ("a.json", json.dumps(WITH_REASONS, indent=2), WITH_REASONS),
        ("a.jsonl", "\n".join(map(json.dumps, OBJECTS)), WITH_REASONS),
    ],
)
def test_every_usual_form_gives_the_same_entries(read, name, text, expected):
    assert read(name, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", f"# Ours\n{A}\n{B[:-1]}\n", "line 3: .* is not an address; 0x must lead 40"),
        ("a.txt", f"{A}\n{B[2:]}\n", "line 2: .* put 0x before it"),
        ("a.txt", f"{A},{B}\n", "line 1 has several addresses"),
        ("a.txt", f"blocked\n{A}\n", 'line 1: "blocked" is not like the addresses'),
        ("a.csv", f"who,where\nMallory,{A}\n", 'names the column "address"'),
        ("a.csv", "address,reason\n9.0072E+17,\n", "line 2: .* rounded"),
        ("a.csv", "address,reason\n,theft\n", "line 2: the address is empty"),
        ("a.txt", f"{MISCASED}\n", "line 1: .* fail the checksum"),
        ("a.txt", f"https://explorer.example/address/{B}\n", "line 1: .* whole, and alone"),
        ("a.csv", f"id,public key\n7,{B}\n", f'line 2: "id" is "7", but the address {B} is'),
        ("a.csv", f"wallet,name\nhot-1,{TRON}\n", f"the address {TRON} is elsewhere"),
        ("a.json", json.dumps({"id": "e-1", "keys": {"eth": [B]}}), f"{B} is elsewhere"),
        ("a.json", json.dumps({"id": "f" * 32, "key": BITCOIN}), f"{BITCOIN} is elsewhere"),
        ("a.json", json.dumps({"id": ["e-1"], "keys": [B]}), f"{B} is elsewhere"),
        ("a.json", json.dumps([A, "0x12"]), 'item 2: "0x12" is not an address'),
        ("a.json", json.dumps({"error": "quota"}), 'has no "address"'),
        ("a.json", json.dumps([A, B], indent=2)[:-2], "line 3 is not valid JSON"),
    ],
)
def test_a_malformed_list_is_refused_with_its_place(read, name, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(name, text)


def test_an_id_is_not_taken_for_the_address_beside_it_in_parquet(tmp_path):
    pq.write_table(pa.table({"id": [7], "key": [B]}), tmp_path / "a.parquet")
    with pytest.raises(InvalidInputError, match=f"row 1: .* {B} is elsewhere"):
        read_addresses(tmp_path / "a.parquet")


def test_wrong_capitals_are_taken_only_where_a_warning_can_be_given(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text(MISCASED)
    assert read_addresses(path, (notes := []).append) == {MISCASED.lower(): ""}
    assert ["line 1: the capitals" in note for note in notes] == [True]
    path.write_text(MISCASED[:-1])
    with pytest.raises(InvalidInputError, match="0x must lead 40"):
        read_addresses(path, print)


def test_published_lists_are_read_as_they_come(real_data):
    notes = []
    paths = (path for path in (real_data / "lists").iterdir() if path.is_file())
    lists = {path.name: read_addresses(path, notes.append) for path in paths}
    assert ["forta-phishing.csv" in note for note in notes] == [True, True]
    assert lists["ofac-eth.txt"] == lists["ofac-eth.json"] != {}
    assert set(lists["ofac-xbt.txt"]) == set((real_data / "lists/ofac-xbt.txt").read_text().split())
    assert next(iter(lists["forta-phishing.csv"].values())).startswith("Fake_Phishing")
