"""Cells read as what they are, and doubts about them."""

import io
from datetime import UTC, date, datetime

import polars as pl
import pytest

import abline as ab


def column(cells, separator=",", **options):
    text = f"k{separator}v\n" + "".join(f'{k % 2}{separator}"{cell}"\n' for k, cell in enumerate(cells))
    return ab.read(io.StringIO(text), header=1, **options)["v"].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "NA", "N/A", "NaN", ".", "#DIV/0!"], [1, *[None] * 6]),
        (["None", ".", "NA", "null"], ["None", ".", None, "null"]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1,234", "0,123"], [1.234, 0.123]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567"], [1234567]),
        (["$1,200.50", "-$3", "($4.25)", "5"], [1200.5, -3, -4.25, 5]),
        (["3,50 €", "−2 €"], [3.5, -2]),
        (["7.1%", "100 %", "0"], [0.071, 1, 0]),
        ([f"{k}.5 kg" for k in range(12)], [k + 0.5 for k in range(12)]),
        (["10mg", "20mg", "10mg"], ["10mg", "20mg", "10mg"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1" * 20 + "1", "1" * 20 + "2"], ["1" * 20 + "1", "1" * 20 + "2"]),
        (["TRUE", "false", ""], [True, False, None]),
        (["F", "F"], ["F", "F"]),
        (["2024-01-31", "2024/2/1"], [date(2024, 1, 31), date(2024, 2, 1)]),
        (["01/02/2024", "31/01/2024"], [date(2024, 2, 1), date(2024, 1, 31)]),
        (["1/2/24", "1/31/24"], [date(2024, 1, 2), date(2024, 1, 31)]),
        (
            ["3 Sept 2024", "March 4th, 2024", "05JAN99"],
            [date(2024, 9, 3), date(2024, 3, 4), date(1999, 1, 5)],
        ),
        (["2024-01-31T10:00:01.5+02:00"], [datetime(2024, 1, 31, 8, 0, 1, 500000, UTC)]),
        (["1/31/2024 12:05 AM", "1/31/2024 1:05 PM"], [datetime(2024, 1, 31, h, 5) for h in (0, 13)]),
        (["10.44.55", "10.44.56"], ["10.44.55", "10.44.56"]),
        (["02139", "2139", "."], ["02139", "2139", None]),
        (["008.45", "8.45"], ["008.45", "8.45"]),
        (["0", "0.5", "3", "3.0", "0.0", "0.00"], [0, 0.5, 3, 3, 0, 0]),
        (["2.50", *(f"{k}.5" for k in range(20))], [2.5, *(k + 0.5 for k in range(20))]),
        (["1-2", "3-4"], ["1-2", "3-4"]),
    ],
)
def test_cells(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    ("cells", "message", "options", "values"),
    [
        (["1,234", "5"], "'v' has '1,234' in line 2.*--decimal", {"decimal": ","}, [1.234, 5]),
        (["1,234", "5"], "thousands or decimals", {"decimal": "."}, [1234, 5]),
        (["1.5", "2.5", "3,5"], "decimal point, but has '3,5' in line 4", {"na": "3,5"}, [1.5, 2.5, None]),
        (["01/02/2024"], "'01/02/2024'.*day/month/year or month/day", {"dates": "mdy"}, [date(2024, 1, 2)]),
        (["2024-02-30", "2024-02-01"], "dates.*'2024-02-30'", {"text": "v"}, ["2024-02-30", "2024-02-01"]),
        (["1", "2", "3+"], r"'3\+' in line 4.*--text v", {"text": ["v"]}, ["1", "2", "3+"]),
        (["1", "2", "None"], "'None'", {"na": ["None"]}, [1, 2, None]),
        (["250.1", "250.10"], "'250.1' and '250.10'", {"text": "v"}, ["250.1", "250.10"]),
        (["250.1", "250.10"], "--numbers v", {"numbers": "v"}, [250.1, 250.1]),
        (["$1", "€2"], "mixes units", {"text": "v"}, ["$1", "€2"]),
        (["5%", "0.2"], "mixes units", {"text": "v"}, ["5%", "0.2"]),
    ],
)
def test_doubts(cells, message, options, values):
    with pytest.raises(ab.AblineError, match=message):
        column(cells)
    assert column(cells, **options) == values


def test_the_rest_of_the_file_settles_a_mark():
    with pytest.raises(ab.AblineError, match="thousands or decimals"):
        column(["1.234"], separator=";")
    assert ab.read(io.StringIO("a;b\n1.234;2,5\n")).row(0) == (1234, 2.5)
    assert ab.read(io.StringIO("a;b\n1.234;2.5\n")).row(0) == (1.234, 2.5)


def test_missing_marks_can_be_added_and_removed():
    assert column(["NA", "ZA", ""], not_na="NA") == ["NA", "ZA", None]
    assert column(["1.5", "-99", "-99.0"], na=[-99]) == [1.5, None, None]


def test_mostly_words_among_many_numbers_is_still_no_factor():
    with pytest.raises(ab.AblineError, match="'<LOD'"):
        column(["<LOD"] * 60 + [str(k) for k in range(40)])


def test_codes_of_many_shapes_are_text():
    cells = [str(1000 + k) for k in range(30)] + [f"{letter}/X 5" for letter in "ABCDEFGHIJKL"]
    assert column(cells) == cells


def test_a_first_decimal_far_down_is_not_rounded(saved):
    path = saved("x,y\n" + "70,1\n" * 50_000 + "70.5,1\n")
    assert ab.read(path)["x"][-1] == 70.5


def test_padded_numbers_can_be_asked_for():
    assert column(["007", "12"], numbers="v") == [7, 12]


@pytest.mark.parametrize(("early", "late"), [("2139", "02139"), ("250.1", "250.10")])
def test_codes_do_not_merge_far_down_a_stream(early, late, saved, monkeypatch):
    monkeypatch.setattr("abline.data.read.SMALL_BYTES", 0)
    monkeypatch.setattr("abline.data.files.delimited.PIECE_BYTES", 200)
    path = saved("code,y\n" + f"{early},1\n" * 300 + f"{late},2\n" + f"{early},3\n" * 300)
    with pytest.raises(ab.AblineError, match=f"'{late}'.*line 302.*--text code"):
        ab.lm("y ~ factor(code)", path)
    assert len(ab.lm("y ~ code", ab.scan(path, text="code")).coef) == 2


def test_late_cells_are_read_as_in_a_whole_file(saved, both_ways):
    rows = ["1,,01/01/2024,1,a"] * 30 + ['1,,02/01/2024,"1,234",b'] * 30 + ['1.5,u,13/01/2024,"2,5", a '] * 2
    frame = ab.read(saved("x,g,day,mark,h\n" + "\n".join([*rows, 'NA,v,,3,"two\nlines"'])))
    assert frame.dtypes == [pl.Float64, pl.String, pl.Date, pl.Float64, pl.String]
    assert frame.row(30) == (1, None, date(2024, 1, 2), 1.234, "b")
    assert frame.rows()[-2:] == [(1.5, "u", date(2024, 1, 13), 2.5, "a"), (None, "v", None, 3, "two\nlines")]


def test_a_fault_stops_only_the_fits_that_use_its_column(saved, both_ways):
    rows = [f"{k % 7},{k},{k},1,2" for k in range(60)]
    path = saved("y,x,z,d,d\n" + "\n".join([*rows, "1,2,oops,1,2"]))
    assert ab.lm("y ~ x", path).glance()["nobs"] == 61
    with pytest.raises(ab.AblineError, match="'z' holds numbers, but has 'oops' in line 62"):
        ab.lm("y ~ z", path)
