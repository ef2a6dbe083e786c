import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.samples import as_csv, as_lines


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("transfers"), iter(range(10**6))

    def save(content, suffix="csv"):
        path = folder / f"{next(numbers)}.{suffix}"
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist(content), path)
        elif isinstance(content, str):
            path.write_text(content)
        else:
            path.write_text(as_csv(content) if suffix == "csv" else as_lines(content))
        return path

    return save
