import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.likelihood.solve import solve
from abline.models.gam import reml
from abline.models.gam.significance import _mixture_tail

R = reference("smoothers")


def every(values):
    values = values[~np.isnan(values)]
    return values[:: -(-len(values) // 25)]


def wave(rows=200, seed=0, turns=1):
    random = np.random.default_rng(seed)
    x, z = random.uniform(size=(2, rows))
    y = np.sin(2 * np.pi * turns * x) + 0.3 * random.normal(size=rows)
    return {"x": x, "z": z, "g": np.resize(["a", "b", "c"], rows), "y": y}


def mended(fit, data, code):
    finding = fit.check()[code]
    assert finding.status == "concern"
    return eval(finding.call, {"ab": ab, "data": data, "fit": fit})  # noqa: S307


@pytest.mark.parametrize("case", R["gam"], ids=lambda case: f"{case['formula']} {case['family']}")
def test_agrees_with_mgcv(case):
    data = dataset(case["data"])
    fit = ab.gam(case["formula"], data, case["family"], weights=case["weights"])
    found, tests, plain = fit.glance(), fit.smooths(), len(case["coef"])
    assert_close(np.asarray(fit.coef)[:plain], case["coef"], rtol=1e-5)
    assert_close(np.asarray(fit.se)[:plain], case["se"], rtol=1e-5)
    assert_close([tests["edf"], tests["df"]], [case["edf"], case["df"]], rtol=1e-4)
    assert_close(fit.dispersion, case["dispersion"], rtol=1e-6)
    for name in ("adj_r2", "deviance_explained", "loglik"):
        assert_close(found[name], case[name], rtol=1e-6)
    assert_close(every(fit.fitted), case["fitted"], rtol=1e-5)
    assert_close(every(fit.augment()["leverage"]), case["leverage"], rtol=1e-4)
    # mgcv's statistic and AIC depend a little on its basis, and its p-values are good to about 1e-6.
    assert_close(tests["statistic"], case["statistic"], rtol=0.08)
    assert_close(tests["p_value"], case["p_value"], rtol=1e-3, atol=2e-6)
    assert_close(found["aic"], case["aic"], rtol=0, atol=0.7)

    used = data[~np.isnan(fit.fitted)]
    new, moved = used[:3].astype({case["moved"]: float}), used[case["moved"]]
    new.loc[new.index[:2], case["moved"]] = moved.min() * 0.5, moved.max() * 1.2
    band, link = fit.interval(new), fit.distribution.link
    assert_close(link(fit.predict(new)), case["link"], rtol=1e-4)
    se = (link(band["upper"]) - link(band["estimate"])) / stats.t.ppf(0.975, fit.estimates.df)
    assert_close(se, case["link_se"], rtol=1e-4)

    smooth, batch = fit.curves[0].smooth, fit.sample.collect("A test")
    curve = fit.curve(smooth.label, smooth.values(batch))
    for column, name in (("estimate", "term"), ("std_error", "term_se")):
        assert_close(every(curve[column] * smooth.multiplier(batch)), case[name], rtol=1e-4, atol=1e-5)


def test_comparison_concurvity_and_sandwich_agree_with_mgcv():
    data = dataset("Prestige")
    small, large = (ab.gam(f"prestige ~ {x} + s(education)", data) for x in ("income", "s(income)"))
    table = ab.anova(small, large)
    assert_close([table["df"][1], table["statistic"][1]], [R["nested"]["Df"], R["nested"]["F"]], rtol=0.02)
    for name, values in R["concurvity"].items():
        assert_close(large.concurvity()[name], values, rtol=1e-5)
    band = large.with_vcov("HC0").interval()
    se = (band["upper"] - band["estimate"]) / stats.t.ppf(0.975, large.estimates.df)
    assert_close(every(se), R["sandwich"], rtol=0.04)  # mgcv also scales by n / (n - edf)
    with pytest.raises(ab.AblineError, match="not nested"):
        ab.anova(ab.gam("prestige ~ s(women)", data), large)


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", None),
        ("binomial", None),
        ("binomial", "probit"),
        ("quasipoisson", None),
        ("gamma", "log"),
    ],
)
def test_the_criterion_has_exact_derivatives(family, link):
    random = np.random.default_rng(1)
    data = dict(zip("abcdef", random.normal(size=(6, 80)), strict=True))
    data["y"] = random.gamma(2, size=80) if family == "gamma" else random.integers(2, size=80)
    roughness, logs = np.array([[0, 1, 2, 5, 0, 0, 0], [0, 0, 0, 0, 1, 9, 0.0]]), np.array([1.0, 0.5])
    problem = ab.glm("y ~ .", data, family, link).maximum.problem
    maximum = solve(replace(problem, penalty=np.exp(logs) @ roughness))
    criterion = reml.Criterion(maximum, roughness, [logs, logs])

    def at(logs):
        return criterion.examine(logs, criterion.solve(logs, maximum))

    here = at(logs)
    for k, step in enumerate(1e-2 * np.eye(2)):
        above, below = at(here.logs + step), at(here.logs - step)
        assert_close((above.value - below.value) / 2e-2, here.gradient[k], rtol=2e-4)
        assert_close((above.gradient - below.gradient) / 2e-2, here.hessian[k], rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("statistic", [0.5, 8, 90])
def test_the_tail_of_the_mixture(statistic):
    larger = (1.6 + 0.8) / 2

    def density(t):  # of larger × χ²(1) + (1.6 − larger) × χ²(1)
        a, b = 1 / (4 * larger), 1 / (4 * (1.6 - larger))
        return 2 * np.sqrt(a * b) * np.exp(-2 * a * t) * special.i0e((b - a) * t)

    want = sum(
        integrate.quad(lambda t: density(t) * stats.chi2.sf(statistic - t, 3), *ends, epsabs=0)[0]
        for ends in ((0, statistic), (statistic, np.inf))
    )
    assert_close(_mixture_tail(statistic, 4, 0.6, np.inf), want, rtol=1e-6)


def test_bands_cover_and_a_null_term_is_seldom_significant():
    covered, p_values = [], []
    for seed in range(40):
        data = wave(150, seed)
        fit, truth = ab.gam("y ~ s(x) + s(z)", data), np.sin(2 * np.pi * data["x"])
        band = fit.interval()
        covered.append(np.mean((band["lower"] < truth) & (truth < band["upper"])))
        p_values.append(fit.smooths()["p_value"][1])
    assert 0.93 < np.mean(covered) < 0.99
    assert np.mean(np.less(p_values, 0.05)) < 0.14


def test_without_curves_it_is_lm():
    data = dataset("Prestige")
    fit, plain = (model("prestige ~ income + type", data) for model in (ab.gam, ab.lm))
    assert_close([fit.coef, fit.se], [plain.coef, plain.se])
    assert_close(fit.glance()["aic"], plain.glance()["aic"])


def test_units_offsets_chunks_and_pickling_change_nothing(chunk_rows):
    data = wave()
    data["z"] = np.round(30 * data["z"])
    plain = ab.gam("y ~ s(x) + z + I(z^2) + I(z^3)", data)
    chunk_rows(64)
    moved = {"x": 1.7e9 + 1e5 * data["x"], "z": data["z"] + 2000, "y": 1e4 + data["y"] / 100}
    fit = pickle.loads(pickle.dumps(ab.gam("y ~ s(x) + z + I(z^2) + I(z^3)", moved)))
    assert_close((fit.predict(moved) - 1e4) * 100, plain.fitted, rtol=0, atol=1e-6)
    assert_close(fit.anova()["statistic"][2:], plain.anova()["statistic"][2:], rtol=1e-5)


def test_a_very_skewed_variable_and_a_nearly_exact_fit():
    random = np.random.default_rng(2)
    x = np.exp(3 * random.normal(size=400))
    fit = ab.gam("y ~ s(x)", {"x": x, "y": np.log1p(x) + 0.1 * random.normal(size=400)})
    assert fit.glance()["adj_r2"] > 0.95
    line = ab.gam("y ~ s(x)", {"x": np.log(x), "y": np.log(x) + 1e-9 * random.normal(size=400)})
    assert_close(line.glance()["sigma"], 1e-9, rtol=0.1)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ s(x) - 1 + g", ["ga", "gb", "gc"]),
        ("y ~ 0 + (s(x) + z)", ["z"]),
        ("y ~ s(x, bs = 'cr') + . - g", ["(Intercept)", "z"]),
    ],
)
def test_smooths_leave_the_rest_of_the_formula_alone(formula, names):
    assert list(ab.gam(formula, wave()).coef.keys()) == [*names, *(f"s(x).{k}" for k in range(1, 10))]


@pytest.mark.filterwarnings("ignore:.*far outside the fitted rows")
def test_a_line_beside_its_curve_is_aliased():
    data = wave()
    with pytest.warns(ab.AblineWarning, match=r"s\(x\).9 is a"):
        fit = ab.gam("y ~ x + s(x) + s(z)", data)
    plain = ab.gam("y ~ s(x) + s(z)", data)
    assert_close(
        fit.predict({"x": [0.5, 2], "z": [0.1, 0.2]}), plain.predict({"x": [0.5, 2], "z": [0.1, 0.2]})
    )
    assert_close(fit.smooths()["edf"], plain.smooths()["edf"] - [1, 0], rtol=1e-5)
    assert fit.check()["collinearity"].status == "concern"


@pytest.mark.parametrize(("y", "message"), [("I(0 * x + 0.1)", "is constant"), ("I(2 * x + 1)", "exactly")])
def test_an_exact_fit_says_so(y, message):
    with pytest.warns(ab.AblineWarning, match=message):
        fit = ab.gam(f"{y} ~ s(x)", wave())
    assert not fit.residuals.any()
    assert np.isnan(fit.smooths()["p_value"]).all()
    assert message in repr(fit)
    assert not fit.check().concerns


def test_a_level_of_zero_counts_is_named_and_spoils_nothing_else():
    data = wave(300)
    data["n"] = np.random.default_rng(3).poisson(np.exp(data["y"])) * (data["g"] != "c")
    data["x"] = np.resize(np.repeat(np.linspace(0, 1, 100), 3), 300)
    with pytest.warns(ab.AblineWarning, match="separation: g "):
        fit = ab.gam("n ~ s(x) + g", data, "poisson")
    rest = ab.gam(
        "n ~ s(x) + g", {name: column[data["g"] != "c"] for name, column in data.items()}, "poisson"
    )
    assert fit.coef["gc"] == -np.inf
    assert np.isnan(fit.se["gc"])
    assert_close([fit.coef["gb"], fit.se["gb"]], [rest.coef["gb"], rest.se["gb"]], rtol=1e-4)
    assert fit.check().concerns[0].code == "separation"


@pytest.mark.parametrize("response", ["I(x > 0.5)", "I(abs(x - 0.5) < 0.2)", "I(x > 2)"])
def test_a_separated_binary_response_is_reported(response):
    with pytest.warns(ab.AblineWarning) as caught:
        fit = ab.gam(f"{response} ~ s(x)", wave(), "binomial")
    assert any("separation" in str(warning.message) for warning in caught)
    assert np.isnan(fit.smooths()["p_value"]).all()
    assert fit.check().concerns[0].code == "separation"
    assert "separation" in repr(fit)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(reml, "MOST_STEPS", 1)
    with pytest.warns(ab.AblineWarning, match="did not converge"):
        assert not ab.gam("y ~ s(x)", wave()).glance()["converged"]


def test_few_distinct_values_lower_the_default_k():
    assert "s(carb) has k = 6" in repr(ab.gam("mpg ~ s(carb)", dataset("mtcars")))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(x, z)", "one variable"),
        ("y ~ te(x, z)", "surface"),
        ("y ~ s(x):g", "by = g"),
        ("y ~ s(g)", "must be numeric"),
        ("y ~ s(x, bs = 'tp')", "only basis"),
        ("y ~ s(x, k = 2)", "from 3 to"),
        ("y ~ s(x, df = 4)", "it takes x, k"),
        ("y ~ s(round(3 * x), k = 8)", "k = 4 or less"),
        ("y ~ s(round(x))", "too few for a curve"),
        ("y ~ s(x) + s(x, k = 5)", "twice"),
        ("y ~ s(y)", "also a predictor"),
    ],
)
def test_bad_formulas_are_explained(formula, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.gam(formula, wave())


def test_check_leaves_a_sound_model_alone():
    assert sum(bool(ab.gam("y ~ s(x) + z + g", wave(seed=seed)).check().concerns) for seed in range(10)) <= 1


def test_check_mends_too_few_knots_a_straight_term_and_an_interaction():
    data = wave(400, turns=8)
    assert mended(ab.gam("y ~ s(x) + g", data), data, "nonlinearity").glance()["sigma"] < 0.35
    data = wave()
    assert mended(ab.gam("y ~ x + s(z)", data), data, "nonlinearity").formula == "y ~ s(z) + s(x)"
    data["y"] += 3 * data["x"] * (data["g"] == "a")
    assert mended(ab.gam("y ~ s(x) + g", data), data, "nonlinearity").formula == "y ~ g + s(x, by = g)"


def test_check_shows_concurvity_and_mends_overdispersion():
    data = wave()
    data["w"] = data["x"] ** 2 + data["z"] / 50
    assert ab.gam("y ~ s(x) + s(w)", data).check()["collinearity"].call == "fit.concurvity()"
    data = dataset("airquality")
    assert mended(ab.gam("Ozone ~ s(Temp)", data, "poisson"), data, "overdispersion").glance()["theta"] < 10


def test_overdispersion_comes_first_unless_more_knots_would_take_it_up():
    def concerns(formula, data):
        return [finding.code for finding in ab.gam(formula, data, "poisson").check().concerns]

    found = concerns("Ozone ~ s(Temp) + s(Wind)", dataset("airquality"))
    assert found[0] == "overdispersion"
    assert "influence" not in found
    x = np.linspace(0, 1, 400)
    counts = np.random.default_rng(0).poisson(np.exp(3 + np.sin(30 * x)))
    assert concerns("y ~ s(x, k = 6)", {"x": x, "y": counts})[:2] == ["nonlinearity", "overdispersion"]


def test_sensitivity_says_that_it_leaves_out_the_curves():
    assert "not the curves" in str(ab.gam("y ~ s(x) + z", wave()).sensitivity())


def test_overdispersion_is_that_of_the_glm_when_there_is_no_smooth():
    random = np.random.default_rng(0)
    x = random.uniform(size=300)
    data = {"x": x, "y": random.poisson(np.exp(x)), "times": random.integers(3, 8, 300)}
    ours, theirs = (
        next(f for f in fit("y ~ x", data, "poisson", weights="times").check() if f.code == "overdispersion")
        for fit in (ab.gam, ab.glm)
    )
    assert ours.status == theirs.status == "clear"
    assert ours.statistic == pytest.approx(theirs.statistic)


def test_the_bootstrap_and_clusters_give_about_the_usual_errors():
    fit = ab.gam("y ~ s(x) + z", wave(80))
    assert_close(fit.bootstrap(100)["std_error"][1], fit.se["z"], rtol=0.25)
    assert_close(fit.with_vcov(cluster=np.arange(80) // 2).se["z"], fit.se["z"], rtol=0.3)


def test_the_plots_have_a_panel_and_a_band_for_each_curve():
    fit = ab.gam("y ~ g + s(x, by = g) + s(z)", wave())
    for kind in ("terms", "partial_residual"):
        panels = fit.chart(kind).panels
        assert [panel.y.label for panel in panels] == ["s(x):ga", "s(x):gb", "s(x):gc", "s(z)"]
        assert_close(panels[3].marks[1].upper, fit.curve("s(z)")["upper"])
    assert len(fit.plot(terms="s(z)").axes) == 1


def test_the_command():
    result = run("gam", "lfp ~ s(inc)", data_path("Mroz"), "--family", "binomial", "--format", "json")
    assert json.loads(result.stdout)["smooths"][0]["term"] == "s(inc)"


def test_curves_that_use_up_the_rows_say_so():
    x = np.arange(8.0)
    with pytest.warns(ab.AblineWarning, match="No degrees of freedom"):
        ab.gam("y ~ s(x)", {"x": x, "y": x**3})


@pytest.mark.parametrize(
    "case", [name for name in reference("categories") if "edf" in reference("categories")[name]]
)
def test_every_family_and_link_agrees_with_mgcv(case):
    (family, link), want = case.split(), reference("categories")[case]
    if family == "binomial":
        fit = ab.gam("lfp ~ k5 + s(lwg) + s(inc)", dataset("Mroz"), family, link)
    else:
        fit = ab.gam("Ozone ~ Solar.R + s(Temp) + s(Wind)", dataset("airquality").dropna(), family, link)
    assert_close(fit.fitted, want["fitted"], rtol=1e-3, atol=1e-5)
    found = [fit.glance()["edf"], fit.dispersion, fit.se[1], fit.glance().get("theta", np.nan)]
    assert_close(found, [want[name] for name in ("edf", "scale", "se", "theta")], rtol=2e-3)
