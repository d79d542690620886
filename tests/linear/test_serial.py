"""Covariances for a series, and its order in time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import abline as ab


def series(rows=120, seed=0, rho=0.7):
    x, z, y = signal.lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=(3, rows)))
    return pd.DataFrame({"x": x, "z": z, "y": y, "day": pd.date_range("2020-01-01", periods=rows, unit="s")})


DATA = series()
SHUFFLED = DATA.sample(frac=1, random_state=0)
both_kinds = pytest.mark.parametrize("kind", [{"vcov": "HAC"}, {"lags": 4}])


def test_the_default_is_cosines_of_the_prewhitened_scores():
    fit, x = ab.lm("y ~ x + z", DATA, vcov="HAC"), np.column_stack([np.ones(120), DATA.x, DATA.z])
    scores = x * fit.residuals[:, None]
    step = np.linalg.solve(scores.T @ scores, scores[:-1].T @ scores[1:])
    cosines = np.sqrt(2 / 119) * np.cos(np.pi * np.outer(np.arange(1, 10), np.arange(119) + 0.5) / 119)
    root = cosines @ (scores[1:] - scores[:-1] @ step) @ np.linalg.inv(x.T @ x @ (np.eye(3) - step))
    variance, recolour = scores.T @ scores, np.linalg.inv(np.eye(3) - step)
    spent = np.trace(np.linalg.solve(variance, recolour.T @ (variance - step.T @ variance @ step) @ recolour))
    assert_allclose(fit.vcov, root.T @ root * 120 / 9 * 120 / (120 - spent))
    assert_allclose(fit.tidy()["p_value"], 2 * stats.t.sf(abs(fit.tidy()["statistic"]), 9))
    joint, slopes = fit.test("x", "z"), np.asarray(fit.coef)[1:]
    assert joint.df == (2, 8)
    assert_allclose(joint.statistic, slopes @ np.linalg.solve(fit.vcov[1:, 1:], slopes) / 2 * 8 / 9)


def test_a_long_series_gets_its_long_run_variance():
    fit = ab.lm("y ~ 1", series(140_000).drop(columns="day"), vcov="HAC")
    assert_allclose(fit.se, 1 / 0.3 / np.sqrt(140_000), rtol=0.1)


@both_kinds
def test_time_orders_the_rows(kind, chunk_rows):
    want = ab.lm("y ~ x", DATA, **kind).se
    chunk_rows(7)
    assert_allclose(ab.lm("y ~ x", DATA, **kind).se, want)
    fit = ab.lm("y ~ x", SHUFFLED).with_vcov(**kind, time="day")
    assert_allclose(fit.se, want)
    assert_allclose(fit.update("y ~ x", data=SHUFFLED[::-1]).se, want)
    assert_allclose(fit.with_vcov(**kind, time=SHUFFLED.index.to_numpy()).se, want)
    with pytest.warns(ab.AblineWarning, match="not in order of day"):
        assert_allclose(ab.lm("y ~ x", SHUFFLED, **kind).se, want)


@both_kinds
def test_rows_of_one_time_count_as_one(kind):
    panel = ab.lm("y ~ x", pd.concat([DATA] * 3)).with_vcov(**kind, time="day")
    assert_allclose(panel.se, ab.lm("y ~ x", DATA, **kind).se)
    assert "over 120 values of day" in str(panel)


@pytest.mark.parametrize(
    ("change", "time", "message"),
    [
        ({"paid": SHUFFLED.day + pd.Timedelta(days=3)}, None, "none of day and paid"),
        ({"t": "May"}, "t", "t is text"),
        ({"t": [np.nan, *range(119)]}, "t", "t is missing in row"),
        ({"t": np.arange(120) % 3}, "t", "at least 5"),
    ],
)
def test_an_unknown_order_is_refused(change, time, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lm("y ~ x", SHUFFLED.assign(**change)).with_vcov("HAC", time=time)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S"])
def test_dates_left_as_text_order_the_rows(form):
    text, want = SHUFFLED.assign(day=SHUFFLED.day.dt.strftime(form)), ab.lm("y ~ x", DATA, vcov="HAC").vcov
    assert_allclose(ab.lm("y ~ x", text, vcov="HAC", time="day").vcov, want)
    with pytest.warns(ab.AblineWarning, match="not in order of day"):
        assert_allclose(ab.lm("y ~ x", text, vcov="HAC").vcov, want)
