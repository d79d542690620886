import json

import numpy as np
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab

R = reference("exploring")


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", ["USArrests", "mtcars", "airquality"])
def test_components_are_prcomps(name, scale):
    data, want = dataset(name), R[f"pca {name} {str(scale).upper()}"]
    found = ab.pca(data, scale)
    signs = np.sign(np.sum(found.loadings * want["loadings"], axis=0))
    complete = data.notna().all(axis=1).to_numpy()
    assert_close(found.sd, want["sd"])
    assert_close(found.loadings * signs, want["loadings"], atol=1e-11)
    assert_close(found.scores[complete][:4] * signs, want["scores"], atol=1e-9)
    assert np.isnan(found.scores[~complete]).all()
    assert_close(found.predict(data[data.columns[::-1]]), found.scores)


def test_offsets_and_units_change_nothing():
    data = dataset("USArrests")
    moved = data.assign(Assault=data["Assault"] + 1e15, Murder=data["Murder"] * 1e200)
    assert_close(ab.pca(moved).loadings, ab.pca(data).loadings)


def test_a_wide_table_has_a_component_a_row():
    found = ab.pca(np.random.default_rng(0).normal(size=(5, 40)))
    assert found.loadings.shape == (40, 5) and found.sd[-1] == 0
    assert_close(np.square(found.sd).sum(), 40)
    assert "20 longest of 40" in found.chart("biplot").title


def test_what_is_left_out_is_said():
    data = dataset("airquality").assign(one=1.0, word="a").set_axis(range(100, 253))
    found = ab.pca(data)
    assert "42 of 153 rows" in str(found) and "constant: one" in str(found) and "numeric: word" in str(found)
    assert found.augment().to_pandas().index.equals(data.index)
    assert "first component is little else" in " ".join(str(ab.pca(dataset("USArrests"), False)).split())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ab.pca({"a": [1, 2, 3]}), "2 numeric columns"),
        (lambda: ab.pca({"a": [1, None, 3], "b": [None, 1, 2]}), "2 complete rows, not 1"),
        (lambda: ab.pca({"a": [1, 1], "b": [2, 2]}), "all constant"),
        (lambda: ab.pca({"a": [1, 2, 3], "b": [2, 4, 6]}).plot("biplot"), "only one"),
        (lambda: ab.pca(dataset("trees")).plot("biplot", components=(0, 1)), "from 1 to 3"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ab.AblineError, match=message):
        call()


def test_the_verb(tmp_path):
    done = run(
        "pca", data_path("USArrests"), "--no-scale", "--format", "json", "--report", tmp_path / "a.html"
    )
    assert_close([row["sd"] for row in json.loads(done.stdout)["components"]], R["pca USArrests FALSE"]["sd"])
    assert (tmp_path / "a.html").read_text("utf-8").count("<img") == 2


def test_median_linkage_is_hclusts():
    found = ab.cor(dataset("mtcars")).cluster(3, linkage="median")
    assert_close(found.heights, R["median"]["heights"])
    assert len(set(zip(found.groups, R["median"]["groups"], strict=True))) == 3


def test_the_heatmap_can_follow_correspondence_analysis():
    matrix = ab.cor(dataset("mtcars"))
    order = list(matrix.chart(reorder="correspondence").panels[0].x.ticks)
    assert R["correspondence"] in (order, order[::-1])
    assert matrix.chart(linkage="ward").panels[0].x.ticks == matrix.cluster(linkage="ward").order
