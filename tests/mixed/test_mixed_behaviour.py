import json
import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, run

import abline as ab

DATA = dataset("grouped").dropna().reset_index(drop=True)
SLEEP = dataset("sleepstudy")


@pytest.fixture(scope="module")
def sleep():
    return ab.mixed("Reaction ~ Days + (Days | Subject)", SLEEP)


def test_a_variance_at_zero_is_zero_and_leaves_least_squares():
    with pytest.warns(ab.AblineWarning, match="variance of .Intercept. between levels of item is zero"):
        fit = ab.mixed("flat ~ x + (1 | item)", DATA)
    plain = ab.lm("flat ~ x", DATA)
    assert fit.variance_components()["sd"][0] == 0
    assert not fit.random_effects()["(Intercept)"].any()
    for name in ("estimate", "std_error", "p_value"):
        assert_close(fit.tidy()[name], plain.tidy()[name], rtol=1e-7)
    assert "Singular fit" in str(fit)
    assert fit.check()["singular"].call == 'ab.lm("flat ~ x", data)'


def test_a_perfect_correlation_is_named():
    with pytest.warns(ab.AblineWarning, match=r"correlation of .Intercept. and x in school is \+1"):
        fit = ab.mixed("fan ~ x + (x | school)", DATA[["fan", "x", "school"]])
    assert_close(fit.variance_components()["corr"], [np.nan, 1, np.nan], rtol=1e-15)
    assert "(x || school)" in fit.check()["singular"].call


@pytest.mark.parametrize(
    ("written", "same"),
    [
        ("y ~ x + (x || g)", "y ~ (0 + x | g) + x + (1 | g)"),
        ("y ~ (1 | school/item)", "y ~ 1 + ((1 | school) + (1 | school:item))"),
        ("y ~ (1 | g) - 1 + x", "y ~ 0 + x + (1 | factor(g))"),
        ("y ~ x + I(x > 0 | z > 0) + (1 | g) + (1 | g)", "y ~ x + I(x > 0 | z > 0) + (1 | g)"),
    ],
)
def test_spellings(written, same):
    assert_close(ab.mixed(written, DATA).loglik, ab.mixed(same, DATA).loglik, rtol=1e-11)


def test_the_dot_leaves_out_grouping_factors():
    assert list(ab.mixed("y ~ . + (1 | g)", DATA[["y", "x", "g", "z"]]).coef.keys()) == [
        "(Intercept)",
        "x",
        "z",
    ]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ x", "no random term"),
        ("y ~ x | g", "in parentheses"),
        ("y ~ x * (1 | g)", "on its own"),
        ("y ~ (1 | g | item)", "more than one"),
        ("y ~ (0 | g)", "needs effects"),
        ("y ~ (offset(x) | g)", "offset"),
        ("y ~ (1 | gg)", "Did you mean 'g'"),
        ("y ~ (1 | one)", "only one level"),
        ("y ~ (1 | row)", "a level for each"),
        ("y ~ (one | g)", "one is constant"),
        ("y ~ g + (1 | g)", "either a fixed or a random"),
        ("y ~ (g | item)", "limit is 300"),
        ("y ~ (turn | pair)", "cannot be told from the residual"),
        ("z ~ x + (1 | g)", "fit the response exactly"),
        ("one ~ x + (1 | g)", "constant or fitted exactly"),
    ],
)
def test_refusals(formula, cause):
    rows = np.arange(240)
    with pytest.raises(ab.AblineError, match=cause):
        ab.mixed(formula, DATA[:240].assign(one=1.0, row=rows, pair=rows // 2, turn=rows % 2))


def test_components_that_are_not_identified():
    with pytest.warns(ab.AblineWarning, match=r"\(1 \| g\) and \(1 \| twin\) are not identified"):
        fit = ab.mixed("y ~ x + (1 | g) + (1 | twin)", DATA.assign(twin=DATA.g + "b"))
    plain = ab.mixed("y ~ x + (1 | g)", DATA)
    for name in ("estimate", "std_error", "df"):
        assert_close(fit.tidy()[name], plain.tidy()[name], rtol=1e-5)


def test_a_ridge_in_the_likelihood_is_reported():
    # The fixed effect of alone takes up all that its group could say about a variance.
    rows = DATA.assign(alone=DATA.g == "g09")
    with pytest.warns(ab.AblineWarning, match="just as likely"):
        ab.mixed("y ~ alone + (1 | item) + (0 + I(1 * alone) | g)", rows)


def test_a_search_that_is_cut_short_is_an_error(monkeypatch):
    monkeypatch.setattr("abline.numerics.covariance.descent.MOST_ROUNDS", 1)
    with pytest.raises(ab.AblineError, match="did not converge"):
        ab.mixed("y ~ x + (x | g)", DATA)


def test_aliased_columns():
    with pytest.warns(ab.AblineWarning, match="Aliased"):
        fit = ab.mixed("y ~ x + I(2 * x) + z + (1 | g)", DATA)
    plain = ab.mixed("y ~ x + z + (1 | g)", DATA)
    assert_close(fit.tidy()["df"], np.insert(plain.tidy()["df"], 2, np.nan), rtol=1e-6)
    assert_close(fit.loglik, plain.loglik)
    assert_close(fit.anova()["statistic"], np.insert(plain.anova()["statistic"], 1, np.nan), rtol=1e-6)


def test_chunks_pickling_and_zero_weights(chunk_rows):
    formula, kept = "y ~ x + (x | g) + (1 | school:item)", (DATA.g != "g07").to_numpy()
    plain = ab.mixed(formula, DATA[kept])
    chunk_rows(37)
    fit = pickle.loads(pickle.dumps(ab.mixed(formula, DATA, weights=kept * 1.0)))
    assert_close(fit.fitted[kept], plain.fitted, rtol=1e-6)
    assert np.isnan(fit.fitted[~kept]).all()
    assert "g07" not in fit.random_effects("g")["level"]


def test_intervals_widen_from_known_to_new_groups(sleep):
    new = {"Days": [5.0] * 3, "Subject": [308, 1, None]}
    mean, row = (sleep.interval(new, kind) for kind in ("confidence", "prediction"))
    assert mean["upper"][0] - mean["estimate"][0] < (mean["upper"][1] - mean["estimate"][1]) / 3
    assert np.isnan(row["estimate"][2])
    assert_close(sleep.interval({"Days": [5.0]}, "prediction", population=True)["upper"], row["upper"][1])
    assert_close(sleep.interval({"Days": [0.0]}, population=True)["lower"], sleep.tidy()["conf_low"][0])


def test_a_new_groups_mean_on_the_original_scale_allows_for_its_variance():
    fit = ab.mixed("log(Reaction) ~ Days + (1 | Subject)", SLEEP)
    new = {"Days": [3.0], "Subject": [1]}
    want = (
        np.exp(fit.predict(new) + fit.variance_components()["sd"][0] ** 2 / 2) * np.exp(fit.residuals).mean()
    )
    assert_close(fit.predict(new, original_scale=True), want)


def test_shares_of_variance():
    fit = ab.mixed("Reaction ~ Days + (1 | Subject)", SLEEP)
    parts = np.array([np.var(fit.predict(population=True), ddof=1), *fit.variance_components()["sd"] ** 2])
    found = fit.glance()
    assert_close([found["r2_marginal"], found["r2_conditional"]], np.cumsum(parts)[:2] / parts.sum())
    assert_close(found["icc"], parts[1] / parts[1:].sum())


def test_fits_that_are_not_nested():
    for larger in ("y ~ x + z + (1 | item)", "y ~ x + z + a + (x || g)"):
        with pytest.raises(ab.AblineError, match="not nested"):
            ab.anova(ab.mixed("y ~ x + (x | g)", DATA), ab.mixed(larger, DATA))


def test_the_bootstrap_resamples_whole_groups():
    fit = ab.mixed("Reaction ~ 1 + (1 | Subject)", SLEEP)
    means = SLEEP.groupby("Subject").Reaction.mean().to_numpy()
    random = np.random.default_rng(0)
    draws = [means[random.integers(18, size=18)].mean() for _ in range(30)]
    assert_close(fit.bootstrap(30)["std_error"], np.std(draws, ddof=1))


def test_what_would_split_groups_is_refused():
    fit = ab.mixed("y ~ x + (1 | g) + (1 | item)", DATA)
    with pytest.raises(ab.AblineError, match="item is crossed with g"):
        fit.bootstrap()
    with pytest.raises(ab.AblineError, match="split groups of item"):
        fit.with_vcov(cluster="g")
    with pytest.raises(ab.AblineError, match="rows are correlated"):
        fit.with_vcov("HC3")


def simulated(fault):
    random, g = np.random.default_rng(4), np.repeat(np.arange(60), 5)
    u, x, e = random.normal(size=60), random.normal(size=300), random.normal(size=(60, 5))
    if fault == "autocorrelation":
        e = e @ np.linalg.cholesky(0.7 ** np.abs(np.subtract.outer(range(5), range(5)))).T
    u[3] += 12 * (fault == "random_effects")
    e[1, 2] += 40 * (fault == "outlier")
    x += u[g] * (fault == "between_within")
    e = e.ravel() * np.exp(x / 2 * (fault == "heteroscedasticity")) + x * x * (fault == "nonlinearity")
    return pd.DataFrame({"y": x + u[g] + e, "x": x, "g": g})


@pytest.mark.parametrize(
    "fault",
    [
        None,
        "outlier",
        "nonlinearity",
        "heteroscedasticity",
        "autocorrelation",
        "between_within",
        "random_effects",
    ],
)
@pytest.mark.filterwarnings("ignore:There is no clustered standard error")
def test_check_names_the_fault_and_its_call_runs(fault):
    data = simulated(fault)
    fit = ab.mixed("y ~ x + (1 | g)", data)
    concerns = fit.check().concerns
    assert [concern.code for concern in concerns] == [fault] * bool(fault)
    for concern in concerns:
        assert list(concern.rows) == {"outlier": [7], "random_effects": [15, 16, 17, 18, 19]}.get(fault, [])
        assert eval(concern.call, {"ab": ab, "fit": fit, "data": data}) is not None  # noqa: S307


def test_few_groups():
    fit = ab.mixed("y ~ x + (1 | b) + (x | g)", DATA[["x", "b", "g"]].assign(y=DATA.y + (DATA.b == "k")))
    assert fit.check()["few_groups"].call == 'fit.update("y ~ x + factor(b) + (x | g)")'


def test_plots(sleep):
    kinds = ("residuals", "groups", "observed", "caterpillar", "random_qq")
    assert [len(sleep.chart(kind).panels) for kind in kinds] == [1, 1, 18, 2, 2]
    assert len(sleep.chart("residuals", by="Days").panels) == 10
    panel, effects = sleep.random_effects().chart().panels[0], sleep.random_effects()
    assert list(panel.y.ticks) == effects["level"][np.argsort(effects["(Intercept)"])].tolist()
    assert_close(panel.marks[-1].x, np.sort(effects["(Intercept)"]))


def test_command():
    found = json.loads(
        run("mixed", "y ~ x + (x | g)", data_path("grouped"), "--no-reml", "--format", "json").stdout
    )
    assert_close(found["fit"]["loglik"], ab.mixed("y ~ x + (x | g)", DATA, reml=False).loglik)
    assert [row["group"] for row in found["variance_components"]] == ["g", "g", "Residual"]


def test_a_bare_bar_is_a_random_intercept():
    sleep = dataset("sleepstudy")
    bare, usual = (ab.mixed(f"Reaction ~ {terms}", sleep) for terms in ("1 | Subject", "(1 | Subject)"))
    assert_close(bare.se, usual.se)
    assert_close(bare.update(". ~ . + Days").se, usual.update(". ~ . + Days").se)


def test_strata_are_estimated_weights():
    teeth = dataset("Orthodont")
    fit = ab.mixed("distance ~ age + (1 | Subject)", teeth, variance="Sex")
    _, girls, boys = fit.variance_components()["sd"]
    weights = np.where(teeth.Sex == "Male", (girls / boys) ** 2, 1.0)
    known = ab.mixed(fit.formula, teeth, weights=weights)
    assert_close([fit.coef, fit.se], [known.coef, known.se], rtol=1e-6)
    assert_close(fit.augment()["leverage"], known.augment()["leverage"], rtol=1e-6)
    table = fit.interval(teeth, "prediction")
    assert_close(table["upper"], known.interval(teeth, "prediction", weights=weights)["upper"], rtol=1e-3)
    assert ab.anova(fit.update(variance=None), fit)["df"][1] == 1
    assert_close(fit.random_tests()["loglik"], ab.gls("distance ~ age", teeth, variance="Sex").loglik)


def test_plot_by_group_draws_each_groups_own_line():
    teeth = dataset("Orthodont")
    fit = ab.mixed("distance ~ age + Sex + (age | Subject)", teeth)
    for panel in fit.chart("fit", by="Subject").panels:
        own = fit.fitted[teeth.Subject == panel.title.removeprefix("Subject = ")]
        (line,) = (mark for mark in panel.marks if type(mark).__name__ == "Line")
        assert_close(line.y[[0, -1]], own[[0, -1]])
