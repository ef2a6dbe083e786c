import json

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


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", features=FEATURES, decimal=None):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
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
    "blank with a fill": CLEAN.replace(",0\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, form):
    assert read(SAVED_AS[form]) == EXPECTED


def test_parquet_and_json_lines_give_the_same_rows(read):
    rows = [
        {"id": "007", "Sent tnx": 3, "avg_value": 1.5},
        {"avg_value": None, "Sent tnx": 1200, "id": "1e5"},
    ]
    assert read(pa.Table.from_pylist(rows), "rows.parquet") == EXPECTED
    assert read("\n".join(map(json.dumps, rows)), "rows.jsonl") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1200", "NaN"), r'line 3 \(id "1e5"\): feature "sent_tnx" is NaN'),
        (CLEAN.replace("1.5", "-inf"), r'line 2 \(id "007"\): feature "avg_value" is infinite'),
        (CLEAN.replace("1200", "1e39"), 'line 3 .*"sent_tnx" is 1e.39, which overflows float32'),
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


@pytest.mark.parametrize(("name", "advice"), [("a.csv.gz", "unpack it"), ("a.XLSX", "CSV UTF-8")])
def test_an_archive_or_a_workbook_is_named_as_such(read, name, advice):
    with pytest.raises(InvalidInputError, match=advice):
        read(b"PK", name)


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
