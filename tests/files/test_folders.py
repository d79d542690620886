"""Tables that are folders of files."""

import pickle
import sys
from datetime import date

import dask.dataframe as dd
import polars as pl
import pytest
from support import assert_close

import abline as ab

TABLE = pl.DataFrame({"y": [1.0, 3, 2, 6], "x": [1, 2, 4, 5]})


def put(path, table=TABLE):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.write_parquet(path)


@pytest.mark.parametrize("pattern", ["", "**/part*"])
def test_leftovers_are_left_out_and_parts_may_have_any_name(pattern, tmp_path, caplog):
    folder = tmp_path / "_runs" / "job"
    for name in ("part-0.parquet", "part-1.parq", "part-2", "_temporary/0/part-3.parquet", "_metadata"):
        put(folder / name)
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.md"):
        (folder / name).write_text("x")
    assert ab.read(folder / pattern).equals(pl.concat([TABLE] * 3))
    assert "_temporary" in caplog.text


def test_a_damaged_part_is_not_left_out(tmp_path):
    put(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").touch()
    with pytest.raises(ab.AblineError, match="b.parquet"):
        ab.read(tmp_path)


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["007", "7"], ["007", "7"]),
        (["1", "2.5"], [1, 2.5]),
        (["2", "10", "__HIVE_DEFAULT_PARTITION__"], [2, 10, None]),
        (["true", "false"], [True, False]),
        (["2024-01-31"], [date(2024, 1, 31)]),
        (["NA", "a%2Fb%20c"], ["NA", "a/b c"]),
    ],
)
@pytest.mark.parametrize("pattern", ["", "*/*.parquet"])
def test_keys_are_those_below_the_folder_and_stay_apart(keys, values, pattern, tmp_path):
    for key in keys:
        put(tmp_path / "x=9" / "table" / f"k={key}" / "part.parquet", TABLE[:1])
    assert set(ab.read(tmp_path / "x=9" / "table" / pattern).rows()) == {(1, 1, value) for value in values}


@pytest.mark.parametrize("dtype", ["category", "str", "int64"])
def test_a_key_has_the_type_that_pandas_saved(dtype, tmp_path):
    frame = TABLE.to_pandas().assign(x=[1, 2, 2, 5]).astype({"x": dtype})
    frame.to_parquet(tmp_path, partition_cols=["x"])
    assert dict(ab.lm("y ~ .", tmp_path).coef) == pytest.approx(dict(ab.lm("y ~ .", frame).coef))


def test_the_index_that_dask_saved_is_no_variable(tmp_path):
    dd.from_pandas(TABLE.to_pandas(), npartitions=2).to_parquet(tmp_path)
    assert_close(ab.lm("y ~ .", tmp_path).coef, ab.lm("y ~ .", TABLE).coef)


@pytest.mark.parametrize("small_cells", [0, 1000])
def test_a_delta_table_is_read_through_its_log(small_cells, tmp_path, monkeypatch):
    monkeypatch.setattr("abline.data.stored.SMALL_CELLS", small_cells)
    TABLE.with_columns(-pl.col("y")).write_delta(tmp_path)
    TABLE.write_delta(tmp_path, mode="overwrite")
    fit = ab.lm("y ~ x", tmp_path)
    TABLE.write_delta(tmp_path, mode="append")
    assert_close(pickle.loads(pickle.dumps(fit)).fitted, ab.lm("y ~ x", TABLE).fitted)
    with pytest.raises(ab.AblineError, match="is a Delta table"):
        ab.read(tmp_path / "**/*.parquet")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ab.AblineError, match=r"Delta.*abline\[delta\]"):
        ab.read(tmp_path)


def test_no_output_replaces_a_part_of_a_delta_table(tmp_path):
    TABLE.write_delta(tmp_path)
    fit = ab.lm("y ~ x", tmp_path)
    for part in [*tmp_path.glob("*.parquet"), *tmp_path.glob("_delta_log/*.json")]:
        with pytest.raises(ab.AblineError, match="is the data file"):
            fit.report(part)
    for _ in range(2):
        fit.report(tmp_path / "beside.html")


@pytest.mark.parametrize(("log", "name"), [(".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")])
def test_other_tables_with_a_log_are_refused_by_name(log, name, tmp_path):
    put(tmp_path / "data" / "a.parquet")
    put(tmp_path / log)
    with pytest.raises(ab.AblineError, match=name):
        ab.read(tmp_path / "data")
