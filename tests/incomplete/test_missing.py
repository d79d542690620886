import json

import numpy as np
import polars as pl
import pytest
from support import assert_close, data_path, dataset, run

import abline as ab


def test_counts_and_patterns():
    data = dataset("airquality")
    found = ab.missing(data)
    assert found.counts.to_dict() == data.isna().sum().to_dict()
    assert (found.row_counts == data.isna().sum(axis=1)).all()
    assert found.patterns["count"].tolist() == [111, 35, 5, 2]
    assert found.patterns["missing"].tolist() == ["(none)", "Ozone", "Solar.R", "Ozone, Solar.R"]
    assert "cannot show that values are missing" in " ".join(str(found).split())


def test_little_with_one_incomplete_column_is_the_analysis_of_variance_of_the_other():
    x, y = np.random.default_rng(0).normal(size=(2, 80))
    gaps = x + y > 0.5
    between = sum(part.size * (part.mean() - x.mean()) ** 2 for part in (x[gaps], x[~gaps]))
    test = ab.missing({"x": x, "y": np.where(gaps, np.nan, y)}).little
    assert_close([test.statistic, test.df], [between / x.var(), 1], rtol=1e-7)


def test_little_keeps_its_level_with_factors_and_collinear_columns():
    random, p_values = np.random.default_rng(0), []
    for _ in range(100):
        a, b, c = np.where(random.random((3, 200)) < 0.15, np.nan, random.normal(size=(3, 200)))
        data = {"a": a, "b": b, "c": c, "copy": 2 * a + 1, "g": random.choice(list("uvw"), 200)}
        p_values.append(ab.missing(data).little.p_value)
    assert np.mean(np.array(p_values) < 0.05) < 0.11 and 0.4 < np.mean(p_values) < 0.6


def test_explain_uses_every_row_and_other_columns_absence():
    random = np.random.default_rng(0)
    age, other, noise, y = random.normal(size=(4, 1500))
    other[random.random(1500) < 0.3] = np.nan
    y[random.random(1500) < 0.05 + 0.5 * np.isnan(other) + 0.4 * (age > 1)] = np.nan
    found = ab.missing({"age": age, "other one": other, "noise": noise, "y": y}).explain("y")
    assert found.logistic.glance()["nobs"] == 1500
    assert found.logistic.coef["`other one_missing`"] > 1.5
    assert found.tree.variables == ["other one", "age"]
    assert "other one is missing" in str(found) and found.tree.main_table()["rows"].sum() == 1500


def test_the_tree_seldom_splits_on_noise():
    random, splits = np.random.default_rng(0), 0
    for _ in range(40):
        a, b, y = random.normal(size=(3, 150))
        data = {"a": a, "b": b, "g": random.choice(list("stuvw"), 150), "y": np.where(y > 0.5, np.nan, y)}
        splits += bool(ab.missing(data).explain("y").tree.variables)
    assert splits <= 5


def test_columns_that_go_missing_together_cluster():
    first, second = np.random.default_rng(0).random((2, 200))
    gaps = {"a": first < 0.3, "b": second < 0.3, "c": first < 0.35, "d": second < 0.25}
    groups = ab.missing({name: np.where(g, np.nan, 1.0) for name, g in gaps.items()}).cluster().groups
    assert groups["a"] == groups["c"] != groups["b"] == groups["d"]


def test_awkward_tables_are_described_by_name():
    data = {
        "void": [None] * 3,
        "a": [1.0, None, None],
        "b": [None, 2.0, 3.0],
        "c": [1, 2, 4],
        "l": [[1], [], []],
    }
    found = ab.missing(pl.DataFrame(data))
    text = " ".join(str(found).split())
    for words in ("Every value of void", "No row has a with b", "more columns than rows", "labels: l."):
        assert words in text
    assert np.isnan(found.little.p_value) and "There is no test" in text
    with pytest.raises(ab.AblineError, match="No value of c is missing"):
        found.explain("c")


def test_a_complete_table():
    found = ab.missing(dataset("cars"))
    assert "No value is missing" in str(found) and len(found.patterns) == 1
    assert found.plot().axes and json.loads(found.to_json())["rows"] == 50


def test_the_command(tmp_path):
    done = run("missing", data_path("airquality"), "--format", "json", "--report", tmp_path / "r.html")
    content = json.loads(done.stdout)
    assert content["counts"]["Ozone"] == 37 and content["little"]["df"] == 14
    assert "What predicts that Ozone is missing" in (tmp_path / "r.html").read_text(encoding="utf-8")
