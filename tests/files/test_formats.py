"""Workbooks, Parquet, Arrow, and the files of Stata, SPSS and SAS."""

import gzip
import sys
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from support import ROOT, assert_close, run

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


def waves(folder, *coded):
    for wave, (codes, labels) in enumerate(coded):
        frame = pd.DataFrame({"y": np.arange(len(codes)) + 0.5, "g": codes})
        named = {"g": labels} if labels else None
        pyreadstat.write_dta(frame, str(folder / f"wave{wave}.dta"), variable_value_labels=named)
    return folder / "wave*.dta"


def test_stacked_files_share_their_labels_and_the_order_of_their_codes(tmp_path):
    labels = {1: "low", 2: "mid", 3: "high"}
    column = ab.read(waves(tmp_path, ([3, 2], labels), ([1, 2], labels), ([1, 3], None)))["g"]
    assert column.to_list() == ["high", "mid", "low", "mid", "low", "high"]
    assert column.dtype == pl.Enum(["low", "mid", "high"])
    assert ab.read(waves(tmp_path, ([3, 2], labels), ([1, 9], labels)))["g"].to_list() == [3, 2, 1, 9, 1, 3]


@pytest.mark.parametrize("codes", [[1, 2], [1, 2, 9]])
def test_a_code_with_two_meanings_stops_the_fits_that_use_it(codes, tmp_path):
    path = waves(tmp_path, (codes, {1: "m", 2: "f"}), (codes, {1: "f", 2: "m"}))
    with pytest.raises(ab.AblineError, match="1 means 'm' in .*wave0.dta and 'f' in .*wave1.dta"):
        ab.lm("y ~ g", path)
    assert ab.lm("y ~ 1", path).glance()["nobs"] == 2 * len(codes)
    assert ab.read(path, value_labels=False)["g"].to_list() == 2 * codes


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


@pytest.mark.parametrize("small_cells", [0, 1000])
@pytest.mark.parametrize("save", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("levels", [[2, 10, 30], [0.5, 1.0, 2.5], ["none", "low", "high"]])
def test_a_saved_categorical_fits_as_it_did_in_memory(
    levels, ordered, save, small_cells, tmp_path, monkeypatch
):
    monkeypatch.setattr("abline.data.stored.SMALL_CELLS", small_cells)
    frame = pd.DataFrame(
        {"y": np.arange(12.0) ** 1.5, "g": pd.Categorical(levels[::-1] * 4, levels, ordered)}
    )
    getattr(frame, save)(tmp_path / "table")
    assert dict(ab.lm("y ~ g", tmp_path / "table").coef) == pytest.approx(dict(ab.lm("y ~ g", frame).coef))


def test_a_polars_enum_is_still_unordered_through_parquet(tmp_path):
    pl.DataFrame({"y": [1, 2, 4], "g": pl.Series(list("aab"), dtype=pl.Enum(["b", "a"]))}).write_parquet(
        tmp_path / "t"
    )
    assert list(ab.lm("y ~ g", tmp_path / "t").coef.keys()) == ["(Intercept)", "ga"]


def test_a_null_in_an_arrow_dictionary_is_missing():
    parts = [
        pa.array(part).dictionary_encode(null_encoding="encode")
        for part in (["b", None, "a"], [None, "a", "b"])
    ]
    fit = ab.lm("y ~ g", pa.table({"y": [1.0, 9, 2, 9, 4, 3], "g": pa.chunked_array(parts)}))
    assert dict(fit.coef) == pytest.approx({"(Intercept)": 3, "gb": -1})


@pytest.mark.parametrize("save", ["to_parquet", "to_feather"])
@pytest.mark.parametrize(("index", "label"), [(["id"], "b"), (["id", "wave"], "b, 2")])
def test_a_named_index_is_no_variable_unless_asked_for(index, label, save, tmp_path):
    frame = pd.DataFrame({"id": list("abc"), "wave": [1, 2, 2], "y": [1.0, 3, 2], "x": [1, 2, 4]})
    getattr(frame[[*index, "y", "x"]].set_index(index), save)(tmp_path / "t")
    fit = ab.lm("y ~ .", tmp_path / "t")
    assert list(fit.coef.keys()) == ["(Intercept)", "x"]
    assert fit.sample.source.row_names([1]) == [label]
    assert ab.read(tmp_path / "t", row_names=False).columns == ["y", "x", *index]


SECONDS = [5463.5, 90000, 200000]
DURATIONS = [timedelta(seconds=s) for s in SECONDS]


@pytest.mark.parametrize(
    ("kind", "style"), [("sav", "TIME11.2"), ("sav", "DTIME12"), ("por", "TIME8"), ("xport", "TIME8.")]
)
def test_durations_do_not_wrap_at_midnight(kind, style, tmp_path):
    write = getattr(pyreadstat, f"write_{kind}")
    write(pd.DataFrame({"T": [*SECONDS, -60, None]}), str(tmp_path / "race"), variable_format={"T": style})
    assert ab.read(tmp_path / "race")["T"].to_list() == [*DURATIONS, timedelta(seconds=-60), None]


def workbook(path, *rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


@pytest.mark.parametrize("style", ["[h]:mm:ss", "h:mm", "mm:ss.0"])
def test_a_sheets_durations_are_kept(style, tmp_path):
    def styled(sheet):
        for cell in sheet["A"]:
            cell.number_format = style

    path = workbook(tmp_path, ["took"], *([span] for span in DURATIONS), change=styled)
    assert ab.read(path)["took"].to_list() == DURATIONS


def test_a_date_plus_a_sheets_duration_is_in_days(tmp_path):
    rows = [[n, date(1970, 1, 1), timedelta(days=n)] for n in (1, 2, 4)]
    path = workbook(
        tmp_path, ["y", "came", "stay"], *rows, [3.5, date(1970, 1, 1), "NA"], [1, date(1970, 1, 1), 0]
    )
    assert_close(
        ab.lm("y ~ I(came + stay)", path).coef, ab.lm("y ~ x", {"y": [1, 2, 4, 1], "x": [1, 2, 4, 0]}).coef
    )
    assert_close(ab.lm("y ~ stay", path).coef[1] * 86400, ab.lm("y ~ I(came + stay)", path).coef[1])


def test_durations_do_not_mix_with_plain_numbers(tmp_path):
    with pytest.raises(ab.AblineError, match=r"plain number 0\.5 in row 3"):
        ab.read(workbook(tmp_path, ["took"], [DURATIONS[0]], [0.5]))
    workbook(tmp_path, ["took"], [DURATIONS[0]]).rename(tmp_path / "a.xlsx")
    workbook(tmp_path, ["took"], [0.5])
    with pytest.raises(ab.AblineError, match=r"times in .*a\.xlsx, but plain numbers in .*book\.xlsx"):
        ab.read(tmp_path / "*.xlsx")


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_decimal_mark_applies_only_to_cells_of_text(options, tmp_path):
    path = workbook(tmp_path, ["a", "b", "k"], [6.096, 1.234, 1], ["1,13", 2.345, "2,5"], [7.125, 3.456, 3])
    assert ab.read(path, **options).rows() == [(6.096, 1.234, 1), (1.13, 2.345, 2.5), (7.125, 3.456, 3)]


def test_a_decimal_comma_in_one_column_casts_doubt_on_text_in_another(tmp_path):
    path = workbook(tmp_path, ["a", "b", "c"], ["1.015,94", "1.096", 0.5], ["2,5", "12", 1.25])
    with pytest.raises(ab.AblineError, match="'1.096'.*thousands or decimals"):
        ab.read(path)
    assert ab.read(path, decimal=",").row(0) == (1015.94, 1096, 0.5)


def test_merged_cells_fill_their_rows_and_footnotes_are_skipped(tmp_path):
    def merged(sheet):
        for area in ("A1:B1", "A3:A5", "A6:A7"):
            sheet.merge_cells(area)

    rows = [["Costs"], ["g", "y"], ["a", 1], [None, 2], [None, 4], ["b", 3], [None, 1], [], ["Provisional"]]
    assert ab.read(workbook(tmp_path, *rows, change=merged)).rows() == list(
        zip("aaabb", [1, 2, 4, 3, 1], strict=True)
    )


def test_error_cells_are_missing_and_named(tmp_path, caplog):
    def spilt(sheet):
        sheet["A3"].data_type = "e"

    path = workbook(tmp_path, ["y", "g"], [1, "a"], ["#SPILL!", "b"], [3, "#REF!"], change=spilt)
    assert ab.read(path).rows() == [(1, "a"), (None, "b"), (3, None)]
    assert "#SPILL! in A3" in caplog.text


def test_a_formula_without_a_value_stops_the_fits_that_use_it(tmp_path):
    rows = [["y", "x", "z"], [1, 1, 2], [3, 2, "=B3*2"], [2, 4, "=B4*2"]]
    for name, value in (("zeros", 0), ("saved", 4)):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
            sheet.write_formula("C3", "=B3*2", None, value)
    for path in (workbook(tmp_path, *rows), tmp_path / "zeros.xlsx"):
        assert ab.lm("y ~ x", path).glance()["nobs"] == 3
        with pytest.raises(ab.AblineError, match="Cell C3 .* formula"):
            ab.lm("y ~ z", path)
    assert ab.read(tmp_path / "saved.xlsx")["z"][1] == 4


@pytest.mark.parametrize("title", ["README", "Sheet1"])
def test_a_sheet_of_notes_is_not_the_data(title, tmp_path):
    def with_data(sheet):
        sheet.title, data = title, sheet.parent.create_sheet("Wave 1")
        for row in [["y"], [1], [2], [4]]:
            data.append(row)

    path = workbook(tmp_path, ["variable", "meaning"], ["y", "cost"], ["version", 2], change=with_data)
    assert ab.read(path)["y"].to_list() == [1, 2, 4]


def test_r_columns_keep_their_classes(caplog):
    path = ROOT / "tests/data/trial.rds"
    table = ab.read(path)
    assert table.drop("at").rows() == [
        ("u", 1.5, 1, True, "é", "b", "lo", date(2024, 1, 1), timedelta(hours=1), -1),
        ("v", None, None, None, None, None, "hi", None, timedelta(hours=2), 0),
        ("w", 3, 3, False, "NA", "a", "hi", date(2024, 1, 3), timedelta(hours=30), 1),
    ]
    assert table["at"][0].isoformat() == "2024-01-01T10:00:00+09:00"
    assert table["arm"].dtype == pl.Enum(["b", "a"])
    assert "'pair' and 'nested'" in caplog.text
    assert "ordered(dose)" in caplog.text
    assert_close(ab.lm("took ~ dose", path).coef["dose.L"], (57600 - 3600) / 2**0.5)


def test_an_r_workspace_may_hold_other_things():
    with pytest.raises(ab.AblineError, match="holds short and long.*--sheet short"):
        ab.read(ROOT / "tests/data/session.RData")
    assert ab.read(ROOT / "tests/data/session.RData", sheet="short").rows() == [(1, 1), (4, 2), (2, 3)]
    with pytest.raises(ab.AblineError, match="no data frame"):
        ab.read(ROOT / "tests/data/model.rds")
