import json

import numpy as np
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.numerics import mcd

R = reference("exploring")


def normal(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


@pytest.mark.parametrize("case", [name for name in R if name.startswith("mcd")])
def test_the_raw_estimate_is_covmcds(case):
    (_, name, coverage), want = case.split(), R[case]
    x = dataset(name)[want["columns"]].to_numpy(float)
    h = mcd.subset_size(*x.shape, float(coverage))
    assert h == want["h"]
    assert_close(mcd.minimum_determinant(x, h, np.random.default_rng(0)).centre, want["centre"])
    assert_close(mcd._consistency(h / len(x), x.shape[1]), want["consistency"])


def test_the_swapped_row_of_davis_comes_first():
    data = dataset("Davis").set_axis([f"p{k}" for k in range(200)])
    found = ab.outliers(data)
    assert found.rows[0] == 11 and found.tidy()["row"][0] == "p11"
    assert found.tidy()["alone"][0] == "weight, height" and "weight = 166" in str(found)
    rows = found.augment().to_pandas()
    assert rows.index.equals(data.index) and rows["outlier"].sum() == len(found.rows)
    assert rows["distance"].isna().sum() == 19 and "19 rows with gaps" in str(found)
    assert len(found.plot().axes) == 3


@pytest.mark.parametrize("rows", [200, 4000])
def test_a_group_that_is_ordinary_in_each_column_cannot_hide(rows):
    x = normal(rows, 3) * [1, 0.1, 1]
    x[:, 1] += x[:, 0]
    x[: rows // 6] = [1, -1, 0] + 0.2 * normal(rows // 6, 3, seed=1)
    found = ab.outliers(x)
    assert sorted(found.rows) == list(range(rows // 6)) and not found.alone.flagged.any()


def test_clean_tables_seldom_have_a_flag(monkeypatch):
    monkeypatch.setattr(mcd, "STARTS", 10)
    assert 2 <= sum(len(ab.outliers(normal(60, 3, seed)).rows) > 0 for seed in range(200)) <= 18


def test_units_and_wild_values_change_nothing_else():
    x = normal(100, 2)
    x[7, 0] = 1e300
    found, moved = ab.outliers(x), ab.outliers(x * [1e-30, 1e3] + [0, 1e9])
    assert found.rows.tolist() == moved.rows.tolist() == [7]
    assert_close(moved.distances, found.distances, rtol=1e-6)


def test_a_wrong_total_is_infinitely_far():
    a, b = normal(100, 2).T
    total = a + b
    assert not len(ab.outliers({"a": a, "b": b, "total": total}).rows)
    total[40] += 0.01
    found = ab.outliers({"a": a, "b": b, "total": total})
    assert found.rows.tolist() == [40] and np.isinf(found.distances[40])
    assert "total is a linear function of a and b in 99 of 100 rows" in found.notes[-1]
    found.plot()


def test_a_heaped_column_has_no_outliers_and_a_long_tail_is_named():
    assert not len(ab.outliers(dataset("Prestige"), columns=["women"]).rows)
    assert "logarithmic" in str(ab.outliers(dataset("UN"), columns=["ppgdp"]))


def test_what_cannot_be_judged_is_said():
    with pytest.warns(ab.AblineWarning, match="needs 45 complete rows, not 32"):
        found = ab.outliers(dataset("mtcars"))
    assert "vs and am" in found.notes[0] and np.isnan(found.distances).all()
    with pytest.raises(ab.AblineError, match="not judged jointly"):
        found.plot("components")
    with pytest.raises(ab.AblineError, match="fewer than 10 values: a"):
        ab.outliers({"a": [1, 2, 3]})
    with pytest.raises(ab.AblineError, match="coverage"):
        ab.outliers(normal(50, 2), coverage=1)


def test_the_verb():
    done = run("outliers", data_path("Davis"), "--columns", "weight,height", "--format", "json")
    assert json.loads(done.stdout)["positions"][0] == 11
