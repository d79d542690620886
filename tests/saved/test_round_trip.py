"""A loaded fit gives the answers of the one that was saved, in every family."""

import json
import pickle

import numpy as np
import pytest
from saved_cases import CASES, FUNCTIONS, fit_of, table

import abline as ab
from abline.models.quantile.ranks import RankEstimates
from abline.models.registry import DERIVED, FAMILIES
from abline.saved.saving import REFUSED

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


@pytest.fixture(scope="module", params=CASES)
def pair(request, tmp_path_factory):
    fit = fit_of(request.param)
    path = fit.save(tmp_path_factory.mktemp("saved") / "m.json")
    return fit, ab.load(path, functions=FUNCTIONS), path


def reloaded(fit, tmp_path, **options):
    return ab.load(fit.save(tmp_path / "m.json"), **options)


def same(ask, fit, loaded, rtol=1e-9):
    """The same answer, or the same refusal."""
    try:
        wanted = ask(fit)
    except ab.AblineError as refusal:
        with pytest.raises(ab.AblineError) as found:
            ask(loaded)
        assert str(found.value) == str(refusal)
        return
    found = ask(loaded)
    if isinstance(wanted, np.ndarray):
        wanted, found = {"": wanted}, {"": found}
    elif hasattr(wanted, "p_value"):
        wanted, found = wanted.main_table(), found.main_table()
    assert list(found) == list(wanted)
    for name in wanted:
        if np.asarray(wanted[name]).dtype.kind == "f":
            np.testing.assert_allclose(found[name], wanted[name], rtol=rtol, atol=1e-14)
        else:
            np.testing.assert_array_equal(found[name], wanted[name])


def test_every_family_is_saved_or_refused():
    assert {verb for verb, _, _ in CASES.values()} == {*FAMILIES, *DERIVED} - set(REFUSED)


def test_it_prints_and_tests_alike(pair):
    fit, loaded, _ = pair
    assert repr(loaded) == repr(fit)
    assert loaded.to_json() == fit.to_json()
    assert loaded.to_latex() == fit.to_latex()
    last = [f"`{name}`" for name in fit.estimates.names[-2:]] or ["x"]
    same(lambda own: own.tidy(0.9), fit, loaded)
    same(lambda own: own.vcov, fit, loaded)
    same(lambda own: own.estimate(f"exp({last[0]} / 10)"), fit, loaded)
    if isinstance(fit.estimates, RankEstimates):
        with pytest.raises(ab.AblineError, match="data="):
            loaded.test("x = 0")
    else:
        same(lambda own: own.test(*(f"{name} = 0.1" for name in last)), fit, loaded)


def test_it_predicts_alike(pair):
    fit, loaded, path = pair
    new = table(24, seed=1)
    new.loc[3, "x"] = np.nan
    if fit.verb in ("mixed", "nls"):
        new.loc[5, "g"] = "new"
    assert len(json.loads(path.read_bytes())["content"]["test"]["rows"])
    for population in (False, True):
        same(lambda own, p=population: own.predict(new, population=p), fit, loaded, 1e-12)
        for kind in ("confidence", "prediction"):
            same(lambda own, p=population, k=kind: own.interval(new, k, 0.8, population=p), fit, loaded)


def test_data_gives_back_the_rows(pair):
    fit, loaded, path = pair
    for ask in (lambda: loaded.fitted, loaded.predict, loaded.check, loaded.plot, lambda: loaded.update()):
        with pytest.raises(ab.AblineError, match="data="):
            ask()
    if fit.verb == "pool":
        with pytest.raises(ab.AblineError, match="several filled tables"):
            ab.load(path, table())
    else:
        np.testing.assert_allclose(ab.load(path, table(), FUNCTIONS).fitted, fit.fitted)


def test_it_holds_no_rows(pair):
    """Of the fitted numbers, only a column's least and greatest may be there, or a knot."""
    text = pair[2].read_text(encoding="utf-8")
    for name in ("x", "z", "y", "v", "amount", "weight"):
        assert sum(repr(value)[:14] in text for value in table()[name].tolist()) <= 5


@pytest.mark.parametrize(
    "member", ["slopes", "anova", "augment", "dfbetas", "bootstrap", "sensitivity", "model_matrix", "ratios"]
)
def test_what_needs_rows_names_data(member, tmp_path):
    with pytest.raises(ab.AblineError, match="data="):
        getattr(reloaded(fit_of("glm"), tmp_path), member)()


def test_another_covariance_needs_the_rows(tmp_path):
    with pytest.raises(ab.AblineError, match="data="):
        reloaded(fit_of("lm_clustered"), tmp_path).with_vcov("classical")


@pytest.mark.parametrize("population", [False, True])
@pytest.mark.parametrize("name", ["lm_log", "quantile", "robust", "mixed_log", "nls_random"])
def test_the_original_scale(name, population, tmp_path):
    fit, new = fit_of(name), table(24, seed=1)
    new.loc[5, "g"], new.loc[3, "x"] = "new", np.nan
    loaded, options = reloaded(fit, tmp_path), {"original_scale": True, "population": population}
    same(lambda own: own.predict(new, **options), fit, loaded)
    same(lambda own: own.interval(new, **options), fit, loaded, 1e-7)
    same(lambda own: own.interval(new, "prediction", **options), fit, loaded)


def test_a_logarithm_is_undone_however_few_and_wide_the_residuals(tmp_path):
    data = {"x": [1, 2, 3, 4, 5], "y": [1, 9000, 0.01, 40, 3]}
    fit = ab.lm("log(y) ~ x", data)
    same(lambda own: own.predict(data, original_scale=True), fit, reloaded(fit, tmp_path))


def test_a_reciprocal_is_not_undone_without_its_residuals(tmp_path):
    with pytest.raises(ab.AblineError, match="data="):
        reloaded(ab.lm("1 / weight ~ x", table()), tmp_path).predict(table(), original_scale=True)


def test_a_loaded_fit_is_saved_pickled_and_tabulated(tmp_path):
    fit = fit_of("mixed")
    loaded = reloaded(fit, tmp_path)
    assert loaded.save(tmp_path / "again.json").read_bytes() == (tmp_path / "m.json").read_bytes()
    assert repr(pickle.loads(pickle.dumps(loaded))) == repr(fit)
    assert repr(loaded.variance_components()) == repr(fit.variance_components())
    assert repr(ab.table(loaded, reloaded(fit_of("lm_clustered"), tmp_path))) == repr(
        ab.table(fit, fit_of("lm_clustered"))
    )


def test_rows_left_out_and_an_equation_come_back(tmp_path):
    fit = fit_of("iv").without([0, 5])
    assert reloaded(fit, tmp_path, data=table()).omitted == [0, 5]
    equation = fit_of("system").equation("b")
    same(lambda own: own.predict(table()), equation, reloaded(equation, tmp_path))
    same(lambda own: own.residuals, equation, reloaded(equation, tmp_path, data=table()))


def test_other_data_is_refused(tmp_path):
    for name in ("lm", "tree", "ridge"):
        with pytest.raises(ab.AblineError, match="not the table that the model was fitted to"):
            reloaded(fit_of(name), tmp_path, data=table(seed=2))


def test_arrays_are_not_saved(tmp_path):
    data = table()
    fit = ab.lm("y ~ x", data, weights=data.weight.to_numpy(), cluster=[f"secret{g}" for g in data.g])
    same(lambda own: own.interval(data), fit, reloaded(fit, tmp_path))
    text = (tmp_path / "m.json").read_text(encoding="utf-8")
    assert "secret" not in text and repr(data.weight.tolist()[0])[:12] not in text
    with pytest.raises(ab.AblineError, match="weights.*cluster came as an array"):
        reloaded(fit, tmp_path, data=data)


def test_groups_that_predictions_do_not_use_are_not_named(tmp_path):
    assert "g11" not in fit_of("gls").save(tmp_path / "m.json").read_text(encoding="utf-8")


def test_parts_too_large_to_save_ask_for_data(tmp_path, monkeypatch):
    for module in ("groups", "estimates", "design"):
        monkeypatch.setattr(f"abline.saved.{module}.MOST_NUMBERS", 1)
    for name in ("mixed_crossed", "lm_absorbed", "lm_clustered"):
        loaded = reloaded(fit_of(name), tmp_path)
        same(lambda own: own.predict(table()), fit_of(name), loaded)
        same(lambda own: own.tidy(), fit_of(name), loaded)
        with pytest.raises(ab.AblineError, match="data="):
            loaded.interval(table())


@pytest.mark.parametrize(
    ("verb", "formula", "why"), [("smooth", "y ~ x", "are their rows"), ("sem", "y ~ x", "predicts nothing")]
)
def test_refusals(verb, formula, why, tmp_path):
    with pytest.raises(ab.AblineError, match=why):
        getattr(ab, verb)(formula, table()).save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())
