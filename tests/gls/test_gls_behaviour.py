import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from support import assert_close, data_path, dataset, run

import abline as ab

DATA = dataset("grouped").dropna().reset_index(drop=True)
TIMED = {"correlation": "ar1", "group": "g", "time": "t"}


def series(rho, groups=40, rows=8, seed=0):
    random = np.random.default_rng(seed)
    e = random.normal(size=(groups, rows))
    for t in range(1, rows):
        e[:, t] = rho * e[:, t - 1] + np.sqrt(1 - rho**2) * e[:, t]
    g, t = np.indices(e.shape).reshape(2, -1)
    x = random.normal(size=e.size)
    return pd.DataFrame({"y": 10 + x + e.ravel(), "x": x, "g": g, "t": t, "e": e.ravel()})


@pytest.mark.parametrize("options", [TIMED, {"correlation": "exchangeable", "group": "g"}])
def test_against_dense_algebra(options):
    fit = ab.gls("series ~ x", DATA, variance="a", weights="w", **options)
    lags = np.abs(np.subtract.outer(*[DATA.t.to_numpy()] * 2))
    same = np.equal.outer(*[DATA.g.to_numpy(object)] * 2)
    sd = fit.sigma * fit.variances.ratios[pd.factorize(DATA.a, sort=True)[0]] / np.sqrt(DATA.w.to_numpy())
    v = same * fit.glance()["rho"] ** (lags if "time" in options else lags > 0) * np.outer(sd, sd)
    x, y = np.column_stack([np.ones(len(DATA)), DATA.x]), DATA.series.to_numpy()
    solved, rest = np.linalg.solve(v, x), np.linalg.solve(v[1:, 1:], x[1:])
    assert_close(fit.vcov, np.linalg.inv(x.T @ solved))
    assert_close(np.sum(fit.normalised_residuals**2), len(y) - 2)
    change = np.asarray(fit.coef) - np.linalg.solve(x[1:].T @ rest, rest.T @ y[1:])
    assert_close(fit.augment()["cooks_d"][0], change @ np.linalg.solve(fit.vcov, change) / 2, rtol=1e-6)
    sums = pd.DataFrame(solved * fit.residuals[:, None]).groupby(DATA.g).sum().to_numpy()
    assert_close(fit.with_vcov("HC0", cluster="g").vcov, fit.vcov @ sums.T @ sums @ fit.vcov * 30 / 29)


def test_no_structure_is_least_squares():
    fit, plain = (
        ab.gls("y ~ x + a", DATA, weights="w", vcov="HC3"),
        ab.lm("y ~ x + a", DATA, weights="w", vcov="HC3"),
    )
    assert_close([fit.coef, fit.se], [plain.coef, plain.se])
    assert_close(fit.augment()["cooks_d"], plain.augment()["cooks_d"])


def test_exchangeable_is_a_random_intercept():
    fit, same = (
        ab.gls("y ~ x", DATA, correlation="exchangeable", group="g"),
        ab.mixed("y ~ x + (1 | g)", DATA),
    )
    assert_close(
        [fit.loglik, fit.glance()["rho"], *fit.se.values()],
        [same.loglik, same.glance()["icc"], *same.se.values()],
        rtol=1e-6,
    )


def test_row_order_chunks_and_arrays_change_nothing(chunk_rows):
    plain, ordered = ab.gls("series ~ x", DATA, **TIMED), DATA.sort_values(["g", "t"])
    chunk_rows(29)
    fit = ab.gls(
        "series ~ x", ordered, correlation="ar1", group=ordered.g.to_numpy(), time=ordered.t.to_numpy()
    )
    assert_close(
        pickle.loads(pickle.dumps(fit)).normalised_residuals,
        plain.normalised_residuals[ordered.index],
        rtol=1e-6,
    )
    assert_close(ab.gls("series ~ x", ordered, **fit.options()).loglik, plain.loglik)


@pytest.mark.parametrize("step", [2, 0.1])
def test_a_negative_correlation_is_found_on_any_even_grid(step):
    data = series(-0.6)
    found = ab.gls("y ~ x", data.assign(t=2000 + step * data.t), **TIMED).glance()
    assert_close(
        [found["step"], found["rho_step"]], [step, ab.gls("y ~ x", data, **TIMED).glance()["rho"]], rtol=1e-6
    )
    assert found["rho_step"] < -0.5


def test_standard_deviations_a_million_times_apart():
    data = series(0.0).assign(kind=lambda d: d.g % 2, y=lambda d: d.x + d.e * 1e6 ** (d.g % 2))
    fit, quiet = ab.gls("y ~ x", data, variance="kind"), ab.lm("y ~ x", data[data.kind == 0])
    assert_close([fit.coef, fit.se], [quiet.coef, quiet.se], rtol=1e-4)


def test_few_groups_are_tested_as_their_means_would_be():
    random, g = np.random.default_rng(0), np.repeat(np.arange(4), 10)
    data = pd.DataFrame({"x": g % 2, "g": g, "y": random.normal(size=4)[g] + random.normal(size=40)})
    fit, means = (
        ab.gls("y ~ x", data, correlation="exchangeable", group="g"),
        ab.lm("y ~ x", data.groupby("g").mean()),
    )
    assert_close(fit.tidy()["df"], [2, 2], rtol=1e-4)
    assert_close(fit.anova()["p_value"], means.tidy()["p_value"][1], rtol=1e-4)
    assert_close(fit.interval({"x": [1]})["upper"], means.interval({"x": [1]})["upper"], rtol=1e-4)


def test_two_variances_give_welchs_test():
    random = np.random.default_rng(0)
    a, b = random.normal(size=5) * 3, random.normal(size=30)
    fit = ab.gls("y ~ g", {"y": [*a, *b], "g": ["a"] * 5 + ["b"] * 30}, variance="g")
    want = ttest_ind(b, a, equal_var=False)
    assert_close([fit.tidy()["df"][1], fit.tidy()["p_value"][1]], [want.df, want.pvalue], rtol=1e-4)


def test_prediction_intervals_follow_the_variance():
    by_level = ab.gls("series ~ x", DATA, variance="a")
    table = by_level.interval({"x": [0.0, 0.0], "a": ["q", "r"]}, "prediction")
    assert table["upper"][0] - table["lower"][0] > 3 * (table["upper"][1] - table["lower"][1])
    assert len(by_level.interval({"x": [0.0]})) == 1
    fit = ab.gls("growth ~ t", DATA, variance="power")
    found, (row, mean) = (
        fit.glance(),
        (fit.interval({"t": [15]}, kind) for kind in ("prediction", "confidence")),
    )
    critical = (mean["upper"] - mean["estimate"]) / np.sqrt([1, 15] @ fit.vcov @ [1, 15])
    extra = np.sqrt((row["upper"] - row["estimate"]) ** 2 - (mean["upper"] - mean["estimate"]) ** 2)
    assert_close(extra, critical * found["sigma"] * row["estimate"] ** found["power"])


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ x", {"correlation": "ar2"}, "must be None, 'ar1', 'exchangeable'"),
        ("y ~ x", {"group": "g"}, "give correlation="),
        ("y ~ x", {"time": "t"}, "time= is for"),
        ("y ~ x", {"correlation": "exchangeable"}, "needs group="),
        ("y ~ x", {"correlation": "ar1", "time": "t"}, "have the same t. If they are of different series"),
        ("y ~ x", {"correlation": "ar1", "time": "a"}, "must be numeric"),
        ("y ~ x", {"correlation": "ar1", "group": np.arange(len(DATA))}, "has one row"),
        ("y ~ g", {"correlation": "exchangeable", "group": "g"}, "already fit each level"),
        ("z ~ x", {"correlation": "exchangeable", "group": "g"}, "did not converge"),
        ("y ~ x", {"variance": "g"}, "only one of g01"),
        ("y ~ 1", {"variance": "power"}, "all alike"),
        ('ifelse(a == "r", 1, y) ~ a', {"variance": "a"}, "level r of a tends to zero"),
    ],
)
def test_refusals(formula, options, cause):
    with pytest.raises(ab.AblineError, match=cause):
        ab.gls(formula, DATA, **options)


def test_doubtful_fits_say_so():
    walk = series(0.0, 1, 200).assign(y=lambda d: d.e.cumsum().cumsum())
    with pytest.warns(ab.AblineWarning, match="at its limit of 1"):
        ab.gls("y ~ x", walk, correlation="ar1")
    with pytest.warns(ab.AblineWarning, match="both signs"):
        ab.gls("flat ~ x", DATA, variance="power")


def test_structures_that_are_not_nested():
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(
            ab.gls("y ~ x", DATA, **TIMED), ab.gls("y ~ x + z", DATA, correlation="exchangeable", group="g")
        )
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(ab.gls("y ~ x", DATA, variance="a"), ab.gls("y ~ x + z", DATA, variance="b"))


def test_the_bootstrap_resamples_whole_series():
    fit = ab.gls("y ~ x", series(0.7, 25), **TIMED)
    table = fit.bootstrap(60)
    assert "25 clusters" in table.notes[0]
    assert len(table.notes) == 1
    assert_close(table["std_error"], fit.with_vcov(cluster="g").se, rtol=0.25)
    with pytest.raises(ab.AblineError, match="no groups to resample"):
        ab.gls("y ~ x", DATA, correlation="ar1").bootstrap()


@pytest.mark.parametrize(
    ("response", "options", "code"),
    [
        ("y", {"correlation": "exchangeable", "group": "g"}, "autocorrelation"),
        ("I(10 + 3 * x + e * (10 + 3 * x) / 10)", TIMED, "heteroscedasticity"),
        ("I(y + 15 * (g == 2 & t == 3))", TIMED, "outlier"),
    ],
)
def test_the_advice_of_check_mends_the_fault(response, options, code):
    data = series(0.7, 60).assign(x=lambda d: d.x.clip(-2.5, 2.5))
    fit = ab.gls(f"{response} ~ x", data, **options)
    first = fit.check().concerns[0]
    assert (first.code, list(first.rows)) == (code, [19] * (code == "outlier"))
    assert not eval(first.call, {"ab": ab, "fit": fit, "data": data}).check().concerns  # noqa: S307


def test_the_autocorrelation_plot_shows_the_whitening():
    before, after = (
        panel.marks[-1].y[0]
        for panel in ab.gls("y ~ x", series(0.7), **TIMED).chart("autocorrelation").panels
    )
    assert before > 0.6
    assert abs(after) < 0.1


def test_command():
    options = ("--correlation", "ar1", "--group", "g", "--time", "t", "--variance", "a", "--format", "json")
    found = json.loads(run("gls", "series ~ x", data_path("grouped"), *options).stdout)
    assert_close(found["fit"]["rho"], ab.gls("series ~ x", DATA, variance="a", **TIMED).glance()["rho"])
