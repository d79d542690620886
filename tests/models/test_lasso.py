import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, reference

import abline as ab
from abline.models.lasso import model

CARS, MROZ = dataset("mtcars"), dataset("Mroz")
FORMULA = "mpg ~ cyl + disp + hp + wt + qsec"


def sparse_world(rows, columns, family="gaussian", correlation=0.5):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)) * (1 - correlation) ** 0.5
    x += random.normal(size=(rows, 1)) * correlation**0.5
    eta = x[:, :3] @ [1.5, -1, 0.5]
    y = {
        "gaussian": eta + random.normal(size=rows),
        "binomial": 1.0 * (eta > random.logistic(size=rows)),
        "poisson": random.poisson(np.exp(eta)),
    }[family]
    return pd.DataFrame({"y": y} | {f"x{k}": column for k, column in enumerate(x.T)})


@pytest.mark.parametrize("formula", reference("lasso"))
def test_the_path_and_its_validation_are_glmnets(formula):
    want = reference("lasso")[formula]
    data = dataset(want["data"])
    options = {name: want[name] for name in ("family", "l1_ratio", "weights")}
    fit = ab.lasso(formula, data, penalty=want["penalties"], cluster=np.arange(len(data)) % 5, **options)
    path = fit.path()
    for name in ("explained", "cv_error"):
        assert_close(path[name], want[name], rtol=1e-4)
    assert_close(path["cv_std_error"], want["cv_std_error"], rtol=2e-3)
    assert_close([fit.penalty, fit.update(rule="1se").penalty], [want["min"], want["one_se"]])
    for penalty, coef in list(zip(want["penalties"], want["coef"], strict=True))[::2]:
        assert_close(fit.update(penalty=penalty).coef, coef, rtol=1e-5, atol=1e-8)
    if len(fit.coef) < 20:
        assert_close(fit.update(penalty=None).path()["penalty"][0], want["largest"], rtol=1e-6)


@pytest.mark.parametrize(
    ("rows", "columns", "family", "correlation"),
    [
        (200, 20, "gaussian", 0.9999),
        (30, 100, "gaussian", 0.5),
        (40, 600, "gaussian", 0.5),
        (60, 200, "binomial", 0.5),
        (80, 120, "poisson", 0.5),
    ],
)
def test_the_conditions_for_a_minimum_hold(rows, columns, family, correlation):
    data, penalty = sparse_world(rows, columns, family, correlation), 1e-4 if columns < rows else 0.02
    fit, x = ab.lasso("y ~ .", data, family, penalty), data.to_numpy()[:, 1:]
    slopes, pulls = np.asarray(fit.coef)[1:], fit.residuals @ x / x.std(axis=0) / rows
    assert_close(pulls[slopes != 0], penalty * np.sign(slopes[slopes != 0]), rtol=1e-6)
    assert np.abs(pulls).max() < penalty * (1 + 1e-6) and abs(fit.residuals.sum()) < 1e-8
    assert 0 < len(fit.selected) < rows and fit.check()["missing_rows"].status == "clear"


@pytest.mark.parametrize("formula", [FORMULA, "mpg ~ 0 + hp + wt + offset(qsec)"])
def test_held_rows_give_what_cross_products_do(formula, monkeypatch):
    options = {"l1_ratio": 0.5, "weights": "carb", "penalty": [2, 0.5, 0.1], "folds": 20}
    want = ab.lasso(formula, CARS, **options).path().to_pandas()
    monkeypatch.setattr(model, "NARROW", 0)
    assert_close(ab.lasso(formula, CARS, **options).path().to_pandas(), want, rtol=1e-7)


def test_no_penalty_is_the_plain_fit():
    assert_close(ab.lasso(FORMULA, CARS, penalty=0).coef, ab.lm(FORMULA, CARS).coef, rtol=1e-7)
    counts = "cbind(k5, k618) ~ age + wc"
    assert_close(ab.lasso(counts, MROZ, "binomial", 0).coef, ab.glm(counts, MROZ).coef, rtol=1e-7)


def test_units_and_offsets_do_not_matter():
    fit = ab.lasso(FORMULA, CARS, l1_ratio=0.5)
    other = fit.update(data=CARS.assign(hp=CARS.hp + 1.7e9, wt=CARS.wt * 1e-12, mpg=CARS.mpg * 1e6 + 1e9))
    assert_close((other.fitted - 1e9) / 1e6, fit.fitted, rtol=1e-7)


def test_a_file_is_streamed_to_the_same_fit(chunk_rows):
    want = ab.lasso(FORMULA, CARS)
    chunk_rows(7)
    assert_close(
        ab.lasso(FORMULA, ab.scan(data_path("mtcars"))).path().to_pandas(), want.path().to_pandas(), atol=1e-9
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_repeats_are_validated_as_rows(family):
    fit = ab.lasso("carb ~ hp + wt + qsec", CARS, family, [0.3, 0.1, 0.01], frequency="gear")
    want = fit.update(data=CARS.loc[CARS.index.repeat(CARS.gear)], frequency=None)
    assert_close(fit.path().to_pandas(), want.path().to_pandas(), rtol=1e-6)


def test_clusters_are_held_out_whole():
    """Noise that is constant within clusters can be learned by heart, unless they are."""
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 26)).repeat(10, axis=0)).add_prefix("x")
    by_rows = ab.lasso("x0 ~ .", data)
    by_clusters = by_rows.update(cluster=np.arange(300) // 10)
    assert by_rows.glance()["cv_error"] < 0.5 * data.x0.var() < by_clusters.glance()["cv_error"]
    assert len(by_clusters.selected) < 10 < len(by_rows.selected) and "whole clusters" in str(by_clusters)
    assert_close(by_clusters.predict(data), by_clusters.fitted)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_default_finds_the_signal_and_prints_no_tests(family):
    fit = ab.lasso("y ~ .", sparse_world(400, 12, family), family, rule="1se", folds=5)
    assert {"x0", "x1"} <= set(fit.selected) and len(fit.selected) < 8
    assert "Pr(" not in str(fit) and np.isnan(fit.tidy()["p_value"]).all()
    assert fit.path()["nonzero"][0] == 0 and len(fit.chart().panels) == 2


def test_a_constant_or_a_copy_is_not_chosen():
    fit = ab.lasso("mpg ~ wt + k + I(2 * wt)", CARS.assign(k=0.1), penalty=0.5)
    assert fit.selected == ["wt"] and "never chosen: k" in str(fit) and not fit.check().concerns


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"l1_ratio": 2}, "l1_ratio"),
        (FORMULA, {"penalty": -1}, "penalty must"),
        (FORMULA, {"family": "gamma"}, "family must"),
        (FORMULA, {"folds": 101}, "at most 100"),
        (FORMULA, {"cluster": np.ones(32)}, "at least two"),
        (FORMULA, {"family": "binomial"}, "binomial family needs"),
        ("mpg ~ 1", {}, "no varying predictor"),
        ("I(0 * mpg + 0.1) ~ wt", {}, "is constant"),
        ("I(0 * mpg) ~ wt", {"family": "poisson"}, "is constant"),
        ("I(mpg > 33) ~ wt", {"family": "binomial"}, "one fold only"),
        ("I(wt > 3) ~ wt", {"family": "binomial", "penalty": 0}, "separation"),
        ("mpg ~ wt + I(2 * wt)", {"penalty": 0}, "combinations"),
        ("mpg ~ I(1e200 * wt)", {}, "too large"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lasso(formula, CARS, **options)
