"""Groups of one or two rows cannot be read out of a file."""

import json

import numpy as np
import pytest
from saved_cases import table

import abline as ab

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")
SMALL = 4


@pytest.fixture
def data():
    return table().assign(g=["a1", "a2", "a3", "a3", *table().g[SMALL:]], level=lambda own: own.h**2)


def saved(fit, tmp_path):
    path = fit.save(tmp_path / "m.json")
    return ab.load(path), json.loads(path.read_bytes())["content"]


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    [
        ("lm", "y ~ x + z | g", {}),
        ("lm", "y ~ x + level + z | g + h", {"cluster": "g"}),
        ("glm", "amount ~ x | g", {"family": "gamma", "link": "log"}),
        ("iv", "y ~ w | x + z", {"absorb": "g"}),
        ("mixed", "y ~ x + (1 | g) + (1 | h)", {}),
        ("mixed", "yes ~ x + (1 | g)", {"family": "binomial"}),
    ],
)
def test_small_groups_keep_their_predictions_and_lose_their_intervals(verb, formula, options, data, tmp_path):
    fit = getattr(ab, verb)(formula, data, **options)
    loaded, _ = saved(fit, tmp_path)
    np.testing.assert_allclose(loaded.predict(data), fit.predict(data), rtol=1e-9)
    with pytest.warns(ab.AblineWarning, match="one or two fitted rows"):
        found = loaded.interval(data)["upper"]
    assert np.isnan(found[:SMALL]).all()
    np.testing.assert_allclose(found[SMALL:], fit.interval(data)["upper"][SMALL:], rtol=1e-8)


def test_small_absorbed_levels_share_their_means(data, tmp_path):
    data.loc[1, "g"] = "a1"  # a level of one row is not fitted at all
    absorbed = saved(ab.lm("y ~ x | g", data), tmp_path)[1]["model"]["design"]["absorbed"]
    assert absorbed["withheld"] == [0, 1]
    assert len(set(absorbed["projections"]["x"]["values"][:2])) == 1


def test_a_new_group_is_not_taken_for_a_small_one(data, tmp_path):
    fit, new = ab.mixed("log(amount) ~ x + (1 | g)", data), {"x": [0.1, 0.2], "g": ["new", "a1"]}
    loaded, content = saved(fit, tmp_path)
    assert content["model"]["prediction"]["random_effects"]["mode_slopes"][0]["values"][:3] == ["NaN"] * 3
    assert loaded.interval(new)["upper"][0] == pytest.approx(fit.interval(new)["upper"][0])
    np.testing.assert_allclose(loaded.predict(new, True), fit.predict(new, True))


@pytest.mark.parametrize("as_array", [False, True])
def test_cr2_moments_are_withheld_where_a_small_cluster_stands_out(as_array, data, tmp_path):
    fit = ab.lm("y ~ x + z + w + v", data, cluster=data.g if as_array else "g")
    loaded, content = saved(fit, tmp_path)
    assert content["model"]["estimates"]["cr2"] == "withheld"
    assert repr(loaded) == repr(fit)
    with pytest.raises(ab.AblineError, match="one or two rows.*data="):
        loaded.interval(data)


def test_the_file_says_what_it_reveals(data, tmp_path):
    reveals = saved(ab.mixed("y ~ f + (1 | g)", data), tmp_path)[1]["reveals"]
    assert {"The name of every level of f.", "The name of every level of g."} <= set(reveals)


def test_a_pool_that_differs_in_one_row_is_refused(tmp_path):
    holed = table()[["y", "x", "f"]].assign(x=table().x.where(table().index != 5))
    with pytest.raises(ab.AblineError, match="imputations of x differ in only 1 row"):
        ab.impute(holed, m=2).fit(ab.lm, "y ~ f + x").save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())
