import csv
import io
import json
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support import assert_close, dataset

import abline as ab

HOSTILE = ["<b>&", "a|b*c_`", "50% $x^2$ \\y", "=1+1", "\x1b[2Jx", "two\nlines"]
TABLE = ab.Table({"name": HOSTILE, "value": [0.1 + 0.2, -2, np.nan, np.inf, 1e-9, 3]})


def test_users_text_stays_text():
    assert "&lt;b&gt;&amp;" in TABLE.to_html()
    assert r"| a\|b\*c\_\` |" in TABLE.to_markdown()
    assert r"50\% \$x\textasciicircum{}2\$ \textbackslash{}y" in TABLE.to_latex()
    assert "\x1b" not in str(TABLE) and len(str(TABLE).splitlines()) == 7


def test_csv_keeps_every_digit_and_disarms_formulas():
    rows = list(csv.reader(io.StringIO(TABLE.to_csv())))
    assert [float(rows[1][1]), rows[2][1], rows[3][1], rows[4][0], rows[6][0]] == [
        0.1 + 0.2,
        "-2.0",
        "",
        "'=1+1",
        "two\nlines",
    ]


def test_json_has_null_for_what_it_cannot_hold():
    assert [row["value"] for row in json.loads(TABLE.to_json())] == [0.1 + 0.2, -2, None, None, 1e-9, 3]


def test_other_libraries():
    for frame in (TABLE.to_pandas(), TABLE.to_polars(), pl.DataFrame(TABLE), pa.table(TABLE).to_pandas()):
        assert list(frame["name"]) == HOSTILE
    assert pickle.loads(pickle.dumps(TABLE)).columns == ["name", "value"]


def test_a_long_table_is_abridged_only_for_display():
    table = ab.Table({"k": np.arange(1000)})
    assert "1,000 rows" in str(table) and len(str(table).splitlines()) < 30
    assert len(table.to_markdown().splitlines()) == 1002


def test_a_wrong_name_gets_a_suggestion():
    with pytest.raises(KeyError, match="Did you mean 'value'"):
        TABLE["valeu"]


def test_named_values():
    fit = ab.lm("weight ~ height", dataset("Davis"))
    coef = fit.coef
    assert dict(coef) == dict(coef.items()) == {"(Intercept)": coef[0], "height": coef[1]}
    assert_close(np.exp(coef)["height"], np.exp(coef["height"]))
    assert_close((coef / fit.se).values(), fit.tidy()["statistic"])
    coef *= 0
    assert fit.coef["height"] > 0


def test_the_summary_is_laid_out_like_rs():
    lines = [" ".join(line.split()) for line in str(ab.lm("weight ~ height", dataset("Davis"))).splitlines()]
    assert "Estimate Std. Error t value Pr(>|t|)" in lines
    assert "height 0.238 0.0877 2.718 0.00715 **" in lines
    assert "Residual standard error: 14.86 on 198 degrees of freedom" in lines
    assert "F-statistic: 7.387 on 1 and 198 DF, p-value: 0.007152" in lines


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(ab.AblineError, match="Cannot write"):
        TABLE.report(tmp_path / "taken")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
