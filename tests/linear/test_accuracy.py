"""Ill-conditioned designs against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from support import assert_close

import abline as ab


def exact_fit(columns, y, weights=None):
    """Coefficients, standard errors, residuals and leverages, by Gauss–Jordan elimination in fractions."""
    x, y = np.array(columns, dtype=object).T, fractions(y)
    weighted = x.T * (1 if weights is None else fractions(weights))
    p = x.shape[1]
    table = np.column_stack([weighted @ x, np.eye(p, dtype=int).astype(object)])
    for k in range(p):
        table[k] = table[k] / table[k, k]
        for row in set(range(p)) - {k}:
            table[row] = table[row] - table[row, k] * table[k]
    inverse = table[:, p:]
    coefficients = inverse @ (weighted @ y)
    residuals = y - x @ coefficients
    variance = (residuals * residuals * (1 if weights is None else fractions(weights))).sum() / (len(y) - p)
    leverage = ((x @ inverse) * weighted.T).sum(axis=1)
    return [
        np.array(part, dtype=float)
        for part in (coefficients, inverse.diagonal() * variance, residuals, leverage)
    ]


def fractions(values):
    return np.array([Fraction(value) for value in np.asarray(values, dtype=float).tolist()], dtype=object)


def polynomial(degree):
    return "y ~ x" + "".join(f" + I(x^{power})" for power in range(2, degree + 1))


@pytest.mark.parametrize(
    ("low", "high", "degree", "noise"),
    [
        (-9, -3, 10, 0.01),
        (0, 20, 5, 1e7),
        (1990, 2020, 4, 1),
        (1.7e9, 1.7e9 + 60, 2, 1),
        (0, 1, 1, 1e-9),
        (1e12, 1e12 + 9, 1, 1),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_polynomials(low, high, degree, noise, weighted, chunk_rows):
    chunk_rows(13)
    random = np.random.default_rng(degree)
    x = random.uniform(low, high, 30)
    data = {"x": x, "y": 2 + (x - low) / (high - low) + noise * random.normal(size=30)}
    weights = random.uniform(0.1, 9, 30) if weighted else None
    fit = ab.lm(polynomial(degree), data, weights=weights)
    coefficients, variances, residuals, leverage = exact_fit(
        [fractions(x) ** k for k in range(degree + 1)], data["y"], weights
    )
    assert_close(fit.coef, coefficients, rtol=1e-12)
    assert_close(fit.se, np.sqrt(variances), rtol=1e-12)
    assert_close(fit.residuals, residuals, atol=1e-11 * np.abs(data["y"]).max(), rtol=0)
    assert_close(fit.augment()["leverage"], leverage, rtol=1e-10)


@pytest.mark.parametrize("closeness", [1e-1, 1e-2, 1e-3, 1e-5, 1e-9])
@pytest.mark.parametrize("copies", [1, 500])
def test_near_dependence_at_any_size(closeness, copies):
    """Between them these take one pass, two, and double-double, with and without a sparse factor."""
    random = np.random.default_rng(3)
    a, e = random.normal(size=(2, 40))
    b, g = a + closeness * random.normal(size=40), np.arange(40) % 10
    y = 1 + 3 * a + 2 * b + g + closeness * e
    data = {name: np.tile(values, copies) for name, values in {"y": y, "a": a, "b": b, "g": g}.items()}
    for formula, dummies in (("y ~ a + b", []), ("y ~ a + b + factor(g)", [g == k for k in range(1, 10)])):
        coefficients, variances, *_ = exact_fit([fractions(c) for c in (np.ones(40), a, b, *dummies)], y)
        fit, p = ab.lm(formula, data), len(coefficients)
        assert_close(fit.coef, coefficients, rtol=5e-12)
        assert_close(fit.se, np.sqrt(variances * (40 - p) / (40 * copies - p)), rtol=5e-12)


@pytest.mark.parametrize(
    "right", ["factor(g) * t", "0 + factor(g) + t", "factor(g) + factor(h) + t:factor(h)"]
)
def test_a_large_offset_beside_sparse_factors(right):
    random = np.random.default_rng(4)
    rows = np.arange(300)
    data = {
        "y": random.normal(size=300),
        "t": random.integers(0, 99, 300) * 1.0,
        "g": rows % 10,
        "h": rows // 25,
    }
    near, far = ab.lm(f"y ~ {right}", data), ab.lm(f"y ~ {right}", data | {"t": data["t"] + 1.7e9})
    assert_close(far.fitted, near.fitted, atol=1e-11)
    assert_close(far.anova()["sum_sq"], near.anova()["sum_sq"], rtol=1e-10)
    assert_close(far.with_vcov("HC3").se[-1], near.with_vcov("HC3").se[-1], rtol=1e-9)


@pytest.mark.parametrize(
    "store", [lambda v: v, np.float32, lambda v: np.array([float(f"{k:.15g}") for k in v])]
)
@pytest.mark.parametrize("offset", [0, 1000])
def test_dependence_is_found_through_the_rounding_of_the_input(store, offset):
    a, b, y = np.random.default_rng(5).uniform(1, 2, (3, 50)) + offset
    data = {"y": y, "a": store(a), "b": store(b), "total": store(a + b)}
    with pytest.warns(ab.AblineWarning, match="total is a combination of a and b"):
        fit = ab.lm("y ~ a + b + total", data)
    assert_close(fit.coef, [*ab.lm("y ~ a + b", data).coef, np.nan])
    assert not np.isnan(fit.predict(data)).any()


def test_exact_dependence_through_functions():
    a, b, y = np.random.default_rng(6).uniform(1, 1.2, (3, 50))
    for right in (
        "log(a) + log(b) + log(a*b)",
        "poly(a, 3) + I(a^2)",
        "a + scale(a)",
        "a + ns(a, 3)",
        "I(a^2) + I((2.54*a)^2)",
    ):
        with pytest.warns(ab.AblineWarning, match="Aliased"):
            assert np.isnan(ab.lm(f"y ~ {right}", {"y": y, "a": a, "b": b}).coef[-1])
