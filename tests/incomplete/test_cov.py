import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support import assert_close, dataset, reference

import abline as ab
from abline.dependence import gaussian_ml as module
from abline.dependence.gaussian_ml import gaussian_ml

R = reference("missing")
NAN = np.nan


def holed(rows, columns, share, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1))
    return np.where(random.random(values.shape) < share, NAN, values)


@pytest.mark.parametrize("missing", ["pairwise", "complete"])
def test_matches_r(missing):
    assert_close(ab.cov(dataset("airquality"), missing=missing).cov, R[missing])


def test_ml_matches_lavaan():
    found = ab.cov(dataset("airquality"), missing="ml")
    assert_close(found.mean, R["ml"]["mean"])
    assert_close(found.cov, R["ml"]["cov"], rtol=1e-7)
    assert "maximum likelihood" in str(found) and found.plot().axes


def test_ml_is_stambaughs_closed_form_on_histories_of_unequal_length():
    values = holed(400, 4, 0)
    starts = [0, 150, 300, 385]
    mean, cov = values[:, :1].mean(axis=0), np.atleast_2d(values[:, 0].var())
    for k, start in enumerate(starts[1:], start=1):
        x, y = np.column_stack([np.ones(400 - start), values[start:, :k]]), values[start:, k]
        solved = np.linalg.lstsq(x, y)[0]
        across = cov @ solved[1:]
        own = np.mean(np.square(y - x @ solved)) + solved[1:] @ across
        mean, cov = (
            np.append(mean, solved[0] + mean @ solved[1:]),
            np.block([[cov, across[:, None]], [across, own]]),
        )
        values[:start, k] = NAN
    found = ab.cov(values, missing="ml")
    assert_close(found.mean, mean, atol=1e-7)
    assert_close(found.cov, cov, atol=1e-7)


def test_loglik_is_the_sum_over_rows_however_they_are_blocked(monkeypatch):
    monkeypatch.setattr(module, "BLOCK_CELLS", 40)
    values = holed(150, 3, 0.3)
    found = gaussian_ml(values, "abc")
    rows = [(row, seen) for row, seen in zip(values, ~np.isnan(values), strict=True) if seen.any()]
    each = [multivariate_normal(found.mean[s], found.cov[np.ix_(s, s)]).logpdf(row[s]) for row, s in rows]
    assert_close(found.loglik, sum(each))
    assert found.rows == len(rows)


def test_ml_ignores_units_and_offsets():
    values, scale = holed(200, 3, 0.2), np.array([1e-9, 1.0, 1e9])
    plain, moved = (ab.cov(v, missing="ml") for v in (values, values * scale + [0, 1e7, 0]))
    assert_close(moved.cov / np.outer(scale, scale), plain.cov, rtol=1e-7)


def test_pairwise_can_be_indefinite_and_ml_cannot():
    x, noise = np.random.default_rng(1).normal(size=(2, 3, 30))
    gap, near = np.full(30, NAN), x + 0.3 * noise
    data = {"a": np.r_[x[0], gap, x[2]], "b": np.r_[near[0], x[1], gap], "c": np.r_[gap, near[1], -near[2]]}
    with pytest.warns(ab.AblineWarning, match="not positive semi-definite"):
        ab.cov(data)
    with pytest.warns(ab.AblineWarning, match="singular"):
        assert np.linalg.eigvalsh(ab.cov(data, missing="ml").cov)[0] > -1e-12


def test_collinear_and_constant_columns_are_named():
    a, b = holed(100, 2, 0.1).T
    with pytest.warns(ab.AblineWarning) as caught:
        found = ab.cov({"a": a, "b": b, "twice": 2 * a, "flat": np.ones(100)}, missing="ml")
    assert "flat" in str(caught[0].message) and "a and twice" in str(caught[1].message)
    assert_close(found.cov[0], [*found.cov[0, :2], 2 * found.cov[0, 0], 0], rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"a": [1.0, 2, 3, 4], "void": [NAN] * 4}, "Every value of void"),
        ({"a": [1.0, 2, 3, NAN, NAN, NAN], "b": [NAN, NAN, NAN, 1, 2, 4]}, "No row has a with b"),
        (
            {"a": [1.0, 2, 4], "b": [1, NAN, 3], "c": [5.0, 1, 2], "d": [0.0, 1, 7]},
            r"4 columns \(a, b, c and d\)",
        ),
        ({"a": [1.0, 2, 4, 3], "rare": [1, NAN, NAN, 2]}, "too few values of rare"),
    ],
)
def test_ml_names_what_it_cannot_estimate(data, words):
    with pytest.raises(ab.AblineError, match=words):
        ab.cov(data, missing="ml")
