import datetime
import pickle

import numpy as np
import polars as pl
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.transform.describe.distribution import bandwidth, density

R = reference("transform")["describe"]


def test_the_summary_matches_r(chunk_rows):
    chunk_rows(40)
    row = ab.describe(dataset("airquality")).to_dict()[0]
    assert (row["variable"], row["n"], row["missing"], row["distinct"]) == ("Ozone", 116, 37, 67)
    assert_close([row[name] for name in ("mean", "sd", "skewness")], [R["mean"], R["sd"], R["skewness"]])
    assert_close([row[name] for name in ("min", "q1", "median", "q3", "max")], R["quartiles"])


def test_the_pictures_match_r():
    ozone = np.sort(dataset("airquality")["Ozone"].dropna().to_numpy())
    histogram, box, qq = ab.describe({"Ozone": ozone}).chart().panels
    bars = histogram.marks[0]
    assert_close((bars.right - bars.left) @ bars.top, 1)
    assert box.marks[3].x.tolist() == [135, 168]
    assert_close(qq.marks[1].x[:3], R["qq"])
    assert_close(bandwidth(ozone), R["bandwidth"])
    grid, heights = density(ozone)
    exact = np.exp(-0.5 * ((grid[:, None] - ozone) / R["bandwidth"]) ** 2).mean(axis=1)
    assert_close(heights, exact / R["bandwidth"] / np.sqrt(2 * np.pi), atol=1e-5)


def test_awkward_columns_are_all_accounted_for():
    frame = pl.DataFrame(
        {
            "constant": [2.5] * 4,
            "empty": pl.Series([None] * 4, dtype=pl.Float64),
            "lone": [None, 1e200, None, None],
            "id": [2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3],
            "day": [datetime.date(2024, 1, day) for day in (1, 3, 5, 7)],
            "ok": [True, None, True, False],
            "text": ["$a", "b", "$a", None],
            "lists": [[1], [2], [3], [4]],
        }
    )
    found = pickle.loads(pickle.dumps(ab.describe(frame)))
    assert found["distinct"].tolist() == [1, 0, 1, 4, 4, 2, 2]
    for words in ("2024-01-04", "TRUE (2), FALSE (1)", "$a (2)", "Left out. Column 'lists'"):
        assert words in repr(found)
    assert len(found.plot("histogram").axes) == 6
    assert len(found.chart().panels) == 14


def test_a_wide_table_says_what_the_plot_omits():
    found = ab.describe({f"v{k}": np.arange(9.0) for k in range(14)})
    assert "without v12 and v13" in found.chart().title
    assert [panel.title for panel in found.chart("box", ["v13"]).panels] == ["v13"]


def test_infinity_is_an_error():
    with pytest.raises(ab.AblineError, match="'x' is infinite in row 2"):
        ab.describe({"x": [1, np.inf]})


def test_the_command():
    lines = run(
        "describe", data_path("Davis"), "--columns", "sex,repwt", "--format", "csv"
    ).stdout.splitlines()
    assert [line.split(",")[:4] for line in lines[1:]] == [
        ["sex", "factor", "200", "0"],
        ["repwt", "numeric", "183", "17"],
    ]


def test_pairs_draws_each_pair_from_the_rows_that_have_both():
    air = dataset("airquality")[["Ozone", "Solar.R", "Wind"]]
    found = ab.pairs(air)
    assert_close(found.tidy()["r"], air.corr().to_numpy()[np.triu_indices(3, 1)])
    assert found.tidy()["n"].tolist() == [111, 116, 146]
    points = found.chart().panels[6].marks[0]
    assert_close([points.x, points.y], [air["Ozone"], air["Wind"]])
    assert found._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")


def test_pairs_by_a_factor():
    found = ab.pairs(dataset("Prestige"), ["income", "education"], by="type")
    assert [mark.texts[0].split(":")[0] for mark in found.chart().panels[1].marks] == [
        "All",
        "bc",
        "prof",
        "wc",
        "missing",
    ]
    with pytest.raises(ab.AblineError, match="only 8 colours"):
        ab.pairs(dataset("Prestige"), by="census")
