import gzip
import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from riskline.bundle.schema import Feature
from riskline.domain.errors import InvalidInputError
from riskline.files.decimal_mark import DecimalMark
from riskline.files.table import Table

FEATURES = [Feature(name="sent_tnx"), Feature(name="avg_value", fill=0)]
CLEAN = "id,sent_tnx,avg_value\n007,3,1.5\n1e5,1200,0\n"
EXPECTED = (["007", "1e5"], [[3, 1.5], [1200, 0]])

ROWS = [
    {"id": "007", "Sent tnx": 3, "avg_value": 1.5},
    {"avg_value": None, "Sent tnx": 1200, "id": "1e5"},
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", features=FEATURES, decimal=None):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = Table(path, [feature.name for feature in features], decimal)
        chunks = list(table.rows(features, ["id"]))
        ids = [row_id for chunk in chunks for row_id in chunk.texts[0]]
        return ids, np.concatenate([chunk.features for chunk in chunks]).tolist()

    return read


SAVED_AS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "excel's hint": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "spaces after commas": CLEAN.replace(",", ", "),
    "empty trailing columns": CLEAN.replace("\n", ",,\n"),
    "empty trailing rows": CLEAN + ",,\n\n,,\n",
    "loose headers": CLEAN.replace("id,sent_tnx,avg_value", 'ID, Sent Tnx ,"Avg. (value"'),
    "reordered and extra": 'note,avg_value,id,sent_tnx\n"a,\nb",1.5,007,3\n,0,1e5,1200\n',
    "titles": "Accounts, 2026\nExported\n\n" + CLEAN.replace(",", ";"),
    "padded titles": "Accounts,,\n,,\n" + CLEAN,
    "a total": CLEAN + "Total,1203,1.5\n",
    "a long ignored cell": f"id,sent_tnx,avg_value,input\n007,3,1.5,{'ab' * 99_999}\n1e5,1200,0,",
    "headers that differ in vowel signs": CLEAN.replace("\n", ",1,2\n").replace(
        "1,2", "काम,कीमा", 1
    ),
    "blank with a fill": CLEAN.replace(",0\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, form):
    assert read(SAVED_AS[form]) == EXPECTED


def test_parquet_and_json_lines_give_the_same_rows(read):
    assert read(pa.Table.from_pylist(ROWS), "rows.parquet") == EXPECTED
    assert read("\n".join(map(json.dumps, ROWS)), "rows.jsonl") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1200", "NaN"), r'line 3 \(id "1e5"\): feature "sent_tnx" is NaN'),
        (CLEAN.replace("1.5", "-inf"), r'line 2 \(id "007"\): feature "avg_value" is infinite'),
        (CLEAN.replace("1e5", "9.0072E+17"), 'line 3: .*"9.0072E.17": a spreadsheet .* rounded'),
        ("\ufeffa,3,3\nb,1,2\n", 'the header is missing.* starting with "a"'),
        ("a,3,4\nb,1,2\n", "the header is missing"),
        (CLEAN.replace("1200", ""), 'line 3 .*"sent_tnx" is blank and has no fill'),
        (CLEAN.replace("1200", "many"), 'line 3 .*"sent_tnx" is "many", not a number'),
        (CLEAN.replace("007", ""), 'line 2: column "id" is empty'),
        (CLEAN.replace("007", "x" * 257), "line 2: .*the limit is 256"),
        (CLEAN.replace("sent_tnx", "other"), 'missing column "sent_tnx"'),
        (CLEAN.replace("1200", "1,200"), "line 3 has 4 cells"),
        ("id;sent_tnx;avg_value\na;1,234;5\n", 'line 2: "1,234" could hold .* --decimal'),
        ("id,sent_tnx,Sent Tnx,avg_value\na,1,2,3\n", "columns 2 .* and 3 .* have the same name"),
        ("id,sent_tnx,avg_value\n", "a header but no rows"),
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_bad_input_is_refused_with_its_place(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.zip", "unpack it"), ("a.XLSX", "cannot be read as a workbook"), ("a.csv.gz", "unpacked")],
)
def test_an_unreadable_archive_or_workbook_is_named_as_such(read, name, message):
    with pytest.raises(InvalidInputError, match=message):
        read(gzip.compress(CLEAN.encode())[:-12], name)


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("BZ2", "bz2"), ("zst", "zstd")])
def test_a_compressed_file_is_read_by_its_inner_suffix(read, suffix, codec):
    def packed(text):
        with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), codec) as stream:
            stream.write(text.encode())
        return sink.getvalue().to_pybytes()

    assert read(packed(CLEAN), f"rows.csv.{suffix}") == EXPECTED
    assert read(packed(json.dumps(ROWS, indent=1)), f"rows.json.{suffix}") == EXPECTED


def workbook(rows):
    """The least that makes an .xlsx file."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = '<Relationships><Relationship Id="a" Type="{}/{}" Target="{}"/></Relationships>'
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("_rels/.rels", links.format(kinds, "officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", links.format(kinds, "worksheet", "one.xml"))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{kinds}"><sheets><sheet name="A" r:id="a"/></sheets></workbook>',
        )
        book.writestr("xl/one.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")
    return content.getvalue()


def test_a_workbook_gives_the_clean_rows_and_shows_rounded_ids(read):
    rows = [["Accounts"], ["id", "sent_tnx", "avg_value"], ["007", 3, 1.5], ["1e5", 1200, 0]]
    assert read(workbook([*rows, ["Total", 1203, 1.5]]), "rows.xlsx") == EXPECTED
    assert read(workbook([*rows, [12, 1, 1]]), "rows.xlsx")[0] == ["007", "1e5", "12"]
    with pytest.raises(InvalidInputError, match=r"row 5: .* rounded"):
        read(workbook([*rows, [900720000000000123, 1, 1]]), "rows.xlsx")


def test_a_folder_of_parquet_parts_is_one_table(read, tmp_path):
    (folder := tmp_path / "spark.parquet").mkdir()
    (folder / "_SUCCESS").touch()
    for part in 1, 0:
        read(pa.Table.from_pylist(ROWS).slice(part, 1), f"spark.parquet/part-{part}.parquet")
    assert read(None, "spark.parquet") == EXPECTED


def test_a_number_that_is_stored_as_one_ignores_the_decimal_mark(read):
    row = {"id": "a", "sent_tnx": 1.125, "avg_value": "2,5"}
    for content, name in (
        (pa.Table.from_pylist([row | {"sent_tnx": Decimal("1.125")}]), "rows.parquet"),
        (json.dumps(row), "rows.jsonl"),
        (workbook([row, row.values()]), "rows.xlsx"),
    ):
        assert read(content, name, decimal=DecimalMark.COMMA) == (["a"], [[1.125, 2.5]])


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary("int8", "string")]
)
def test_every_kind_of_arrow_text_follows_the_rules_of_csv(read, kind):
    def table(text):
        return pa.table({"id": ["a"], "sent_tnx": pa.array([text], kind), "avg_value": [1]})

    assert read(table("2,5"), "rows.parquet") == (["a"], [[2.5, 1]])
    with pytest.raises(InvalidInputError, match="could hold a decimal mark"):
        read(table("1,234"), "rows.parquet")


@pytest.mark.parametrize(
    ("ids", "written"),
    [
        ([b"\xab\xc0", b"\0\1", b"text"], ["0xabc0", "0x0001", "text"]),
        ([1e12 + 1], ["1000000000001"]),
    ],
)
def test_parquet_ids_are_written_as_people_write_them(read, ids, written):
    table = pa.table({"id": ids, "sent_tnx": [1] * len(ids), "avg_value": [1] * len(ids)})
    assert read(table, "rows.parquet")[0] == written


def test_half_a_character_in_json_is_refused_with_its_line(read):
    with pytest.raises(InvalidInputError, match="line 2: a text has half of"):
        read("\n".join(map(json.dumps, [ROWS[0], ROWS[1] | {"id": "cut\ud83d"}])), "rows.jsonl")


def test_a_feature_named_without_its_vowel_signs_still_finds_its_column(read):
    assert read("id,काम\na,4\n", features=[Feature(name="क_म")]) == (["a"], [[4]])


@pytest.mark.parametrize(("mark", "value"), [(DecimalMark.POINT, 1250), (DecimalMark.COMMA, 1.25)])
def test_the_decimal_option_settles_an_ambiguous_file(read, mark, value):
    assert read("id;sent_tnx;avg_value\na;1,250;5\n", decimal=mark) == (["a"], [[value, 5]])


@pytest.mark.parametrize("second", ["sent tnx", "sent tnx.1"])
def test_a_repeated_header_is_read_where_the_schema_expects_both(read, second):
    features = [Feature(name="sent_tnx"), Feature(name="sent_tnx_1")]
    assert read(f"id,sent tnx,{second}\na,1,2\n", features=features) == (["a"], [[1, 2]])


def test_a_file_that_is_not_parquet_says_so(read):
    with pytest.raises(InvalidInputError, match="cannot be read as Parquet"):
        read(CLEAN, "rows.parquet")
