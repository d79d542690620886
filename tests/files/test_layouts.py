"""The same table, saved in many ways."""

import bz2
import gzip
import io
import json
import pickle
import unicodedata
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import run

import abline as ab
from abline.data.files.file import zstd

TOWNS = ["Besançon", "São Paulo", "Zürich"]
CLEAN = pl.DataFrame(
    {
        "cost": [900.25 + 37 * (k * k % 11) for k in range(24)],
        "dose": [k * 7 % 10 + 0.5 for k in range(24)],
        "town": TOWNS * 8,
    }
)
CSV = CLEAN.write_csv()
HEAD, *ROWS = CSV.splitlines()
GERMAN = CSV.replace(",", ";").replace(".", ",")
R_TABLE = '"cost" "dose" "town"\n' + "".join(
    f'"row {k}" {cost} {dose} "{town}"\n' for k, (cost, dose, town) in enumerate(CLEAN.rows())
)
SPACED = CLEAN.write_csv(separator=" ")


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


SAME = {
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": GERMAN,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last newline": CSV.rstrip(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "cp1252": GERMAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "gzip": gzip.compress(CSV.encode()),
    "zstd": zstd.compress(CSV.encode()),
    "zip": zipped({"data/table.csv": CSV, "__MACOSX/data/._table.csv": "x"}),
    "json": CLEAN.write_json(),
    "json lines": CLEAN.write_ndjson(),
    "json columns": json.dumps(CLEAN.to_dict(as_series=False)),
    "json from pandas": CLEAN.to_pandas().to_json(),
    "json under a key": json.dumps({"page": 1, "data": CLEAN.to_dicts()}, indent=2),
    "footnotes": CSV + '\nSource: clinic records, 2024, wave 2\n* 5" pots\nProvisional\n',
    "padded footnotes": CSV + ",,\nAll figures are provisional,,\n1) estimate,,\n",
    "a footnote without a gap": CSV + "Source: us\n",
    "a footnote of two lines": CSV + '"Costs are in euros,\nas of March."\n',
    "footnotes with numbers": CSV + "\nLast update,2024-01-05\n1,Provisional\n",
    "a count of rows": CSV + "(24 rows)\n",
    "a long title above spaces": "Costs of the trial in 2024, by town\n" + SPACED,
    "a short title above spaces": "Trial costs\nWave 2 of the clinic study\n" + SPACED,
    "a title as wide as the spaces": "Costs by town\n\n" + SPACED + "\nSource: the clinic\n",
    "bzip2": bz2.compress(CSV.encode()),
    "padded": CSV.replace(",", " , "),
    "quoted": CLEAN.write_csv(quote_style="always"),
    "quoted and padded": CLEAN.write_csv(quote_style="always").replace(",", " , "),
    "blank rows": CSV.replace("h\n", "h\n\n") + ',,\n , , \n"","",""\n',
    "title": "Costs, by town,\nExported 3 March,,\n,,\n" + CSV,
    "bare title": "Costs of the trial\n\n" + CSV,
    "groups above the names": "Money,,Place\n" + CSV,
    "comments": '# 5" pots, first, second\n# wave 2\n' + CSV.replace("h\n", "h\n# checked\n", 1),
    "names in a comment": "# " + CSV,
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators in the data": HEAD + "\n" + "".join(f"{row},\n" for row in ROWS),
    "aligned": "cost    dose town\n" + "".join(f' {c:>8} {d}\t"{t}" \n' for c, d, t in CLEAN.rows()),
    "thousands": HEAD + "\n" + "".join(f'"{c:,}",{d},{t}\n' for c, d, t in CLEAN.rows()),
    "currency": HEAD + "\n" + "".join(f'"£{c:,}",{d},{t}\n' for c, d, t in CLEAN.rows()),
}


@pytest.mark.parametrize("way", SAME)
def test_every_spelling_gives_the_clean_table(way, saved, both_ways):
    assert ab.read(saved(SAME[way])).equals(CLEAN)


def test_what_was_skipped_or_interpreted_is_said(saved, caplog):
    path = saved("Costs;;\n" + GERMAN + ";;\n")
    printed = " ".join(str(ab.lm("cost ~ dose", path)).split())
    ab.read(path)
    for said in (printed, caplog.text):
        assert "1 line above the table, starting with 'Costs'" in said
        assert "1 blank row" in said
        assert "In columns 'cost' and 'dose', ',' was read as the decimal mark" in said


def test_a_clean_file_has_no_notes_and_is_in_memory(saved):
    source = ab.scan(saved(CSV))
    assert not ab.lm("cost ~ .", source).notes
    assert source.in_memory


def test_row_names_label_rows_and_are_no_variable(saved, both_ways):
    path = saved(R_TABLE)
    for data in (path, ab.read(path), ab.read(path).to_pandas()):
        fit = ab.lm("cost ~ .", data)
        assert list(fit.coef.keys()) == ["(Intercept)", "dose", "townSão Paulo", "townZürich"]
        assert pickle.loads(pickle.dumps(fit)).sample.source.row_names([20, 3]) == ["row 20", "row 3"]
    assert "names the rows" in ab.lm("cost ~ .", path).notes[0]
    assert ab.read(path, row_names=False).columns == ["V1", "cost", "dose", "town"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('"","a","b"\n"1",1.5,"x"\n"2",2,"y"\n', [{"a": 1.5, "b": "x"}, {"a": 2, "b": "y"}]),
        (',a\n7,"x"\n9,"y"\n', [{"(row)": "7", "a": "x"}, {"(row)": "9", "a": "y"}]),
        ('"a" "b"\n"1" "x" "u"\n"2" "y" "v"\n', [{"a": "x", "b": "u"}, {"a": "y", "b": "v"}]),
        ('"a" "b"\n"1" 1,5 "x"\n"2" 2,5 "y"\n', [{"a": 1.5, "b": "x"}, {"a": 2.5, "b": "y"}]),
        ('"a"\n"1" 5\n"2" 6\n', [{"a": 5}, {"a": 6}]),
        ('a b\n1 "5\\" nail"\n2 "x"\n', [{"a": 1, "b": '5" nail'}, {"a": 2, "b": "x"}]),
        ('a,b\n1,5" nail\n2,x\n', [{"a": 1, "b": '5" nail'}, {"a": 2, "b": "x"}]),
        ("By,Ann\nSite,Oslo\n\na,b\n1,2\n3,4\n5,6\n", [{"a": k, "b": k + 1} for k in (1, 3, 5)]),
        ("Title,\na,b\n1,2\n3,4\n", [{"a": 1, "b": 2}, {"a": 3, "b": 4}]),
        ("# a b\n1 2\n3 4\n", [{"a": 1, "b": 2}, {"a": 3, "b": 4}]),
        ("#,a\n1,2\n2,4\n", [{"#": 1, "a": 2}, {"#": 2, "a": 4}]),
        ("land,2019,2020\nx,1,2\n", [{"land": "x", "2019": 1, "2020": 2}]),
        ("body mass\n1\n2\n", [{"body mass": 1}, {"body mass": 2}]),
        ("a,tags\n1,x;y\n2,u;v\n", [{"a": 1, "tags": "x;y"}, {"a": 2, "tags": "u;v"}]),
        ("a,,c\n1,2,3\n4,5,6\n", [{"a": 1, "V2": 2, "c": 3}, {"a": 4, "V2": 5, "c": 6}]),
        ("a,b\nNA,NA\n1,2\n3,4\n", [{"a": None, "b": None}, {"a": 1, "b": 2}, {"a": 3, "b": 4}]),
        ("a,b,c\n,,x\n1,2,y\n", [{"a": None, "b": None, "c": "x"}, {"a": 1, "b": 2, "c": "y"}]),
        (
            "town,2020\nEast Ham,1.5\nOld Lyme,2\n",
            [{"town": "East Ham", "2020": 1.5}, {"town": "Old Lyme", "2020": 2}],
        ),
        ("My title\nthe a,b\n1,x y\n2,u v\n", [{"the a": 1, "b": "x y"}, {"the a": 2, "b": "u v"}]),
        ("cost\n41,6\n30\n28,25\n27,1\n", [{"cost": k} for k in (41.6, 30, 28.25, 27.1)]),
        ("Costs\n\nnet cost\n1 041,6\n1 028,25\n", [{"net cost": 1041.6}, {"net cost": 1028.25}]),
        ("p\n1,5%\n2,25%\n3%\n", [{"p": 0.015}, {"p": 0.0225}, {"p": 0.03}]),
        ("cost\n" + "1\n" * 300 + "4,5\n", [{"cost": 1}] * 300 + [{"cost": 4.5}]),
        ("2019,2020\n1.5,2\n4,5\n", [{"2019": 1.5, "2020": 2}, {"2019": 4, "2020": 5}]),
        ('{"0": {"a": 1, "b": 3}, "1": {"a": 2, "b": 4}}', [{"a": 1, "b": 3}, {"a": 2, "b": 4}]),
        ("cost\n1,041.5\n30\n", [{"cost": 1041.5}, {"cost": 30}]),
        (
            "g,y\na,1\nb,2\nEast Ham,\n",
            [{"g": "a", "y": 1}, {"g": "b", "y": 2}, {"g": "East Ham", "y": None}],
        ),
        ("g,y\na,1\nb,2\n\nc,NA\n", [{"g": "a", "y": 1}, {"g": "b", "y": 2}, {"g": "c", "y": None}]),
        ("g,h\na,u\n\nb,v\n", [{"g": "a", "h": "u"}, {"g": "b", "h": "v"}]),
        (
            '[{"a": NaN, "z": "007"}, {"a": 1.234, "z": "7"}]',
            [{"a": None, "z": "007"}, {"a": 1.234, "z": "7"}],
        ),
        (
            ",a,b\nu,0-9g,1-2\nv,0-9g,3-4\n" + "w,10-19,5-6\n" * 3,
            [
                {"(row)": "u", "a": "0-9g", "b": "1-2"},
                {"(row)": "v", "a": "0-9g", "b": "3-4"},
                *[{"(row)": "w", "a": "10-19", "b": "5-6"}] * 3,
            ],
        ),
        (
            "By,Ann\nland,2019,2020\nx,1,2\nz,3,5\n",
            [{"land": "x", "2019": 1, "2020": 2}, {"land": "z", "2019": 3, "2020": 5}],
        ),
        ("a,b\n1,€5\n2,€3\n", [{"a": 1, "b": 5}, {"a": 2, "b": 3}]),
    ],
)
def test_small_layouts(text, rows):
    assert ab.read(io.StringIO(text)).to_dicts() == rows


TOTAL = f"{CLEAN['cost'].sum()},{CLEAN['dose'].sum()}"
DOUBTS = {
    "units": (
        CSV.replace("town\n", "town\nEUR,mg,\n"),
        "line 2.*'EUR' in column 'cost'.*--skip 2",
        {"skip": 2},
    ),
    "total": (f"{CSV}{TOTAL},Total\n", "line 26.*'Total' in column 'town'.*--skip 26", {"skip": [26]}),
    "mean": (f"{CSV}1000,5,Mean\n", "'Mean' in column 'town'", {"skip": [26]}),
    "long row": (f"{CSV}1,2,3,x\n", "Line 26.*4 cells.*'x' follows.*'town'.*--skip 26", {"skip": [26]}),
    "short row": (f"{CSV}12\n", "Line 26.*before column 'dose'.*--pad", {"skip": [26]}),
    "same names": (CSV.replace("dose", "cost"), "1 and 2.*'cost'.*--names", {"names": CLEAN.columns}),
    "no names": ("\n".join(ROWS), "no column names.*--header 0", {"header": 0, "names": CLEAN.columns}),
    "open quote": (CSV.replace("\n", '\n1,2,"x\n', 1), "quote that opens in line 2", {"skip": [2]}),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_names_the_option_that_settles_it(doubt, saved, both_ways):
    text, message, options = DOUBTS[doubt]
    with pytest.raises(ab.AblineError, match=message):
        ab.lm("cost ~ 1", saved(text))
    assert ab.read(saved(text), **options).equals(CLEAN)


def test_a_row_with_a_stray_word_does_not_replace_names_that_lack_one():
    with pytest.raises(ab.AblineError, match="'c' holds numbers, but has 'lost' in line 2"):
        ab.read(io.StringIO("a,,c\n1,2,lost\n4,5,6\n7,8,9\n2,3,4\n"))


def test_a_world_bank_download(saved, both_ways):
    years = "".join(f'"{year}",' for year in range(2019, 2024))
    rows = [f'"Korea, Rep. {k}","K{k}","GDP (current US$)","","{k}.5","{k * k}","3","",\n' for k in range(9)]
    text = '\ufeff"Data Source","World Development Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
    text += f'"Country Name","Country Code","Indicator Name",{years}\n' + "".join(rows)
    path = saved(zipped({"API_GDP.csv": text, "Metadata_Country.csv": "a,b\n1,2\n"}), "gdp.zip")
    with pytest.raises(ab.AblineError, match="gdp.zip/API_GDP.csv"):
        ab.read(path)
    table = ab.read(path / "API_GDP.csv")
    assert table.shape == (9, 8)
    assert table.select("Country Name", "2020", "2021").row(2) == ("Korea, Rep. 2", 2.5, 4)


@pytest.mark.parametrize(
    "periods", [("2019", "2020"), ("2020", "2019"), ("2020-01", "2020-02"), ("2020Q1", "2020Q2")]
)
def test_a_eurostat_download(periods, saved, both_ways):
    first, second = periods
    rows = [f"A,Y15-64,G{k}\t{k}.5 \t{k}{' p' if k == 4 else ' '}\n" for k in range(9)]
    path = saved(f"freq,age,geo\\TIME_PERIOD\t{first} \t{second} \n" + "".join(rows) + "A,Y15-64,X\t: \t1 \n")
    with pytest.raises(ab.AblineError, match="'4 p'.*--numbers"):
        ab.read(path)
    table = ab.read(path, numbers=second)
    assert table.row(4) == ("A,Y15-64,G4", 4.5, 4)
    assert table[first].null_count() == 1


def test_footnotes_are_said_to_be_skipped(saved, both_ways):
    notes = ab.lm("cost ~ dose", saved(CSV + "\nSource: us\nProvisional\n")).notes
    assert "Skipped 2 lines below the table, starting with 'Source: us'." in notes


def test_totals_are_known_by_their_sums(saved):
    with pytest.raises(ab.AblineError, match="the sum of the cells above it"):
        ab.read(saved(f"{CSV}{TOTAL},\n"))
    with pytest.raises(ab.AblineError, match="line 2 of.*'All'"):
        ab.read(saved(CSV.replace("town\n", f"town\n{TOTAL},All\n")))
    assert len(ab.read(saved(f"{CSV}{TOTAL},Total\n"), keep_totals=True)) == 25
    assert len(ab.read(saved(CSV.replace("Zürich", "total")))) == 24


def test_short_rows_can_be_padded(saved):
    assert ab.read(saved("a,b,c\n1,2\n3,4,5\n6,7\n"), pad=True)["c"].to_list() == [None, 5, None]


def test_other_encodings_are_named(saved):
    path = saved("a,b\n1,Łódź\n".encode("cp1250"))
    assert ab.read(path, encoding="cp1250")["b"][0] == "Łódź"
    with pytest.raises(ab.AblineError, match="name the encoding"):
        ab.read(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "is empty"),
        (b"%PDF-1.7", {}, "not a table"),
        (b'[{"a": 1}', {}, "not valid JSON"),
        (b'{"a": 1}', {}, "no table"),
        (b"##", {}, "only comments"),
        (b"# a\n#\n", {"header": 0}, "only comments"),
        (b"#", {"header": 1}, "only comments"),
        (b"<!DOCTYPE html>\n<p>\n", {}, "not a table"),
        (bytes(range(256)), {}, "not a table"),
        (gzip.compress(CSV.encode())[:-20], {}, "cannot be read"),
        (b"PAR1\x15 cut short", {}, "cannot be read"),
        (b"PK\x03\x04 cut short", {}, "cannot be read"),
        (CSV, {"sheet": "a"}, "sheet does not apply"),
        (CSV, {"seperator": ";"}, "Did you mean 'separator'"),
        (CSV, {"separator": "::"}, "one ASCII character"),
        (CSV, {"text": "twon"}, "Did you mean 'town'"),
        (CSV, {"header": 99}, "past the end"),
        (CSV, {"names": ["a"]}, "has 3 columns"),
        (CSV, {"encoding": "klingon"}, "no encoding"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_bad_files_and_options_are_explained(content, options, message, saved):
    with pytest.raises(ab.AblineError, match=message):
        ab.scan(saved(content), **options)


def test_paths(saved, tmp_path):
    assert ab.read(saved(CSV, "trial [2].csv")).equals(CLEAN)
    for path, message in [("trial [3].csv", "Did you mean"), ("*.tsv", "No file matches"), ("", "a folder")]:
        with pytest.raises(ab.AblineError, match=message):
            ab.read(tmp_path / path)


def test_the_command_takes_standard_input_and_reading_options():
    text = CSV + "1000,see note,Zürich\n"
    refused = run("lm", "cost ~ dose", "-", stdin=text.encode())
    assert refused.exit_code == 2
    assert '--na "see note"' in refused.stderr
    fitted = run(
        "lm", "cost ~ dose", "-", "--na", "see note", "--no-check", stdin=gzip.compress(text.encode())
    )
    assert "1 of 25 rows left out" in fitted.stdout


WORDS = st.text(alphabet='xyé ,;"\n\t#', max_size=5).map(lambda text: f"w{text}w")


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), WORDS, st.integers(-99, 99)), min_size=1, max_size=9), st.data()
)
def test_what_polars_writes_is_read_back(rows, data):
    frame = pl.DataFrame(rows, schema=["x", "words", "k"], orient="row")
    text = frame.write_csv(separator=data.draw(st.sampled_from(",\t|")))
    assert ab.read(io.StringIO(text), keep_totals=True).equals(frame)
