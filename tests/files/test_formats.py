"""Workbooks, Parquet, Arrow, and the files of Stata, SPSS and SAS."""

import gzip
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from support import run

import abline as ab

FRAME = pl.DataFrame({"y": [0.1234567890123456, 1e-12, 3.0, None], "g": ["a", "b", None, "a"]})


@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ipc_stream", "write_excel"])
def test_the_content_shows_the_format(write, tmp_path):
    getattr(FRAME, write)(tmp_path / "table.xlsx")
    assert ab.read((tmp_path / "table.xlsx").rename(tmp_path / "table [1].dat")).equals(FRAME)


def test_the_index_that_pandas_saved_names_the_rows(tmp_path):
    pd.DataFrame({"y": [1.0, 3, 2], "x": [1, 2, 4]}, index=list("abc")).to_parquet(tmp_path / "t.parquet")
    fit = ab.lm("y ~ .", tmp_path / "t.parquet")
    assert list(fit.coef.keys()) == ["(Intercept)", "x"]
    assert fit.sample.source.row_names([1]) == ["b"]


@pytest.fixture
def book(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        first, second = book.add_worksheet("Trial"), book.add_worksheet("2024")
        first.write(1, 1, "Costs of the trial")
        first.write_row(3, 1, ["y", "day", "at", "ok"])
        for k in range(3):
            first.write_row(4 + k, 1, [k / 3, date(2024, 1, 1 + k), datetime(2024, 1, 1, 6 * k), k > 0])
        second.write_column(0, 0, ["x", *range(1500), "late"])
    return tmp_path / "book.xlsx"


def test_a_sheet_is_read_below_its_title(book, caplog):
    assert ab.read(book).row(1, named=True) == {
        "y": 1 / 3,
        "day": date(2024, 1, 2),
        "at": datetime(2024, 1, 1, 6),
        "ok": True,
    }
    assert "Read the sheet 'Trial', not '2024'" in caplog.text


def test_a_sheet_is_chosen_by_name_or_number(book):
    for sheet in ("2024", 2024, 2):
        with pytest.raises(ab.AblineError, match=r"'late' in row 1502 of .*\(sheet 2024\)"):
            ab.read(book, sheet=sheet)
    with pytest.raises(ab.AblineError, match="Did you mean 'Trial'"):
        ab.read(book, sheet="trials")
    assert run("lm", "x ~ 1", book, "--sheet", "2", "--skip", "1502", "--no-check").exit_code == 0


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_are_levels_in_the_order_of_their_codes(kind, tmp_path, caplog):
    path = tmp_path / f"survey.{kind}"
    frame = pd.DataFrame({"y": [1.0, 2, 4, 3, 6], "dose": [2, 1, 2, 1, 3], "age": [30, 99, 41, 50, 22]})
    labels = {"dose": {1: "low", 2: "high", 3: "high", 4: "unused"}, "age": {99: "refused"}}
    getattr(pyreadstat, f"write_{kind}")(frame, str(path), variable_value_labels=labels)
    assert list(ab.lm("y ~ dose", path).coef.keys()) == ["(Intercept)", "dosehigh (2)", "dosehigh (3)"]
    assert ab.read(path)["age"].to_list() == [30, 99, 41, 50, 22]
    assert "99 is 'refused'" in caplog.text
    assert ab.read(path, value_labels=False)["dose"].to_list() == [2, 1, 2, 1, 3]


def test_the_missing_values_that_spss_declares_are_missing(tmp_path):
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(
        pd.DataFrame({"x": [1.0, 99], "g": ["a", ""]}), str(path), missing_ranges={"x": [99]}
    )
    assert ab.read(path).rows() == [(1, "a"), (None, None)]


def test_sas_transport_files_and_the_extra_that_they_need(tmp_path, monkeypatch):
    path = tmp_path / "trial.xpt"
    pyreadstat.write_xport(pd.DataFrame({"X": [1.5, None], "G": ["a", "b"]}), str(path))
    assert ab.read(path).rows() == [(1.5, "a"), (None, "b")]
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ab.AblineError, match=r"abline\[stats-files\]"):
        ab.read(path)


DOSES = ["none", "low", "unused", "high"]


def dosed(levels=DOSES):
    doses = pd.Categorical(["high"] * 4 + ["low", "low", "none"] * 4, categories=levels)
    return pd.DataFrame({"y": np.arange(16.0) ** 1.5, "dose": doses})


def save_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=3)


@pytest.mark.parametrize("small_cells", [0, 1000])
@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_parquet(path, row_group_size=3),
        lambda frame, path: frame.to_feather(path, chunksize=3),
        lambda frame, path: path.write_bytes(gzip.compress(frame.to_parquet())),
        save_stream,
    ],
)
def test_a_saved_categorical_keeps_its_order(tmp_path, monkeypatch, save, small_cells):
    monkeypatch.setattr("abline.data.stored.SMALL_CELLS", small_cells)
    save(dosed(), tmp_path / "doses")
    assert dict(ab.lm("y ~ dose", tmp_path / "doses").coef) == pytest.approx(
        dict(ab.lm("y ~ dose", dosed()).coef)
    )


def test_files_that_disagree_on_the_order_sort_as_text(tmp_path):
    dosed().to_parquet(tmp_path / "a.parquet")
    dosed(DOSES[::-1]).to_parquet(tmp_path / "b.parquet")
    assert list(ab.lm("y ~ dose", tmp_path).coef.keys()) == ["(Intercept)", "doselow", "dosenone"]


def test_a_note_says_when_the_order_cannot_be_read(tmp_path, monkeypatch):
    dosed().to_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "The levels of dose sort as text" in str(ab.lm("y ~ dose", tmp_path / "a.parquet"))


def test_a_categorical_with_gaps_is_read_from_parquet_and_explained_in_arrow(tmp_path):
    frame = dosed().assign(dose=lambda table: table["dose"].mask(table.index == 5))
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.arrow")
    assert ab.read(tmp_path / "a.parquet")["dose"].null_count() == 1
    with pytest.raises(ab.AblineError, match="Save it as Parquet"):
        ab.read(tmp_path / "a.arrow")
