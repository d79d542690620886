"""Against closed forms and dense linear algebra."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close, dataset

import abline as ab
from abline.formula.rows import new_rows
from abline.numerics.covariance import cholesky, several_factors
from abline.numerics.covariance.descent import minimise

DATA = dataset("grouped").dropna().reset_index(drop=True)
CROSSED = "y ~ x + z + (x | g) + (1 | item)"


def random_covariance(fit, a, b):
    """Of the random effects in the rows of two frames, under `CROSSED` or its first term."""
    table = fit.variance_components()
    sd, corr = table["sd"], table["corr"][1]
    za, zb = (np.column_stack([np.ones(len(rows)), rows.x]) * sd[:2] for rows in (a, b))
    out = np.equal.outer(a.g.to_numpy(object), b.g.to_numpy(object)) * (za @ [[1, corr], [corr, 1]] @ zb.T)
    return out + np.equal.outer(a.item.to_numpy(), b.item.to_numpy()) * sd[2] ** 2 * (len(sd) == 4)


def fixed(rows):
    return np.column_stack([np.ones(len(rows)), rows.x, rows.z])


def precision(fit, rows):
    return np.linalg.inv(random_covariance(fit, rows, rows) + np.diag(fit.sigma**2 / rows.w))


@pytest.fixture(params=["one factor", "dense", "sparse", "reordered"])
def fit(request, monkeypatch):
    if request.param in ("sparse", "reordered"):
        monkeypatch.setattr(cholesky, "ALL_DENSE", 0)
        monkeypatch.setattr(cholesky, "DENSE_SHARE", 0.7)
    if request.param == "reordered":
        monkeypatch.setattr(several_factors, "REORDER_ABOVE", 0)
    formula = CROSSED.removesuffix(" + (1 | item)") if request.param == "one factor" else CROSSED
    return ab.mixed(formula, DATA, weights="w")


def test_likelihood_and_prediction_error(fit):
    inverse, x, y = precision(fit, DATA), fixed(DATA), DATA.y.to_numpy()
    information = x.T @ inverse @ x
    residual = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    logs = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
    assert_close(-2 * fit.loglik, logs + residual @ inverse @ residual + (len(y) - 3) * np.log(2 * np.pi))
    assert_close(fit.vcov, np.linalg.inv(information))

    new = pd.DataFrame({"x": 0.7, "z": -1.0, "g": ["g01", "g09", "new", "g02"], "item": [12, 99, 1, 11]})
    across = random_covariance(fit, new, DATA)
    left = fixed(new) - across @ inverse @ x
    variance = random_covariance(fit, new, new) - across @ inverse @ across.T + left @ fit.vcov @ left.T
    batch = next(new_rows(fit.predictor.needs, new).map(lambda batch: batch))
    assert_close(fit.predictor.variance(batch, fit.estimates)[0], variance.diagonal())
    assert_close(fit.predict(new), fixed(new) @ np.asarray(fit.coef) + across @ inverse @ residual)


def test_sparse_and_dense_reach_one_optimum(fit, monkeypatch):
    monkeypatch.undo()
    plain = ab.mixed(fit.formula, DATA, weights="w")
    assert_close(fit.variance_components()["sd"], plain.variance_components()["sd"], rtol=1e-6)
    assert_close(fit.tidy()["df"], plain.tidy()["df"], rtol=1e-5)


def test_deleting_a_row_with_the_variances_held():
    fit, rest = ab.mixed(CROSSED, DATA, weights="w"), DATA.drop(index=4)
    x, inverse = fixed(rest), precision(fit, rest)
    change = np.asarray(fit.coef) - np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ rest.y.to_numpy())
    assert_close(fit.augment()["cooks_d"][4], change @ np.linalg.solve(fit.vcov, change) / 3)
    ratios = np.array([fit.dfbetas()[name][4] for name in fit.estimates.names]) / (
        change / np.asarray(fit.se)
    )
    assert_close(ratios, np.full(3, ratios[0]))
    assert 0.97 < ratios[0] < 1.03


def test_clustered_covariance_is_the_sandwich():
    plain = ab.mixed("y ~ x + z + (x | g)", DATA, weights="w")
    scores = (
        fixed(DATA) * (precision(plain, DATA) @ (DATA.y - plain.predict(population=True)).to_numpy())[:, None]
    )
    sums = pd.DataFrame(scores).groupby(DATA.g).sum().to_numpy()
    fit = ab.mixed(plain.formula, DATA, weights="w", vcov="HC0", cluster="g")
    assert_close(fit.vcov, plain.vcov @ sums.T @ sums @ plain.vcov * 30 / 29)
    assert fit.anova(2)["df_residual"].tolist() == [29, 29]


@pytest.mark.parametrize("ratio", [1.0, 1e3, 1e7])
def test_balanced_design_gives_the_anova_estimates_at_any_ratio(ratio):
    random = np.random.default_rng(1)
    y = ratio * random.normal(size=(20, 1)) + random.normal(size=(20, 5))
    fit = ab.mixed("y ~ (1 | g)", {"y": y.ravel(), "g": np.repeat(range(20), 5)})
    within = y.var(axis=1, ddof=1).mean()
    assert_close(
        fit.variance_components()["sd"] ** 2, [y.mean(axis=1).var(ddof=1) - within / 5, within], rtol=1e-6
    )
    assert_close(fit.tidy()["df"], [19], rtol=1e-5)


def test_crossed_effects_far_larger_than_the_noise():
    random = np.random.default_rng(2)
    y = 1e3 * (random.normal(size=(15, 1)) + random.normal(size=14)) + random.normal(size=(15, 14))
    a, b = np.indices(y.shape).reshape(2, -1)
    within = np.square(y - y.mean(axis=0) - y.mean(axis=1, keepdims=True) + y.mean()).sum() / (14 * 13)
    want = [y.mean(axis=1).var(ddof=1) - within / 14, y.mean(axis=0).var(ddof=1) - within / 15, within]
    fit = ab.mixed("y ~ (1 | a) + (1 | b)", {"y": y.ravel(), "a": a, "b": b})
    assert_close(fit.variance_components()["sd"] ** 2, want, rtol=1e-5)


def test_nested_factors_need_no_dense_block():
    rows, random = np.arange(8000), np.random.default_rng(3)
    data = {"a": rows // 8, "b": rows // 2 % 4}
    data["y"] = sum(random.normal(size=8000)[rows // size] for size in (8, 2, 1))
    pattern = ab.mixed("y ~ (1 | a/b)", data).effects.posterior.factor.pattern
    assert pattern.dense_size < 10
    assert len(pattern.rows) <= 9000


def test_the_search_leaves_a_saddle_and_owns_up_to_a_slope_without_end():
    def saddle(point):
        return (point[0] ** 2 - 1) ** 2 + point[1] ** 2, np.array(
            [4 * point[0] * (point[0] ** 2 - 1), 2 * point[1]]
        )

    found = minimise(lambda point: (saddle, point), np.zeros(2))
    assert found.converged
    assert_close(np.abs(found.point), [1, 0], atol=1e-7)
    assert not minimise(lambda point: (lambda at: (at[0], np.ones(1)), point), np.zeros(1)).converged
