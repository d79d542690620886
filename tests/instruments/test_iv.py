import pickle

import numpy as np
import pandas as pd
import pytest
from support import assert_close, data_path, dataset, reference, run

import abline as ab

CASES = {name: case for name, case in reference("instruments").items() if "formula" in case}
DEMAND = "Q ~ P + D | D + F + A"
weak_allowed = pytest.mark.filterwarnings("ignore:The instruments are weak")


def table_of(name):
    data = dataset(name)
    return data.assign(w=1 + (data.index + 1) % 3, id=(data.index + 1) % 12)


def simulated(rows=300, strength=1.0, seed=0, leak=0.0):
    z1, z2, z3, w, u, v, noise = np.random.default_rng(seed).normal(size=(7, rows))
    x, other = strength * (z1 + z2) + w + u + v, z3 - z1 + u + noise
    columns = {"y": x + w + u + leak * z2, "x": x, "other": other, "w": w, "z1": z1, "z2": z2, "z3": z3}
    return pd.DataFrame(columns | {"g": np.arange(rows) % 15})


@weak_allowed
@pytest.mark.parametrize("name", CASES)
def test_against_ivreg(name):
    want = CASES[name]
    data = table_of(want["data"])
    fit = ab.iv(want["formula"], data, weights=want.get("weights"))
    assert list(fit.coef.keys()) == want["names"]
    assert_close([fit.coef, fit.se], [want["coef"], want["se"]])
    keys = ("sigma", "r2", "adj_r2", "statistic")
    assert_close([fit.glance()[key] for key in keys], [want[key] for key in keys])
    assert_close(fit.predict(data.iloc[want["rows"]]), want["fitted"])
    tests = fit.diagnostics()
    found, expected = np.column_stack([tests["statistic"], tests["p_value"]]), np.array(want["tests"], float)
    shared = slice(-1 if name == "origin" else None)  # without an intercept AER still centres Sargan's R²
    assert_close(found[shared], expected[shared], rtol=1e-7)
    for key, options in {"HC0": {}, "HC1": {}, "HAC": {"lags": 2}}.items():
        assert_close(fit.with_vcov(key, **options).se, want[key])
    assert_close(fit.with_vcov("HC0", cluster="id").se, want["cluster"])
    assert_close(fit.with_vcov("HC1").diagnostics()["statistic"][:-1], want["robust_tests"], rtol=1e-7)
    assert_close(fit.with_vcov("HC1").with_vcov("classical").diagnostics()["statistic"], tests["statistic"])


def test_hansen_j_is_the_two_step_criterion():
    data = simulated()
    fit = ab.iv("y ~ x + w | w + z1 + z2 + z3", data, vcov="HC3")
    x, z = (np.column_stack([np.ones(300), data[names]]) for names in (["x", "w"], ["w", "z1", "z2", "z3"]))
    root = np.linalg.inv(np.linalg.cholesky((z.T * fit.residuals**2) @ z))
    assert_close(fit.diagnostics()["statistic"][-1], np.linalg.lstsq(root @ z.T @ x, root @ z.T @ data.y)[1])


@weak_allowed
@pytest.mark.parametrize("strength", [1.0, 0.15, 0.06, 0.0])
@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "g"}, {"lags": 3}])
def test_anderson_rubin_inverts_the_test_of_the_reduced_form(strength, options):
    data = simulated(strength=strength, seed=1)
    found = ab.iv("y ~ x + w | w + z1 + z2", data, **options).anderson_rubin(0.9)

    def p_value(slope):
        fit = ab.lm("e ~ w + z1 + z2", data.assign(e=data.y - slope * data.x), **options)
        return fit.test("z1 = 0", "z2 = 0").p_value

    for end in filter(np.isfinite, [*found["lower"], *found["upper"]]):
        assert_close(p_value(end), 0.1, rtol=1e-7)
    for slope in (-1e5, 0.0, 1.0, 2.0, 1e5):
        assert ((found["lower"] < slope) & (slope < found["upper"])).any() == (p_value(slope) > 0.1)


@weak_allowed
@pytest.mark.parametrize("options", [{}, {"vcov": "HC3"}, {"cluster": "g"}, {"lags": 3}])
def test_tidy_gives_anderson_rubin_when_the_instruments_are_weak(options):
    data = simulated(strength=0.15, seed=1)
    fit = ab.iv("y ~ x + w | w + z1 + z2", data, **options)
    table, found = fit.tidy(0.9), fit.anderson_rubin(0.9)
    assert_close([table["conf_low"][1], table["conf_high"][1]], [found["lower"][0], found["upper"][-1]])
    assert_close(table["p_value"][1], ab.lm("y ~ w + z1 + z2", data, **options).test("z1", "z2").p_value)
    strong = ab.iv("y ~ x + w | w + z1 + z2", simulated(strength=1.0, seed=1), **options).tidy()
    assert_close(strong["conf_low"] + strong["conf_high"], 2 * strong["estimate"])


def test_anderson_rubin_with_two_endogenous_columns_profiles_the_other():
    from scipy import optimize, stats

    data = simulated()
    fit = ab.iv("y ~ x + other + w | w + z1 + z2 + z3", data)
    found = fit.anderson_rubin()

    def statistic(other):
        errors = data.y - found["upper"][0] * data.x - other * data.other
        return (
            3
            * ab.lm("e ~ w + z1 + z2 + z3", data.assign(e=errors))
            .test("z1 = 0", "z2 = 0", "z3 = 0")
            .statistic
        )

    assert list(found["term"]) == ["x", "other"]
    assert_close(optimize.minimize_scalar(statistic).fun, 2 * stats.f.ppf(0.95, 2, 295), rtol=1e-6)
    with pytest.raises(ab.AblineError, match="classical"):
        fit.with_vcov("HC1").anderson_rubin()


def test_weak_instruments_warn_and_show_the_set():
    with pytest.warns(ab.AblineWarning, match="weak"):
        fit = ab.iv("Q ~ P + D | D + A", dataset("Kmenta"))
    assert "unbounded" in str(fit)
    concern = fit.check().concerns[0]
    assert (concern.code, concern.terms, concern.call) == ("weak_instruments", ["P"], "fit.anderson_rubin()")


@weak_allowed
def test_every_result_under_weak_instruments_says_which_test_it_gives():
    fit = ab.iv("y ~ x + w | w + z1 + z2", simulated(strength=0.15, seed=1))
    printed, tidy = fit.summary_blocks()[2], fit.tidy()
    for column in ("p_value", "conf_low", "conf_high"):
        assert_close(printed[column], tidy[column])
    assert np.isnan(tidy["statistic"][1])
    for result in (tidy, fit.test("x"), fit.anova(), fit.slopes(), fit.bootstrap(50), ab.table(fit)):
        assert any("instruments are weak" in note for note in result.notes)


@weak_allowed
def test_an_unbounded_interval_is_drawn_across_the_plot():
    axes = ab.iv("Q ~ P + D | D + A", dataset("Kmenta")).plot("coefficients").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["P (unbounded)", "D"]


@weak_allowed
@pytest.mark.parametrize("options", [{}, {"cluster": "g"}])
def test_a_saved_fit_keeps_anderson_rubin(options, tmp_path):
    fit = ab.iv("y ~ x + w | w + z1 + z2", simulated(strength=0.15, seed=1), **options)
    loaded = ab.load(fit.save(tmp_path / "m.json"))
    pd.testing.assert_frame_equal(loaded.tidy(0.9).to_pandas(), fit.tidy(0.9).to_pandas())
    assert loaded.test("x").notes == fit.test("x").notes


def test_invalid_instruments_are_a_concern_and_empty_the_set():
    assert not ab.iv("y ~ x + w | w + z1 + z2", simulated()).check().concerns
    fit = ab.iv("y ~ x + w | w + z1 + z2", simulated(leak=1.0))
    assert fit.check().concerns[0].code == "invalid_instruments"
    assert np.isnan(fit.anderson_rubin()["lower"]).all()


@pytest.mark.parametrize("weights", [None, "w"])
def test_deletion_statistics_are_those_of_refits(weights):
    data = table_of("Kmenta")
    fit = ab.iv(DEMAND, data, weights=weights)
    table, changes, unit_se = fit.augment(), fit.dfbetas(), np.asarray(fit.se) / fit.glance()["sigma"]
    for row in (0, 7, 19):
        other = fit.without([row])
        shift, sigma = np.asarray(fit.coef) - np.asarray(other.coef), other.glance()["sigma"]
        assert_close([changes[term][row] for term in changes], shift / unit_se / sigma)
        assert_close(table["cooks_d"][row], shift @ np.linalg.solve(fit.vcov, shift) / 3, rtol=1e-7)
        assert_close(
            table["student_residual"][row] * sigma, table["std_residual"][row] * fit.glance()["sigma"]
        )


def test_offsets_units_and_chunks_cost_nothing(chunk_rows):
    data = simulated().round(3)
    want = ab.iv("y ~ x + w | w + z1 + z2", data, vcov="HC1")
    chunk_rows(64)
    moved = data.assign(x=(data.x * 1000).round() + 1e9, w=data.w * 1e-20, z1=(data.z1 * 1000).round() - 1e12)
    fit = ab.iv("I(y + z3) ~ x + w + offset(z3) | w + z1 + z2", moved, vcov="HC1")
    assert_close(np.array([fit.coef, fit.se])[:, 1:] * [1000, 1e-20], np.array([want.coef, want.se])[:, 1:])
    assert_close(fit.diagnostics()["statistic"], want.diagnostics()["statistic"], rtol=1e-7)
    assert_close(fit.anderson_rubin()["upper"] * 1000, want.anderson_rubin()["upper"])


def test_a_cubic_in_the_year_is_fitted():
    data = simulated().assign(year=2000 + np.arange(300) % 20)
    raw = ab.iv("y ~ x + year + I(year^2) + I(year^3) | . - x + z1 + z2", data)
    want = ab.iv("y ~ x + poly(year, 3) | . - x + z1 + z2", data)
    assert_close([raw.coef["x"], raw.se["x"], *raw.fitted], [want.coef["x"], want.se["x"], *want.fitted])


@weak_allowed
def test_factors_of_many_levels_on_either_side():
    data = simulated(900)
    fit = ab.iv("y ~ x + factor(g) | factor(g) + z1", data, vcov="HC0")
    dummies = pd.concat([data, pd.get_dummies(data.g, prefix="d", drop_first=True, dtype=float)], axis=1)
    names = " + ".join(f"d_{k}" for k in range(1, 15))
    want = ab.iv(f"y ~ x + {names} | {names} + z1", dummies, vcov="HC0")
    assert_close([fit.coef, fit.se], [want.coef, want.se])
    chosen = data.assign(h=np.where(data.z3 > 0, data.g, data.index // 60))
    endogenous = ab.iv("y ~ factor(h) | factor(g)", chosen)
    x, z = (np.column_stack([np.ones(900), chosen[k].to_numpy()[:, None] == np.arange(1, 15)]) for k in "hg")
    assert_close(endogenous.fitted, x @ np.linalg.solve(z.T @ x, z.T @ chosen.y))


def test_aliases_and_instruments_under_other_names():
    data = dataset("Kmenta").assign(twice=lambda d: 2 * d.P)
    want = ab.iv(DEMAND, data)
    with pytest.warns(ab.AblineWarning, match="twice is a multiple of P"):
        fit = ab.iv("Q ~ P + twice + D | I(3 * D) + F + A + I(F + A)", data)
    assert_close(np.delete([fit.coef, fit.se], 2, axis=1), [want.coef, want.se])
    assert_close(fit.diagnostics()["statistic"], want.diagnostics()["statistic"])
    assert_close(fit.interval(data)["upper"], want.interval(data)["upper"])
    assert_close(ab.iv("Q ~ D | P | F + A", data).coef["P"], want.coef["P"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Q ~ P + D", "after a bar"),
        ("Q ~ P + D | F", r"2 endogenous columns \(P and D\), but 1 excluded instrument \(F\)"),
        ("Q ~ P + D | D + I(2 * D)", "0 excluded instruments, not counting"),
        ("Q ~ D | D + F", "No predictor is endogenous"),
        ("Q ~ P | 0 + F", "intercept"),
        ("Q ~ P | F + offset(A)", "offset"),
        ("Q ~ I(A %% 2) | I(A > 10)", "not identified"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.iv(formula, dataset("Kmenta"))


def test_nested_fits_bootstrap_pickle_and_command():
    data = simulated()
    small, large = (ab.iv(f"y ~ {right} | w + z1 + z2", data) for right in ("x", "x + w"))
    assert_close(ab.anova(small, large)["p_value"][1], large.tidy()["p_value"][2])
    assert_close(large.bootstrap(40)["std_error"], large.se, rtol=0.4)
    assert str(pickle.loads(pickle.dumps(large.with_vcov("HC1")))) == str(large.with_vcov("HC1"))
    assert "Wu–Hausman" in run("iv", DEMAND, data_path("Kmenta")).stdout
