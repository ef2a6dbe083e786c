import csv
import gzip
import io
import json

import pytest
from base58 import b58encode_check

from riskline.domain.errors import InvalidInputError
from riskline.domain.policy import Entry
from riskline.files.lists import as_lists, read_list
from riskline.files.spreadsheet import as_text

A, B, C = ("0x" + digits * 20 for digits in ("ab", "c1", "d2"))
MISCASED = "0x" + "aB" * 20
BITCOIN, TRON = (b58encode_check(lead + b"\xc1" * 20).decode() for lead in (b"\0", b"\x41"))
MANY = [f"0x{number:040x}" for number in range(1, 11)]
DOE = Entry(A, "OFAC SDN 7: CYBER2, DPRK3", "sanctions", "DOE, Jo")
REMARK = f"Digital Currency Address - ETH {A}; alt. Digital Currency Address - XBT {BITCOIN}."
MIXED = f"""title: Raids
category: exchange
label: Coinshop
tags:
- address: {A}
- {{address: {B}, category: null, abuse: sanction, label: Raider}}
- {{address: {C}, category: victim, abuse: sanction}}
"""


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    def read(files, **options):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return read_list([tmp_path / name for name in files], tell=notes.append, **options)

    return read


def sdn_csv(remarks):
    return f'7,"DOE, Jo","individual","CYBER2] [DPRK3",{"-0- ," * 7}"{remarks}"\r\n\x1a'


def cut_sdn(at):
    remarks = "; ".rjust(1_000 - at, "x") + REMARK
    return {"SDN.CSV": sdn_csv(remarks[:1_000]), "SDN_COMMENTS.CSV": f'7,"{remarks[1_000:]}"\r\n'}


def sdn_xml(addresses=(A,), namespace="http://tempuri.org/sdnList.xsd", count=1):
    ids = "".join(
        f"<id><uid>9</uid><idType>Digital Currency Address - ETH</idType>"
        f"<idNumber>{address}</idNumber></id>"
        for address in addresses
    )
    return f"""<sdnList xmlns="{namespace}">
<publshInformation><Record_Count>{count}</Record_Count></publshInformation>
<sdnEntry><uid>7</uid><firstName>Jo</firstName><lastName>DOE</lastName>
<programList><program>CYBER2</program><program>DPRK3</program></programList>
<idList><id><idType>Passport</idType><idNumber>123</idNumber></id>{ids}</idList>
</sdnEntry></sdnList>"""


def pack(addresses, header="abuse: scam"):
    return f"{header}\ntags:\n" + "".join(f"- address: {address}\n" for address in addresses)


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": f"Name,Category,address\nJo,Dark Market,{A}\n,,{TRON}\n"},
        {"a.json": json.dumps([{"address": A, "name": "Jo", "category": "dark market"}, TRON])},
    ],
)
def test_the_callers_category_is_for_entries_with_none(read, files):
    assert read(files, category="Scam") == {
        A: Entry(A, "", "dark_market", "Jo"),
        B: Entry(TRON, "", "scam"),
    }


def test_an_exported_list_reads_back_the_same(read):
    entries = [
        Entry(A, 'said "no";\n# twice, then left', "scam", "@jo"),
        Entry(BITCOIN, "", "sanctions", "DOE, Jo"),
        Entry("customer-7", "=1+1", "", f"payer of {A}"),
        Entry(B),
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [["address", "reason", "category", "name"], *(map(as_text, entry) for entry in entries)]
    )
    assert list(read({"a.csv": text.getvalue()}).values()) == entries


@pytest.mark.parametrize("order", [list, reversed])
def test_sanctions_win_in_any_order(read, order):
    files = {"a.csv": f"address,reason,category\n{A},ours,scam\n", "sdn.xml": sdn_xml()}
    assert read(dict(order(files.items()))) == {A: DOE}


@pytest.mark.parametrize("files", [{"a.txt": MISCASED}, {"a.yaml": pack([MISCASED], "label: X")}])
def test_wrong_capitals_are_never_trusted(read, notes, files):
    assert list(read(files)) == [A]
    assert "capitals" in notes[0]
    with pytest.raises(InvalidInputError, match="fail the checksum"):
        read(files, trusting=True)


@pytest.mark.parametrize("namespace", ["http://tempuri.org/sdnList.xsd", "https://new.example/XML"])
def test_sdn_xml_is_sanctions_whatever_its_name(read, namespace):
    assert read({"download": sdn_xml(namespace=namespace)}, category="scam") == {A: DOE}


def test_a_packed_file_is_known_by_its_content(tmp_path):
    (path := tmp_path / "sdn.xml.gz").write_bytes(gzip.compress(sdn_xml().encode()))
    assert read_list([path], tell=print) == {A: DOE}


def test_sanctioned_parties_are_never_trusted(read):
    with pytest.raises(InvalidInputError, match="as a deny or watch list"):
        read({"sdn.xml": sdn_xml()}, trusting=True)


@pytest.mark.parametrize("order", [list, reversed])
def test_remarks_may_be_cut_anywhere_but_need_their_comments(read, order):
    for at in range(len(REMARK)):
        files = cut_sdn(at)
        assert read(dict(order(files.items()))) == {A: DOE, BITCOIN: DOE._replace(written=BITCOIN)}
        with pytest.raises(InvalidInputError, match=r"line 1: .* give SDN_COMMENTS.CSV"):
            read({"SDN.CSV": files["SDN.CSV"]})


def test_a_csv_that_ends_early_is_not_read_in_silence(read, notes):
    read({"sdn.csv": sdn_csv(REMARK)})
    assert not notes
    read({"sdn.csv": sdn_csv(REMARK)[:-1]})
    assert "may be cut" in notes[0]


@pytest.mark.parametrize("write", [sdn_xml, pack])
def test_a_publishers_slip_is_named_and_left_out(read, notes, write):
    assert list(read({"list": write([*MANY, A[:-1]])})) == MANY
    assert [A[:-1] in note for note in notes] == [True]


def test_a_filter_chooses_tags_and_spares_victims(read, notes):
    assert read({"a.yaml": MIXED}, category="sanctions") == {
        B: Entry(B, "Raids", "sanctions", "Raider")
    }
    assert "left out 1 of 3 tags" in notes[0]
    assert "victims" in notes[1]
    several = read({"a.yaml": MIXED}, category="exchange, victim,scma")
    assert {key: entry.category for key, entry in several.items()} == {A: "exchange", C: "victim"}
    assert "no tag of scma" in notes[2]
    with pytest.raises(InvalidInputError, match=r"no tag of scam; choose among sanctions \(2\)"):
        read({"a.yaml": MIXED}, category="scam")


def test_a_trusted_pack_gives_neither_abusers_nor_victims(read, notes):
    assert read({"a.yaml": MIXED}, trusting=True) == {A: Entry(A, "Raids", "exchange", "Coinshop")}
    assert "left out 2" in notes[0]


def test_the_zero_address_is_left_out_of_a_pack(read, notes):
    assert list(read({"a.yaml": pack(["0x" + "0" * 40, A])})) == [A]
    assert "line 3: left out the zero address" in notes[0]


def test_a_header_is_included_only_from_the_packs_folder(read, tmp_path):
    (folder := tmp_path / "packs").mkdir()
    for header in (tmp_path / "outside.yaml", folder / "header.yaml"):
        header.write_text("abuse: scam\nlabel: Theirs\n")
    (folder / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    (folder / "loop.yaml").symlink_to(folder / "loop.yaml")
    files = {"packs/a.yaml": pack([A], "header: !include header.yaml\nlabel: Ours")}
    assert read(files) == {A: Entry(A, "", "scam", "Ours")}
    for name in ("../outside.yaml", tmp_path / "outside.yaml", "link.yaml", "loop.yaml", "x" * 999):
        with pytest.raises(InvalidInputError, match=r"line 1: .* within the pack's own folder"):
            read({"packs/a.yaml": pack([A], f"header: !include {name}")})
    with pytest.raises(InvalidInputError, match="no header of its own"):
        read({"packs/a.yaml": pack([A], "header: !include a.yaml")})


def test_aliases_are_not_expanded(read):
    levels = "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(99))
    assert read({"a.yaml": pack([A], f"l0: &l0 scam\n{levels}abuse: *l0")})[A].category == "scam"
    with pytest.raises(InvalidInputError, match='"label" is not text'):
        read({"a.yaml": pack([A], f"l0: &l0 scam\n{levels}label: *l99")})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": f"address,category\n{A},a/b\n"}, 'line 2: category "a/b"'),
        ({"a.csv": f"address,name\n{A},{'n' * 257}\n"}, "line 2: the name has 257 bytes"),
        ({"a.json": "\n<!DOCTYPE html><p>Not found"}, "is a web page"),
        ({"a.xml": "<Error><Code>AccessDenied</Code></Error>"}, 'starts with "Error"'),
        ({"a.xml": "<Sanctions/>"}, "advanced XML.* give SDN.XML"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]>' + sdn_xml()}, "has a DOCTYPE"),
        ({"a.xml": '<?xml version="1.0" encoding="none"?><a/>'}, "not valid XML"),
        ({"a.xml": sdn_xml()[:-5]}, "not valid XML .*line 6"),
        ({"a.xml": sdn_xml(count=2)}, "Record_Count"),
        ({"a.xml": sdn_xml([])}, "no digital currency address"),
        ({"a.xml": sdn_xml([A[:-1]])}, r'entry 1 \(uid "7"\): .* not an address'),
        ({"add.csv": '7,25,-0- ,"Havana","Cuba",-0- \r\n'}, "no row of SDN.CSV"),
        ({"sdn_comments.csv": '7,"end."'}, "give SDN.CSV with it"),
        ({"sdn.csv": sdn_csv(REMARK)[:-1] + '8,"ROE"'}, "line 2 has 2 cells"),
        ({"sdn.csv": sdn_csv("Digital Currency Address - ETH")}, "cannot be read"),
        ({**cut_sdn(40), "SDN.CSV": sdn_csv(REMARK)}, "on the same day"),
        ({**cut_sdn(40), "SDN.CSV": cut_sdn(42)["SDN.CSV"]}, "join into"),
        ({"a.yaml": MIXED}, r"among sanctions \(2\), exchange \(1\), victim \(1\)"),
        ({"a.yaml": pack([A], "category: exchange")}, r"among exchange \(1\)"),
        ({"a.yaml": pack([A], "concepts: [victim]")}, "not listed whole"),
        ({"a.yaml": pack([BITCOIN[:28]], "currency: BTC")}, "line 3: .* not a whole address"),
        ({"a.yaml": pack([A], "abuse: a\nabuse: b")}, 'line 2: "abuse" is given twice'),
        ({"a.yaml": pack([A], "a: &a {}\n<<: *a")}, "line 2: a key is a merge"),
        ({"a.yaml": pack([A], "a: &a [*a]")}, "line 1: an alias"),
        ({"a.yaml": pack([A], "a: !!python/name:os.sep x")}, "line 1: the YAML tag"),
        ({"a.yaml": pack([A], "a: " + "[" * 30 + "]" * 30)}, "nested past"),
        ({"a.yaml": pack([A]) + "- 'cut"}, r"line \d is not valid YAML"),
        ({"a.yaml": pack([A]) + "---\n" + pack([B])}, "line 4: a second document"),
        ({"a.yaml": "title: None yet"}, 'no list of "tags"'),
        ({"a.yaml": ""}, "is empty"),
    ],
)
def test_a_damaged_list_is_refused_with_its_place(read, files, message):
    with pytest.raises(InvalidInputError, match=message):
        read(files)


def test_ofacs_own_csv_gives_every_address(real_data, notes):
    folder = real_data / "lists/sdn"
    entries = read_list(sorted(folder.iterdir()), tell=notes.append)
    # Of its 95, OFAC published one with 39 digits.
    assert len(entries) == 94
    assert ["line 8308" in note and "left out" in note for note in notes] == [True]
    assert {entry.category for entry in entries.values()} == {"sanctions"}
    with pytest.raises(InvalidInputError, match="give SDN_COMMENTS"):
        read_list([folder / "sdn.csv"], tell=print)
    plain, pair = real_data / "heist/addresses.csv", sorted(folder.iterdir())
    assert as_lists([pair[0], plain, pair[1]]) == [[plain], pair]


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("etherscan-wordcloud-exchange", "exchange"),
        ("etherscan-wordcloud-gambling", ""),
        ("exchange-wallets-binance", "exchange"),
        ("hacks", "service_hack"),
        ("ofac", ""),
        ("tornado_cash", ""),
        ("usdt_blacklist", ""),
    ],
)
def test_published_packs_are_read_as_they_come(real_data, notes, name, category):
    paths = [real_data / f"lists/tagpacks/{name}.yaml"]
    assert read_list(paths, category=category, tell=notes.append)
    assert not [note for note in notes if "Warning" in note]
    if category:
        with pytest.raises(InvalidInputError, match="not listed whole"):
            read_list(paths, tell=print)
