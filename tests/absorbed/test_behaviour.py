"""Formulas, rows that are left out, sources of data, and what is refused."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from absorbed.panels import both, panel, quietly
from support import assert_close, run

import abline as ab
from abline.inference import absorbed
from abline.numerics import dummies

DATA = panel()


@pytest.fixture(params=["direct", "iterative"])
def solver(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(dummies, "DIRECT_LEVELS", 0)


def test_update_changes_terms_and_effects():
    plain = ab.lm("y ~ x", DATA)
    fit = plain.update(absorb="worker")
    assert (plain.model.absorb, fit.model.absorb, fit.formula) == (None, "worker", "y ~ x | worker")
    assert fit.update(". ~ . + u").formula == "y ~ x + u | worker"
    assert fit.update(". ~ . | . + year").formula == "y ~ x | worker + year"
    assert fit.update(absorb="team:year + g:year").model.absorb == "team:year + g:year"
    assert fit.update(". ~ . | 0").formula == fit.update(absorb=None).formula == "y ~ x"
    assert_close(
        fit.update(". ~ . + u", absorb=["firm", "year"]).coef, ab.lm("y ~ x + u | firm + year", DATA).coef
    )
    assert list(ab.lm("y ~ . | firm", DATA[["y", "x", "firm"]]).coef.keys()) == ["x"]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x | firm | year", {}, "more than one"),
        ("y ~ x | firm", {"absorb": "year"}, "Give one of them"),
        ("y ~ x | frim", {}, "firm"),
        ("y ~ x | firm^year", {}, "a:b"),
        ("y ~ x | u", {}, "single row"),
        ("y ~ x", {"absorb": np.arange(3)}, "must name columns"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(ab.AblineError, match=words):
        ab.lm(formula, DATA, **options)


def test_an_endogenous_predictor_that_the_effects_determine():
    with pytest.raises(ab.AblineError, match="team is determined by the effects of worker"):
        ab.iv("y ~ team | z", DATA, absorb="worker")


def test_effects_alone():
    fit = ab.lm("y ~ 1 | firm", DATA)
    assert_close(fit.fixed_effects()["estimate"], DATA.groupby("firm").y.mean())
    assert "Absorbed: firm (7 levels)" in str(fit)
    counts = ab.glm("n ~ 1 | firm", DATA, family="poisson")
    assert_close(counts.fitted, DATA.groupby("firm").n.transform("mean"))


@pytest.mark.parametrize("family", [None, "poisson"])
def test_what_the_effects_determine_is_nan(solver, family):
    data = DATA.assign(school=1e6 + DATA.worker / 7, age=DATA.year - 1950 - DATA.worker % 11)
    data["tenure"] = data.x / 3 + data.school
    verb, options = (ab.glm, {"family": family}) if family else (ab.lm, {})
    with pytest.warns(ab.AblineWarning) as caught:
        fit = verb("n ~ school + x + age + tenure | worker + year", data, **options)
    said = str(caught[0].message)
    assert "school is determined by the effects of worker;" in said
    assert "age is determined by the effects of worker and year" in said
    assert "tenure is determined by x and the effects of worker" in said
    expected = verb("n ~ x | worker + year", data, **options)
    assert_close(fit.coef, [np.nan, expected.coef["x"], np.nan, np.nan])
    assert_close(fit.predict(data), expected.fitted, rtol=1e-6)
    with pytest.warns(ab.AblineWarning, match="NaN"):
        assert np.isnan(fit.predict(data.iloc[:1].assign(age=3))).all()


@pytest.mark.parametrize("family", [None, "poisson"])
def test_so_it_is_beside_written_dummies(family):
    data = DATA.assign(school=10 + DATA.worker % 7, sex=np.where(DATA.worker % 2, "f", "m"))
    verb, options = (ab.glm, {"family": family}) if family else (ab.lm, {})
    with pytest.warns(ab.AblineWarning, match=r"school is determined by the effects of factor\(worker\)"):
        fit = verb("n ~ school + sex + x + factor(worker)", data, **options)
    expected = verb("n ~ x + factor(worker)", data, **options)
    assert_close(
        [fit.coef, fit.se], np.insert([expected.coef, expected.se], [1, 1], np.nan, axis=1), rtol=1e-6
    )
    assert_close(fit.predict(data), expected.fitted)
    assert_close(fit.with_vcov("HC1").se["x"], expected.with_vcov("HC1").se["x"], rtol=1e-6)


def test_large_offsets_and_exact_fits(solver):
    fit = ab.lm("y ~ x | worker + firm", DATA)
    moved = ab.lm("y ~ x | worker + firm", DATA.assign(x=DATA.x + 1.7e9, y=DATA.y + 1e6 * DATA.worker))
    assert_close([moved.coef, moved.se], [fit.coef, fit.se], rtol=1e-6)
    with pytest.warns(ab.AblineWarning, match="exactly"):
        ab.lm("I(x / 3 + sqrt(worker) + year / 7) ~ x | worker + year", DATA)


def test_disconnected_sets(solver):
    data = DATA.assign(firm=DATA.firm + (DATA.worker // 10).astype(str))
    fit, full, own = both(ab.lm, "y ~ x", "worker + firm", data)
    assert fit.glance()["df_residual"] == full.glance()["df_residual"] == len(data) - 1 - 30 - 21 + 3
    assert_close(fit.se, np.asarray(full.se)[own])
    with pytest.warns(ab.AblineWarning, match="1 prediction is NaN"):
        predicted = fit.predict({"x": [0, 0], "worker": [0, 0], "firm": ["f10", "f11"]})
    assert np.isnan(predicted).tolist() == [False, True]
    assert "arbitrary" in str(fit.fixed_effects("firm"))


def test_age_period_and_cohort():
    data = DATA.assign(cohort=DATA.worker % 5, age=DATA.year - DATA.worker % 5)
    fit, full, _ = both(
        ab.lm, "y ~ x", "age + year + cohort", data[data.groupby("age").y.transform("size") > 1]
    )
    assert fit.glance()["df_residual"] == full.glance()["df_residual"]


def test_single_rows_are_left_out_in_turn():
    chain = DATA.iloc[:3].assign(worker=[90, 91, 91], firm=["new", "new", "f0"])
    data = pd.concat([DATA, chain], ignore_index=True)
    fit = ab.lm("y ~ x | worker + firm", data, vcov="HC1", cluster="team")
    assert_close(fit.se, ab.lm("y ~ x | worker + firm", DATA, vcov="HC1", cluster="team").se)
    assert np.isnan(fit.fitted).sum() == 3
    assert "3 that carry no information" in fit.notes[0]
    assert "2 levels of worker with a single row and 1 level of firm" in fit.notes[1]
    assert ab.lm("y ~ x | worker", data.assign(k=2), frequency="k").glance()["nobs"] == 2 * len(data)
    with pytest.warns(ab.AblineWarning, match="3 predictions are NaN"):
        assert_close(fit.predict(data), fit.fitted)


def test_groups_whose_response_never_varies():
    data = DATA.assign(high=DATA.y > 0.5)
    varies = data.groupby("worker").high.transform("nunique") > 1
    with pytest.warns(ab.AblineWarning, match="biased away from zero"):
        fit = ab.glm("high ~ u | worker", data)
    assert "in which high never varies" in str(fit).replace("\n  ", " ")
    assert fit.glance()["nobs"] == varies.sum() < len(data)
    assert_close(fit.coef, ab.glm("high ~ u + factor(worker)", data[varies]).coef["u"], rtol=1e-6)


def test_separation(solver):
    data = DATA.assign(closed=(DATA.n == 0) & (DATA.u < 0.6))
    fit = quietly(ab.glm, "n ~ closed + x | worker + year", data, family="poisson")
    assert f"perfectly in {data.closed.sum()} rows" in fit.warnings[0]
    rest = ab.glm("n ~ x | worker + year", data[~data.closed], family="poisson")
    assert_close([fit.coef, fit.se], [[np.nan, *rest.coef.values()], [np.nan, *rest.se.values()]], rtol=1e-6)
    with pytest.raises(ab.AblineError, match="complete separation"):
        ab.glm("I(u > 0.5) ~ u | year", DATA)


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    with pytest.raises(ab.AblineError, match="did not converge in 1 iteration"):
        ab.glm("n ~ x | worker", DATA, family="poisson", max_iterations=1)
    monkeypatch.setattr(dummies, "DIRECT_LEVELS", 0)
    monkeypatch.setattr(dummies, "MOST_ITERATIONS", 1)
    with pytest.raises(ab.AblineError, match="did not converge"):
        ab.lm("y ~ x | worker + firm", DATA.assign(firm=DATA.worker + DATA.year % 2))


@pytest.mark.parametrize(("kind", "effects"), [("files", "worker + firm:g"), ("dask", "worker")])
def test_streams(kind, effects, tmp_path):
    shuffled = DATA.sample(frac=1, random_state=0).reset_index(drop=True)
    if kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(shuffled, npartitions=3)
    else:
        for part, rows in enumerate(np.array_split(shuffled.index, 3)):
            pl.DataFrame(shuffled.loc[rows].to_dict("list")).write_parquet(tmp_path / f"{part}.parquet")
        source = str(tmp_path / "*.parquet")
    for verb, options in ((ab.lm, {"cluster": "team", "weights": "w"}), (ab.glm, {"family": "poisson"})):
        streamed, held = (verb("n ~ x + u", data, absorb=effects, **options) for data in (source, shuffled))
        assert_close([streamed.coef, streamed.se], [held.coef, held.se])
        assert_close(streamed.fitted, held.fitted)


def test_the_bootstrap_draws_whole_groups():
    fit = ab.lm("y ~ x | worker + year", DATA)
    drawn = fit.bootstrap(200)
    assert "30 clusters" in drawn.notes[0]
    assert_close(drawn["std_error"], fit.with_vcov(cluster="worker").se, rtol=0.2)
    assert "rows" in ab.lm("y ~ x | firm", DATA).bootstrap(20).notes[0]


@pytest.mark.parametrize(("cluster", "weights"), [("worker", None), ("year", None), ("firm", "w")])
def test_cr2_with_too_many_effects_to_write_out(cluster, weights, monkeypatch):
    data = panel(workers=200, firms=60, years=15)
    exact = ab.lm("y ~ x + u | worker + firm", data, cluster=cluster, weights=weights)
    monkeypatch.setattr(absorbed, "MOST_WRITTEN", 0)
    cheap = exact.update()
    assert not np.array_equal(cheap.se, exact.se)
    assert_close(cheap.se, exact.se, rtol=0.025 if weights else 0.01)
    assert_close(cheap.tidy()["df"], exact.tidy()["df"], rtol=0.05)


@pytest.mark.parametrize(("vcov", "written"), [("CR2", 500), ("CR2", 0), ("HC1", 500)])
def test_one_treated_cluster(vcov, written, monkeypatch):
    monkeypatch.setattr(absorbed, "MOST_WRITTEN", written)
    data = DATA.assign(one=(DATA.team == 2) & (DATA.year > 2003), two=(DATA.team < 2) & (DATA.year > 2003))
    with pytest.warns(ab.AblineWarning, match="oneTRUE, which rests on cluster 2"):
        assert np.isnan(ab.lm("y ~ one | worker + year", data, vcov=vcov, cluster="team").se["oneTRUE"])
    assert ab.lm("y ~ two | worker + year", data, vcov=vcov, cluster="team").se["twoTRUE"] > 0


def test_collinearity_is_judged_within_the_effects():
    data = DATA.assign(a=DATA.u + 50 * DATA.worker, b=DATA.z + 50 * DATA.worker)
    within = data[["a", "b"]] - data.groupby("worker")[["a", "b"]].transform("mean")
    table = ab.lm("y ~ a + b | worker", data).vif()
    assert_close(table["gvif"], [1 / (1 - within.corr().a.b ** 2)] * 2)
    assert not table.notes


def test_plots_are_within_the_effects():
    fit, full, _ = both(ab.lm, "y ~ x + u", "worker + year", DATA)
    for kind in ("added_variable", "partial_residual"):
        ours, theirs = (own.chart(kind, terms="x").panels[0].marks[0] for own in (fit, full))
        assert_close([ours.x, ours.y], [theirs.x, theirs.y], atol=1e-9)


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    [(ab.lm, "y ~ x + g", {}), (ab.glm, "n ~ x + g", {"family": "poisson"}), (ab.iv, "y ~ x | z", {})],
)
def test_checks_and_the_report_run(verb, formula, options, tmp_path):
    fit = verb(formula, DATA, absorb="worker + year", **options)
    assert quietly(fit.check)["outlier"].status != "skipped"
    assert "worker (30 levels)" in str(fit)
    if verb is ab.glm:  # drawing is slow, and the same for all
        quietly(fit.report, tmp_path / "report.html")
        assert "worker (30 levels)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_command(tmp_path):
    DATA.to_csv(path := tmp_path / "panel.csv", index=False)
    printed = run("lm", "y ~ x | worker", path, "--format", "json")
    assert_close(
        json.loads(printed.stdout)["fit"]["r2_within"], ab.lm("y ~ x | worker", DATA).glance()["r2_within"]
    )
    assert "Absorbed: firm" in run("iv", "y ~ x | z", path, "--absorb", "firm").stdout


def test_a_badly_connected_panel():
    """Workers move only to the next firm, which is too slow for plain conjugate gradients."""
    random = np.random.default_rng(0)
    worker = np.repeat(np.arange(2400), 3)
    firm = worker // 2 + (np.arange(len(worker)) % 3 == 2)
    x, noise = random.normal(size=(2, len(worker)))
    data = pd.DataFrame({"worker": worker, "firm": firm, "x": x + firm / 50, "y": x + noise})
    fit = ab.lm("y ~ x | worker + firm", data)
    assert fit.glance()["df_residual"] == len(data) - 1 - (2400 + 1201 - 1)
    for name in ("worker", "firm"):
        assert_close(np.bincount(data[name], fit.residuals), np.zeros(data[name].max() + 1), atol=1e-7)
    assert abs(fit.residuals @ x + fit.residuals @ firm / 50) < 1e-5


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")
@pytest.mark.parametrize("effects", ["person", "person + year"])
def test_means_are_compared_beside_a_predictor_that_the_effects_determine(effects):
    random, (person, year) = np.random.default_rng(0), np.divmod(np.arange(120), 4)
    data = {"person": person, "year": year, "school": person % 7, "y": random.normal(size=120)}
    data["union"] = random.choice(["no", "yes"], 120)
    fit = ab.lm("y ~ school + union", data, absorb=effects, cluster="person")
    pairs = fit.means("union").pairs()
    assert pairs["estimate"][0] == pytest.approx(-fit.coef["unionyes"])
    assert pairs["std_error"][0] == pytest.approx(fit.se["unionyes"])
    assert np.isnan(fit.means("school", at={"school": [1, 2]}).pairs()["estimate"]).all()
