import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from riskline.domain.errors import InvalidInputError
from riskline.training.dataset import read_dataset
from riskline.training.leaks import leak_warnings
from riskline.training.progress import silent
from riskline.training.recipe import DataRecipe
from riskline.training.sources import Sources, train_from_files
from riskline.training.splits import split_rows
from tests.training.support import columns, tiny_recipe, write_csv

LABELS = np.array(columns()["label"], bool)


@pytest.fixture
def read(tmp_path):
    def read(table, notes=None, **settings):
        path = write_csv(tmp_path / "data.csv", table)
        return read_dataset(path, DataRecipe(fill=0, **settings), [] if notes is None else notes)

    return read


@pytest.mark.parametrize(
    ("yes", "no", "illicit"),
    [
        ("1", "0", None),
        ("1.0", "0.0", None),
        ("1.00", "0.00", None),
        ("1,0", "0,0", None),
        ("TRUE", "False", None),
        ("0", "1", "0"),
        (" Fraud ", "ok", "FRAUD"),
        ("1", "2", "1"),
        ("1.0", "2.0", "1"),
        ("-1", "1", "-1"),
    ],
)
def test_labels_are_read_in_every_usual_form(read, yes, no, illicit):
    data = read(columns(label=np.where(LABELS, yes, no)), illicit=illicit)
    assert (data.labels == LABELS).all()


@pytest.mark.parametrize(
    ("labels", "illicit", "message"),
    [
        (["ok", "fraud"] * 200, None, 'are "ok" and "fraud"; name the illicit one'),
        (["ok", "fraud"] * 200, "scam", "name the illicit one"),
        (["1", "2"] * 200, None, "name the illicit one"),
        (["0", "1"] * 199 + ["0", "unknown"], None, 'line 401: label "unknown" is a third class'),
        (["?"] * 300 + ["0", "1"] * 50, None, r'line 2: label "\?" is a third class'),
        (["0", "1"] * 199 + ["", "1"], None, 'line 400: column "label" is empty'),
        (None, None, 'no column "label"; name the labels with --label-column'),
    ],
)
def test_unclear_labels_are_refused(read, labels, illicit, message):
    with pytest.raises(InvalidInputError, match=message):
        read(columns(label=labels), illicit=illicit)


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (["red", "blue"] * 200, "it holds text"),
        ([7] * 400, "it is constant"),
        ([""] * 400, "it is empty"),
        (range(1000, 1400), "it looks like a row index"),
        (np.random.default_rng(0).permutation(400), "it looks like a row index"),
    ],
)
def test_an_unusable_column_is_dropped_with_its_reason(read, cells, why):
    notes = []
    schema = read(columns(extra=cells), notes).schema
    assert (schema.names, schema.unused_columns) == (("amount", "age", "noise"), ("extra",))
    assert len(notes) == 1
    assert notes[0].startswith(f'Dropped column "extra": {why}')


def test_training_says_when_a_total_row_was_skipped(tmp_path):
    path, said = write_csv(tmp_path / "data.csv", columns()), []
    path.write_text(path.read_text() + "Total,1.5,2.5,3.5,100\n")
    bundle = train_from_files(tiny_recipe(), Sources(path), 0, said.append, silent).bundle
    assert said == [f"{path} line 402 is a Total row, and was skipped."]
    assert sum(bundle.manifest.training["rows"].values()) == 400


def test_counts_and_flags_are_kept(read):
    counts = np.random.default_rng(0).poisson(30, 400)
    data = read(columns(count=counts, verified=["true", "false"] * 200))
    assert data.schema.names[3:] == ("count", "verified")


def test_a_stray_word_among_numbers_is_reported_by_line(read):
    table = columns()
    table["age"][7] = "n/a"
    with pytest.raises(InvalidInputError, match=r'line 9 \(id "t0007"\): feature "age" is "n/a"'):
        read(table)


def test_a_table_without_numbers_is_refused(read):
    with pytest.raises(InvalidInputError, match="no numeric column"):
        read(columns(amount=None, age=None, noise=None))


def test_the_label_cannot_be_a_feature(read):
    with pytest.raises(InvalidInputError, match="both a feature and the label"):
        read(columns(), features=["amount", "Label"])


def test_parquet_gives_the_same_rows_as_csv(read, tmp_path):
    pq.write_table(pa.table(columns(label=LABELS)), tmp_path / "data.parquet")
    found = read_dataset(tmp_path / "data.parquet", DataRecipe(fill=0), [])
    expected = read(columns())
    assert (found.schema, found.digest()) == (expected.schema, expected.digest())


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10"),
        ("9e8", "1.7e9"),
        ("2024-01-09", "2024-01-10 08:00:00"),
        ("2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z"),
        ("2024/1/9 23:00:00", "2024/01/10"),
        ("02.01.2024", "01.02.2024"),
        ("9 Dec 2023", "1 Jan 2024"),
        ("2024-01-01 07:00:00 UTC", "2024-01-01T08:00:00Z"),
    ],
)
def test_times_sort_as_numbers_or_instants(read, times):
    data = read(columns(when=times * 200), time_column="when")
    assert data.times[0] < data.times[1]
    assert "when" not in data.schema.names


def test_an_ambiguous_date_is_refused(read):
    with pytest.raises(InvalidInputError, match='line 2: time "01/02/2024" cannot be read'):
        read(columns(when=["01/02/2024"] * 400), time_column="when")


def warnings_for(data):
    return leak_warnings(split_rows(data, None, 0, [], drop_repeats=False))


def test_clean_data_has_no_leak_warning(read):
    table = columns()
    table["noise"][::5] = [""] * 80
    assert warnings_for(read(table)) == []


def test_blanks_that_predict_the_label_are_warned_of(read):
    table = columns()
    for row in np.flatnonzero(LABELS)[::2]:
        table["noise"][row] = ""
    (warning,) = warnings_for(read(table))
    assert warning.startswith('Likely leak: blanks in "noise" predict the label (100%')


def test_a_copy_of_the_label_is_warned_of(read):
    assert warnings_for(read(columns(chargeback=LABELS * 50))) == [
        'Likely leak: "chargeback" alone almost separates the classes.'
    ]


def test_duplicates_across_parts_are_warned_of(read):
    (warning,) = warnings_for(read({name: cells * 2 for name, cells in columns().items()}))
    assert "duplicates of a training row" in warning


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (columns(label=[0] * 400), "all 400 rows are licit; training needs both classes"),
        (columns(label=[1] * 400), "all 400 rows are illicit"),
        (columns(0), "has a header but no rows"),
        (columns(99), "there are 99 rows; training needs at least 100"),
        (columns(label=[1] * 10 + [0] * 390), "has 7 illicit rows, and needs at least 14"),
    ],
)
def test_data_that_cannot_train_a_model_is_refused(tmp_path, table, message):
    path = write_csv(tmp_path / "data.csv", table)
    with pytest.raises(InvalidInputError, match=message):
        train_from_files(tiny_recipe(), Sources(path), 0, print, silent)


def test_the_table_recipe_finds_the_leaks_of_the_ethereum_file(real_data):
    notes, recipe = [], DataRecipe(label_column="flag", id_column="address", fill=0)
    data = read_dataset(real_data / "ethereum" / "accounts.csv", recipe, notes)
    said = "\n".join(notes + warnings_for(data))
    assert '"index": it looks like a row index' in said
    assert "predict the label (100%" in said
    assert "duplicates of a training row" in said
    assert len(data.schema.names) == 38
