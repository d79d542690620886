import json
import pickle

import numpy as np
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.numerics import supersmoother
from abline.numerics.supersmoother import Abscissae, supersmooth

R = reference("smoothers")


def multiplicative(rows=400, seed=0):
    random = np.random.default_rng(seed)
    x, z, group = random.uniform(0, 6, rows), random.uniform(size=rows), random.integers(3, size=rows)
    y = np.exp(np.sin(x) + 2 * z + np.array([0, 1, -0.5])[group] + 0.3 * random.normal(size=rows))
    return {"y": y, "x": x, "z": z, "code": group, "g": np.array(["a", "b", "c"])[group]}


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("case", ["plain", "weighted", "bass"])
def test_the_supersmoother_is_r_s(case):
    place = np.arange(1, 151)
    x = np.exp(np.sin(place * 1.7) * 2)
    y, order = np.sin(x) + np.cos(place**2) / 3, np.argsort(x)
    at = Abscissae(x[order], (1.0 + place % 3)[order] if case == "weighted" else None)
    assert_close(supersmooth(at, y[order], 5 * (case == "bass")), R["supsmu"][case], rtol=0, atol=1e-8)


def test_choosing_spans_by_blocks_hardly_moves_the_smooth(monkeypatch):
    random = np.random.default_rng(1)
    x = np.sort(random.normal(size=20_000))
    y = np.sin(3 * x) + random.normal(size=len(x))
    by_blocks = supersmooth(Abscissae(x), y, 5)
    monkeypatch.setattr(supersmoother, "BLOCKS", len(x))
    assert_close(by_blocks, supersmooth(Abscissae(x), y, 5), rtol=0, atol=5e-3)


def test_far_values_do_not_disturb_the_other_windows():
    x = np.concatenate([[-1e12], np.linspace(0, 1, 300), [1e12]])
    assert_close(Abscissae(x).smooth(np.clip(x, 0, 1), 0.05)[20:-20], x[20:-20])


@pytest.mark.filterwarnings("ignore:R² is")
@pytest.mark.parametrize("method", ["ace", "avas"])
@pytest.mark.parametrize("case", R["ace"], ids=lambda case: case["formula"])
def test_agrees_with_acepack(case, method):
    found = getattr(ab, method)(case["formula"], dataset(case["data"]), folds=2)
    columns = np.array([found.transformed[name] for name in found.transformed])
    columns = columns[:, ~np.isnan(columns[0])]
    left, right, step = columns[0], columns[1:].sum(axis=0), -(-columns.shape[1] // 25)
    assert_close([left.mean(), left.std(), 1 - np.mean((left - right) ** 2)], [0, 1, found.r2], atol=1e-10)
    # acepack's AVAS stops its backfitting sooner, which can leave its R² lower.
    assert -0.015 < found.r2 - case[method]["r2"] < (0.015 if method == "ace" else 0.05)
    assert correlation(left[::step], case[method]["response"]) > 0.98
    assert correlation(right[::step], case[method]["total"]) > 0.97


@pytest.mark.parametrize("method", [ab.ace, ab.avas])
def test_recovers_a_logarithm_a_sine_and_the_scores_of_a_factor(method):
    data = multiplicative()
    found = method("y ~ x + z + g", data, folds=3)
    truths = {"y": np.log(data["y"]), "x": np.sin(data["x"]), "g": np.array([0, 1, -0.5])[data["code"]]}
    assert min(correlation(found.transformed[name], truth) for name, truth in truths.items()) > 0.98
    assert found.r2 - 0.05 < found.cv_r2 < found.r2
    assert list(found.tidy()["shape"]) == [
        "rises, flattening",
        "rises and falls",
        "rises, straight",
        "3 scores",
    ]
    assert len(found.chart().panels) == 5
    new = multiplicative(seed=1)
    predicted = pickle.loads(pickle.dumps(found)).predict(new)
    assert correlation(predicted, new["y"]) > 0.88
    assert_close(predicted.mean(), new["y"].mean(), rtol=0.06)


def test_noise_is_exposed_by_cross_validation():
    data = dict(zip("yabcd", np.random.default_rng(2).normal(size=(5, 50)), strict=True))
    with pytest.warns(ab.AblineWarning, match="follow noise"):
        found = ab.ace("y ~ .", data)
    assert found.r2 > 0.3
    assert found.cv_r2 < 0
    assert "cross-validated: -" in repr(found)


def test_constraints_hold():
    data = multiplicative()
    found = ab.ace("y ~ x + z + code", data, monotone=["y", "x"], linear="z", categorical=["code"], folds=2)
    table = found.transformed
    assert (np.diff(table["y"][np.argsort(data["y"])]) >= 0).all()
    assert (np.diff(table["x"][np.argsort(data["x"])]) <= 0).all()
    assert_close(correlation(table["z"], data["z"]), 1)
    assert len(np.unique(table["code"])) == 3


@pytest.mark.parametrize("method", [ab.ace, ab.avas])
def test_with_every_variable_linear_it_is_weighted_least_squares(method):
    data, formula = dataset("Prestige"), "prestige ~ income + education"
    found = method(formula, data, linear=["prestige", "income", "education"], weights="census")
    assert_close(found.r2, ab.lm(formula, data, weights="census").glance()["r2"])


def test_two_factors_give_their_first_canonical_correlation():
    random = np.random.default_rng(3)
    a = random.integers(4, size=600)
    b = np.where(random.uniform(size=600) < 0.6, np.array([1, 0, 1, 2])[a], random.integers(3, size=600))
    counts = np.histogram2d(a, b, (4, 3))[0]
    scaled = counts / np.sqrt(np.outer(counts.sum(axis=1), counts.sum(axis=0)))
    found = ab.ace("factor(b) ~ factor(a)", {"a": a, "b": b}, tolerance=1e-6, folds=2)
    assert_close(found.r2, np.linalg.svdvals(scaled)[1] ** 2, rtol=1e-3)
    with pytest.raises(ab.AblineError, match="no mean"):
        found.predict()


def test_the_order_of_tied_rows_and_their_units_do_not_matter(chunk_rows):
    data = dataset("cars")
    plain = ab.ace("dist ~ speed", data, folds=5)
    chunk_rows(16)
    other = ab.ace("dist ~ speed", data[::-1] * 1e-3 + 100, folds=5)
    assert_close(other.transformed["dist"][::-1], plain.transformed["dist"], rtol=0, atol=1e-6)


def test_avas_does_not_stretch_a_floor_without_end():
    found = ab.avas("wages ~ education + age + sex", dataset("SLID"), folds=2, tolerance=1e-4)
    assert np.nanmin(found.transformed["wages"]) > -5


@pytest.mark.parametrize(
    ("method", "formula", "options", "message"),
    [
        (ab.ace, "y ~ x * z", {}, "plain sum"),
        (ab.ace, "y ~ poly(x, 2)", {}, "several columns"),
        (ab.ace, "y ~ I(0 * x)", {}, "nothing to transform"),
        (ab.ace, "y ~ x", {"monotone": ["z"]}, "not in the formula"),
        (ab.ace, "y ~ g", {"linear": ["g"]}, "both categorical and linear"),
        (ab.ace, "y ~ x", {"folds": 1}, "at least 2"),
        (ab.avas, "g ~ x", {}, "numeric response"),
    ],
)
def test_bad_input_is_explained(method, formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        method(formula, multiplicative(), **options)


def test_the_command():
    result = run(
        "avas", "Volume ~ Girth + Height", data_path("trees"), "--linear", "Height", "--format", "json"
    )
    found = json.loads(result.stdout)
    assert [row["form"] for row in found["variables"]] == ["smooth", "smooth", "linear"]
    assert 0.9 < found["fit"]["cv_r2"] < found["fit"]["r2"]
