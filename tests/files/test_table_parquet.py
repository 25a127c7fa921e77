import gzip
import subprocess
import sys

import duckdb
import pytest

from hushtally_core.errors import InputError
from hushtally_files.table import open_table


@pytest.fixture
def save(tmp_path):
    def save(query, name="t.csv"):
        written, path = tmp_path / "written", tmp_path / name
        with duckdb.connect() as connection:
            connection.execute(f"COPY ({query}) TO '{written}' (FORMAT parquet)")
        path.parent.mkdir(exist_ok=True)
        return written.rename(path)

    return save


def read(path, *names):
    with open_table(path, expect=names) as table:
        return [cells for _, cells in table.rows(*names)]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("' 007 '", "007"),
        ("NULL::INT", ""),
        ("12::DOUBLE", "12"),
        ("0.1::FLOAT", "0.1"),
        ("1e300", "1e+300"),
        ("'nan'::DOUBLE", ""),
        ("'inf'::DOUBLE", "inf"),
        ("12.00::DECIMAL(9, 2)", "12"),
        ("12.50::DECIMAL(9, 2)", "12.50"),
        ("9007199254740993", "9007199254740993"),
        ("true", "true"),
        ("encode('café')", "café"),
        ("DATE '2024-01-31'", "2024-01-31"),
        ("TIMESTAMPTZ '2024-01-31 12:00:00+02'", "2024-01-31 10:00:00+00"),
    ],
)
def test_a_cell_is_the_text_that_a_csv_would_hold(save, value, text):
    assert read(save(f"SELECT {value} AS a")) == [(text,)]


def test_rows_are_numbered_in_order(save):
    path = save('SELECT range AS "My ""n""" FROM range(5000)')
    with open_table(path) as table:
        assert list(table.rows('my "n"')) == [(n + 1, (str(n),)) for n in range(5000)]
        assert table.where(3) == f"{path}, row 3"


def test_a_stored_fraction_is_never_taken_for_thousands(save):
    with open_table(save("SELECT 1.234::DOUBLE AS n")) as table:
        assert table.numbers("n") == [1.234]
        with pytest.raises(InputError, match=r"row 1, column 'n': '1\.234' is not a count"):
            table.numbers("n", whole=True)


@pytest.mark.parametrize("name", ["t*.parquet", "t[1].parquet", "t?.parquet", "it's", "a=9/t"])
def test_a_path_names_one_file_and_nothing_else(save, name):
    save("SELECT 'other' AS a", "t1.parquet")
    assert read(save("SELECT 'mine' AS a", name)) == [("mine",)]


def test_gzipped_parquet_is_read(save):
    path = save("SELECT 1 AS a")
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert read(path) == [("1",)]


def test_a_nested_column_is_refused_only_when_asked_for(save):
    path = save("SELECT {'x': [1], 'y': 2} AS nested, 'v' AS flat")
    assert read(path, "flat") == [("v",)]
    with pytest.raises(InputError, match="'nested' holds lists or records"):
        read(path)


def test_a_missing_column_lists_the_right_names(save):
    with pytest.raises(InputError, match="Did you mean 'area'"):
        read(save("SELECT 1 AS area"), "aera")


def test_a_truncated_file_is_refused(save):
    path = save("SELECT 1 AS a")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="Parquet file that is cut short"):
        read(path)


@pytest.mark.slow
def test_text_that_begins_like_parquet_is_read_without_duckdb(tmp_path):
    path = tmp_path / "t.parquet"
    path.write_text("PAR1,PAR2\nx,y\n")
    script = (
        "import sys; from hushtally_files.table import open_table\n"
        "with open_table(sys.argv[1]) as table: assert list(table.rows()) == [(2, ('x', 'y'))]\n"
        "assert 'duckdb' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
