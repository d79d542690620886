import io
import pickle
import re
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import assert_close, dataset

import abline as ab

CARS, MROZ = dataset("mtcars"), dataset("Mroz")
SMALL, LARGE = ab.lm("mpg ~ hp", CARS), ab.lm("mpg ~ wt * hp + factor(cyl)", CARS, vcov="HC1")
HOSTILE = "=SUM(A1) <b> & 50% $_{ \\x [1]"
TABLE = ab.table(SMALL, LARGE, names=["=a", "A rather long heading"], labels={"hp": HOSTILE}, title="#1 & co")


def row(table, label):
    return next(list(own.values())[1:] for own in table.to_dict() if own["term"] == label)


def terms(table):
    return [label for label in table["term"] if label]


def test_rows_are_chosen_by_name_term_or_pattern():
    assert terms(ab.table(LARGE, keep=["factor(cyl)", "wt"], stats=[])) == [
        "factor(cyl)6",
        "factor(cyl)8",
        "wt",
    ]
    assert terms(ab.table(SMALL, LARGE, drop=[re.compile("cyl|:"), "(Intercept)"], stats=[])) == ["hp", "wt"]
    assert terms(ab.table(LARGE, keep="wt:hp", labels={"wt": "Mass"}, stats=[])) == ["Mass × hp"]


def test_stars_follow_their_levels():
    fit = ab.lm("mpg ~ wt + disp", CARS)  # disp has p = 0.064
    assert row(ab.table(fit), "disp") == ["-0.0177"]
    assert row(table := ab.table(fit, stars=[0.01, 0.1, 0.05]), "disp") == ["-0.0177*"]
    assert "* p < 0.1, ** p < 0.05, *** p < 0.01." in table.notes[0]
    assert "*" not in str(ab.table(fit, stars=False))


def test_the_foot_has_the_covariance_clusters_and_first_stage():
    iv = ab.iv("inc ~ lwg | wc", MROZ)
    table = ab.table(ab.lm("inc ~ lwg", MROZ, cluster="age"), iv)
    assert row(table, "Standard errors") == ["clustered by age", "classical"]
    assert row(table, "Clusters") == [str(MROZ.age.nunique()), ""]
    assert row(table, "First-stage F") == ["", f"{ab.lm('lwg ~ wc', MROZ).glance()['statistic']:.2f}"]
    assert "Standard errors" not in ab.table(iv)["term"]
    assert terms(ab.table(SMALL, keep="hp", stats=["pred_r2", "nobs"], labels={"nobs": "N"})) == [
        "hp",
        "Predicted R²",
        "N",
    ]


def test_effects_share_the_rows_of_their_coefficients():
    fit = ab.lm("mpg ~ wt + am + factor(cyl)", CARS)
    table = ab.table(fit, fit.slopes(), drop="(Intercept)", stats=[])
    assert list(table["(1)"]) == list(table["(2)"]) and len(table) == 8
    assert terms(ab.table(fit.slopes("wt", by="am"))) == ["wt, am = 0", "wt, am = 1", "Rows"]


def test_an_effect_is_not_set_beside_a_coefficient_of_another_contrast():
    fit = ab.lm("inc ~ wc", MROZ)
    assert row(ab.table(fit.update(contrasts={"wc": "sum"}), fit.slopes()), "wc: yes - no")[0] == ""


def test_a_fit_without_standard_errors_has_estimates_alone():
    table = ab.table(ab.ridge("mpg ~ wt + hp", CARS), stats=[])
    assert len(table) == 3 and "*" not in str(table) and "parentheses" not in str(table)


def test_own_notes_leave_the_warnings():
    with pytest.warns(ab.AblineWarning):
        fit = ab.lm("mpg ~ wt + I(2 * wt)", CARS)
    text = str(ab.table(fit, notes="Source: Motor Trend."))
    assert "Motor Trend" in text and "Aliased" in text and "Linear model" not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["hpp"]}, "Did you mean 'hp'"),
        ({"drop": re.compile("z")}, "drop has"),
        ({"stats": ["r_2"]}, "Did you mean 'r2'"),
        ({"stars": [5]}, "between 0 and 1"),
        ({"stars": "***"}, "stars must be"),
        ({"labels": ["Power"]}, "labels must map"),
        ({"names": ["a", "b"]}, "1 different"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.table(SMALL, **options)


def test_printed_decimal_points_line_up():
    lines = str(ab.table(SMALL, notes=[])).partition("\n---\n")[0].splitlines()
    assert len({line.index(".") for line in lines if "." in line}) == 1


def test_csv_is_of_numbers(tmp_path):
    text = TABLE.save(tmp_path / "t.csv").read_text(encoding="utf-8")
    found = pd.read_csv(io.StringIO(text), index_col=["term", "statistic"])
    assert "'-" not in text and (found.dtypes == "float64").all()
    assert_close(found.loc[f"'{HOSTILE}", "'=a"][:2], [SMALL.coef["hp"], SMALL.se["hp"]], rtol=1e-12)
    assert found.loc[("Standard errors: HC1", "vcov")].tolist() == [0, 1]


def test_excel_has_numbers_as_numbers_and_labels_as_text(tmp_path):
    sheet = openpyxl.load_workbook(pickle.loads(pickle.dumps(TABLE)).save(tmp_path / "t.xlsx")).active
    assert [(sheet[at].value, sheet[at].data_type) for at in ("A4", "B1")] == [(HOSTILE, "s"), ("=a", "s")]
    assert_close([sheet["B4"].value, sheet["B5"].value], [SMALL.coef["hp"], SMALL.se["hp"]], rtol=1e-14)
    assert sheet["B4"].number_format.startswith(r"0.0000\*\*\*")
    plain = ab.Table({"code": ["007", "http://a", "1"], "x": [1e-30, np.nan, -np.inf], "n": [1, 2, 3]})
    values = list(openpyxl.load_workbook(plain.save(tmp_path / "t.xlsx")).active.values)
    assert values[1:] == [("007", 1e-30, 1), ("http://a", None, 2), ("1", "-Inf", 3)]


def test_word_has_the_printed_cells(tmp_path):
    document = docx.Document(TABLE.save(tmp_path / "t.docx"))
    cells = [[cell.text for cell in own.cells] for own in document.tables[0].rows]
    assert cells[1:] == [list(own.values()) for own in TABLE.to_dict()]
    assert [paragraph.text for paragraph in document.paragraphs] == [TABLE.title, *TABLE.notes]


def test_html_and_markdown_escape_labels(tmp_path):
    html, markdown = (TABLE.save(tmp_path / name).read_text(encoding="utf-8") for name in ("t.html", "t.md"))
    assert "&lt;b&gt; &amp;" in html and "<b>" not in html and r"\<b\> \&" in markdown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_alone_and_in_a_paper(tmp_path):
    assert r"$-$0&.0682$^{***}$" in TABLE.save(tmp_path / "t.tex").read_text(encoding="utf-8")
    ab.Table({"k": np.arange(100)}).save(tmp_path / "long.tex")
    body = r"\begin{table}\small\input{t}\end{table}\input{long}\typeout{still here}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,longtable}}\begin{{document}}{body}\end{{document}}"
    )
    for name in ("t.tex", "paper.tex"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", name]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout[-1500:]
    assert "still here" in done.stdout


def test_what_cannot_be_saved_leaves_no_file(tmp_path):
    with pytest.raises(ab.AblineError, match=r"\.docx or \.xlsx"):
        TABLE.save(tmp_path / "t.pdf")
    with pytest.raises(ab.AblineError, match="63 columns"):
        ab.Table({f"x{k}": [1] for k in range(64)}).save(tmp_path / "t.docx")
    with pytest.raises(ab.AblineError, match="32,767"):
        ab.Table({"x": ["a" * 40_000]}).save(tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


def test_each_absorbed_factor_has_a_row():
    fits = [ab.lm(f"mpg ~ wt{bar}", CARS) for bar in ("", " | cyl", " | cyl + am")]
    table = ab.table(*fits, labels={"am": "Gearbox"})
    assert row(table, "cyl effects") == ["No", "Yes", "Yes"]
    assert row(table, "Gearbox effects") == ["No", "No", "Yes"] and "Within R²" in table["term"]
