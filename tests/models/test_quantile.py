import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog
from support import assert_close, data_path, dataset, reference, run

import abline as ab
from abline.formula.parser import parse_formula
from abline.models.quantile.model import QuantileModel
from abline.numerics import quantile_simplex, whitened

CASES = {name: case for name, case in reference("quantile").items() if "formula" in case}
PATH = reference("quantile")["path"]


@pytest.fixture(scope="module")
def path():
    return ab.quantile("prestige ~ education + income", dataset("Prestige"), [0.77, 0.23, 0.51], tests="wald")


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_rq(name):
    case = CASES[name]
    fit = ab.quantile(case["formula"], dataset(case["data"]), **case["options"], tests="wald")
    assert_close(fit.coef, case["coef"], rtol=1e-11)
    assert_close(fit.se, case["se"], rtol=1e-6)
    assert_close(fit.tidy()["p_value"], case["p_value"], rtol=1e-5, atol=1e-14)
    if "weights" not in case["options"]:
        assert_close([fit.glance()["deviance"], fit.glance()["aic"]], [case["loss"], case["aic"]])


def awkward(seed, size):
    """Ties in the predictors and the response, piles of zeros, heavy tails and rare levels."""
    random, kind = np.random.default_rng(seed), seed % 4
    width = 1 + seed % min(6, size // 4)
    x = random.normal(size=(width, size)) if kind == 0 else random.integers(0, 3, (width, size)) * 1.0
    y = x.sum(axis=0) + random.standard_t(1 + kind, size)
    y = y if kind < 2 else y.round() * (random.random(size) < (1, 0.4)[kind - 2])
    data = {"y": y} | {f"x{k}": column for k, column in enumerate(x)}
    return data | (
        {"g": np.minimum(random.zipf(1.5, size), 15).astype(str)} if size > 100 and seed % 3 else {}
    )


def test_rank_scores_agree_with_rq_under_one_density():
    want = reference("quantile")["ranks"]
    own = ab.quantile("prestige ~ education + income + women", dataset("Prestige"), 0.87).estimates
    own = replace(own, scores=replace(own.scores, hessian=np.eye(4)))
    tidy, ends = own.tidy(), np.array(want["ends"])
    assert_close([tidy["conf_low"], tidy["conf_high"]], [ends[:, 1], ends[:, 4]])
    assert_close(tidy["p_value"][3], want["one"][0]["pvalue"], rtol=1e-4)
    assert_close(own.test("", np.eye(4)[2:]).statistic, want["two"][0]["Tn"], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
@pytest.mark.parametrize("seed", range(12))
def test_an_interval_holds_the_values_that_the_test_accepts(seed):
    fit = ab.quantile("y ~ .", awkward(seed, (25, 120, 400)[seed % 3]), (0.5, 0.9)[seed % 5 % 2])
    for level in (0.6, 0.95):
        tidy = fit.tidy(level)
        holds_zero = (tidy["conf_low"] <= 0) & (tidy["conf_high"] >= 0)
        assert list(holds_zero) == list(tidy["p_value"] > 1 - level)
    own = fit.test("x0 = 0")
    assert_close(
        [own.conf_low, own.conf_high, own.p_value], [tidy[c][1] for c in ("conf_low", "conf_high", "p_value")]
    )
    for end, side in ((own.conf_low, -1), (own.conf_high, 1)):
        if np.isfinite(end):
            assert fit.test(f"x0 = {end!r}").p_value > 0.05 > fit.test(f"x0 = {end + side * 1e-4!r}").p_value


def test_a_tail_with_too_few_rows_has_no_upper_end():
    with pytest.warns(ab.AblineWarning, match="lie beyond"):
        tidy = ab.quantile("y ~ 1", {"y": np.arange(30.0)}, 0.98).tidy()
    assert tidy["conf_low"][0] == 27 and tidy["conf_high"][0] == np.inf


@pytest.mark.parametrize("size", [1500, 9000])
def test_many_levels_give_the_fit_of_dense_columns(size, monkeypatch):
    random = np.random.default_rng(0)
    g, (x, noise) = random.integers(70, size=size), random.normal(size=(2, size))
    data = {
        "g": g.astype(str),
        "x": x + 1000,
        "twin": 2 * x,
        "y": x + g + noise,
        "w": 1 + random.random(size),
    }
    with pytest.warns(ab.AblineWarning):
        sparse = ab.quantile("y ~ x + twin + g", data, 0.3, weights="w")
        monkeypatch.setattr(whitened, "GROUP_SUMS_SUFFICE", 0)
        dense = ab.quantile("y ~ x + twin + g", data, 0.3, weights="w")
    assert_close([sparse.coef, sparse.se], [dense.coef, dense.se], rtol=1e-7)


def test_a_sandwich_has_walds_intervals():
    fit = ab.quantile("foodexp ~ income", dataset("engel"), vcov="HC0")
    assert_close(fit.tidy()["conf_low"], fit.update(tests="wald").tidy()["conf_low"])


def assert_optimal(data, tau):
    sample = ab.lm("y ~ 1", data).sample.relearn(formula=parse_formula("y ~ ."))
    fit = replace(QuantileModel.of_sample(sample), tau=tau, density=False).fit(sample)
    x, y = sample.collect("A test").x.to_array(), data["y"]
    residuals = y - x @ np.nan_to_num(fit.coef.values())
    dual = linprog(-y, A_eq=x.T, b_eq=(1 - tau) * x.sum(axis=0), bounds=(0, 1))
    assert_close(residuals @ (tau - (residuals < 0)), -dual.fun - (1 - tau) * y.sum(), rtol=1e-10, atol=1e-9)
    assert (fit.residuals == 0).sum() >= fit.estimates.basis.rank


@pytest.mark.parametrize("size", [12, 200, 4500])
@pytest.mark.parametrize("seed", range(8))
def test_is_the_optimum_of_the_linear_program(seed, size):
    assert_optimal(awkward(seed, size), (0.5, 0.25, 0.9, 0.02, 0.5)[seed % 5])


@pytest.mark.parametrize("seed", [4, 5, 10, 11])
def test_pivots_alone_reach_the_optimum(seed, monkeypatch):
    monkeypatch.setattr(
        quantile_simplex, "near_optimum", lambda rows, *_: np.zeros(len(rows.take(slice(1)).z))
    )
    assert_optimal(awkward(seed, 600), 0.4)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_offsets_and_wild_values_cost_nothing(unit):
    data = dataset("engel").round()
    plain = ab.quantile("foodexp ~ income", data, 0.3)
    data.loc[np.argmax(plain.residuals), "foodexp"] = 1e20
    moved = ab.quantile(f"I(foodexp * {unit}) ~ I(income + 1.7e9)", data, 0.3)
    assert_close([moved.coef[1], moved.se[1]], [plain.coef[1] * unit, plain.se[1] * unit], rtol=1e-10)


def test_a_vast_offset_in_the_response_hides_no_residuals():
    data = dataset("engel").assign(y=lambda d: d.foodexp.round() / 2**14)
    plain, moved = (ab.quantile(f"{left} ~ income", data) for left in ("y", "I(y + 1.7e9)"))
    assert_close([moved.glance()["deviance"], *moved.se], [plain.glance()["deviance"], *plain.se], rtol=1e-4)


def test_of_several_optima_the_lowest_is_given_and_noted():
    data = {"y": np.arange(40.0) ** 2, "g": ["a", "b"] * 20}
    fit = ab.quantile("y ~ 0 + g", data)
    assert list(fit.coef) == [18**2, 19**2] and "fit exactly as well" in fit.notes[0]
    assert not ab.quantile("y ~ 0 + g", data, 0.51).notes


def test_weights_are_repeats_and_offsets_are_subtracted():
    data = dataset("engel").assign(w=np.arange(235) % 3)
    fit = ab.quantile("foodexp ~ income + offset(income)", data, weights="w")
    repeated = ab.quantile("foodexp ~ income", data.loc[data.index.repeat(data.w)])
    assert_close(fit.coef, repeated.coef - np.array([0, 1]))
    assert_close(fit.predict(data), repeated.predict(data))


def test_doubtful_standard_errors_are_said_to_be():
    x = np.arange(200.0)
    with pytest.warns(ab.AblineWarning, match="lie exactly on the fit|Too few distinct"):
        fit = ab.quantile("y ~ x", {"y": (x % 7 == 0) * 1.0, "x": x})
    assert list(fit.coef) == [0, 0] and np.isnan(fit.se).values().all()
    with pytest.warns(ab.AblineWarning, match="every row exactly"):
        assert_close(ab.quantile("y ~ x", {"y": 0.1 * x, "x": x}).se, [np.nan] * 2)
    with pytest.warns(ab.AblineWarning, match="beyond this quantile"):
        ab.quantile("foodexp ~ income", dataset("engel"), 0.99)


def test_clusters_of_copies_undo_the_copying():
    random = np.random.default_rng(0)
    x, e = random.normal(size=(2, 1000))
    once = ab.quantile("y ~ x", {"y": x + e, "x": x}, se="ker")
    data = {"y": np.tile(x + e, 4), "x": np.tile(x, 4), "id": np.tile(np.arange(1000), 4)}
    assert_close(ab.quantile("y ~ x", data, se="ker", cluster="id").se, once.se, rtol=0.15)
    assert_close(ab.quantile("y ~ x", data, cluster="id").se, once.se, rtol=0.2)


def test_quantiles_pass_through_a_transformation():
    data = dataset("engel")
    fit = ab.quantile("log(foodexp) ~ log(income)", data, 0.8)
    assert_close(fit.predict(data, original_scale=True), np.exp(fit.fitted))
    with pytest.raises(ab.AblineError, match="reverses the order"):
        ab.quantile("1/foodexp ~ log(income)", data, 0.8).predict(original_scale=True)


def test_tests_and_intervals_agree_with_rq(path):
    fit, slopes = path[0.51], path.anova()
    for ours, theirs in {"df": "ndf", "df_residual": "ddf", "statistic": "Tn", "p_value": "pvalue"}.items():
        assert_close(slopes[ours], [row[theirs] for row in PATH["slopes"]], rtol=1e-6)
    nested = ab.anova(ab.quantile("prestige ~ education", dataset("Prestige"), 0.51), fit)
    assert_close(nested["statistic"][1], PATH["nested"][0]["Tn"], rtol=1e-6)
    table = fit.interval({"education": [8, 15], "income": [3000, 20000]})
    assert_close(np.column_stack([table[name] for name in table]), PATH["interval"], rtol=1e-6)
    assert_close(fit.glance()["pseudo_r2"], PATH["pseudo_r2"])


@pytest.mark.filterwarnings("ignore:1 new row is far outside")
def test_path(path):
    assert path.taus == [0.23, 0.51, 0.77] and len(path.tidy()) == 9 and len(path.glance()) == 3
    assert_close(path.coef["income"], [fit.coef["income"] for fit in path])
    assert repr(pickle.loads(pickle.dumps(path))) == repr(path)
    new = {"education": [10, 10], "income": [5000, 1e6]}
    with pytest.warns(ab.AblineWarning, match="cross in 1 row"):
        assert_close(path.predict(new)[:, 1], path[0.51].predict(new))
    assert (np.diff(path.predict(new, rearrange=True)) > 0).all()
    assert list(path.interval(new)["row"]) == [0, 1] * 3
    assert [panel.title for panel in path.chart().panels] == ["(Intercept)", "education", "income"]
    assert (
        len(ab.quantile("foodexp ~ income", dataset("engel"), [0.25, 0.5]).chart("fit").panels[0].marks) == 4
    )


def test_what_makes_no_sense_is_refused(path):
    for action, message in [
        (lambda: path[0.5], "no fit for tau"),
        (lambda: path.chart("fit"), "one numeric predictor"),
        (lambda: path[0.51].interval(kind="prediction"), "two ends"),
        (lambda: path[0.51].with_vcov("HC3"), "already allow"),
        (lambda: ab.anova(path[0.23], path[0.51]), "different quantiles"),
    ]:
        with pytest.raises(ab.AblineError, match=message):
            action()


@pytest.mark.parametrize("tau", [0, 1, 50, -0.1, np.nan, "0.5", None, [], [0.5, 1.5]])
def test_bad_tau(tau):
    with pytest.raises(ab.AblineError, match="tau must"):
        ab.quantile("foodexp ~ income", dataset("engel"), tau)


def test_checks():
    random = np.random.default_rng(0)
    x, e = random.uniform(0, 4, 400), random.exponential(size=400)
    assert not ab.quantile("y ~ x", {"y": x + (1 + x) * e, "x": x}, 0.8).check().concerns
    data = {"y": x * x + e, "x": x}
    concern = ab.quantile("y ~ x", data, 0.7).check().concerns[0]
    assert concern.code == "nonlinearity"
    assert not concern.apply().check().concerns
    far = ab.quantile("y ~ x", {"y": np.append(x + e, 0), "x": np.append(x, 2000)}, se="ker")
    assert far.check()["influence"].rows == [400]


def test_command():
    result = run("quantile", "foodexp ~ income", data_path("engel"), "--tau", "0.25,0.75", "--format", "json")
    assert [row["tau"] for row in json.loads(result.stdout)["coefficients"]] == [0.25, 0.25, 0.75, 0.75]
