import contextlib
import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close, dataset

import abline as ab
from abline.models.sem.placement import place
from abline.results.chart import Line, Shape

THREE = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
SCHOOL = dataset("HolzingerSwineford1939")


def with_correlations(matrix, rows=200):
    """Columns a, b, c, ... whose sample correlations are exactly these."""
    noise = np.random.default_rng(0).normal(size=(rows, len(matrix)))
    white = np.linalg.qr(noise - noise.mean(axis=0)).Q * rows**0.5
    return dict(zip("abcdef", (white @ np.linalg.cholesky(matrix).T).T, strict=False))


def test_a_regression_is_least_squares():
    fit, plain = ab.sem("x1 ~ 1 + x2 + school", SCHOOL), ab.lm("x1 ~ x2 + school", SCHOOL)
    names = ["x1~1", "x1~x2", "x1~school"]
    assert_close(fit.coef[names], plain.coef, rtol=1e-7)
    assert_close(fit.se[names], plain.se * np.sqrt(298 / 301), rtol=1e-7)
    assert_close([fit.glance()["loglik"], fit.r2["x1"]], [plain.glance()["loglik"], plain.glance()["r2"]])


@pytest.mark.parametrize("missing", ["listwise", "ml"])
def test_units_and_offsets_change_nothing(missing):
    data = SCHOOL.mask(np.random.default_rng(0).random(SCHOOL.shape) < 0.02)
    moved = data.assign(
        x1=data["x1"] * 1e8, x2=data["x2"] * -1e-7, x4=data["x4"] + 1e8, ageyr=data["ageyr"] + 2000
    )
    plain, other = (ab.sem(f"{THREE}; speed ~ ageyr", d, missing=missing) for d in (data, moved))
    assert_close(other.glance()["chisq"], plain.glance()["chisq"], rtol=1e-6)
    slopes = [not term.endswith("~1") for term in plain.tidy()["term"]]
    assert_close(*(np.abs(fit.tidy()["statistic"][slopes]) for fit in (other, plain)), rtol=1e-4)


def test_layout_and_comments_do_not_matter():
    text = """
        # the measurement model
        visual =~ x1 +
            x2 + x3   ! a comment; with a semicolon
        textual =~ x4
            + x5 + `x 6`;;
        speed =~
            x7 + x8 + x9
    """
    fit = ab.sem(text, SCHOOL.rename(columns={"x6": "x 6"}))
    assert_close(fit.coef, ab.sem(THREE, SCHOOL).coef)


def test_labels_equalities_and_tests_agree():
    free = ab.sem("f =~ x4 + a*x5 + b*x6 + x1; d := a - b", SCHOOL)
    equal = ["a*x5 + a*x6 + x1", "a*x5 + b*x6 + x1; a == b", 'x5 + equal("f=~x5")*x6 + x1']
    fits = [ab.sem(f"f =~ x4 + {rest}", SCHOOL) for rest in equal]
    assert_close([fit.glance()["chisq"] for fit in fits], [fits[0].glance()["chisq"]] * 3)
    assert fits[0].coef["a"] == fits[0].coef["f=~x6"] and free.coef["f=~x4"] == 1
    wald = (free.coef["d"] / free.se["d"]) ** 2
    assert_close([free.test(h).statistic for h in ("a = b", "f =~ x5 = f =~ x6", "d")], [wald] * 3)
    table = ab.anova(fits[0], free)
    assert table["df"][1] == 1
    assert_close(table["statistic"][1], fits[0].glance()["chisq"] - free.glance()["chisq"])


def test_modification_indices_foretell_the_fall_in_chi_squared():
    model = "f =~ x1 + x2 + x3; g =~ x4; f ~ ageyr + sex; x7 ~ f + sex; x8 ~ g; g ~ ageyr; x9 ~~ x7"
    fit = ab.sem(model, SCHOOL)
    found = fit.modification_indices()
    indices = dict(zip(found["term"], found["mi"], strict=True))
    for term in ("x1~~x3", "g~sex", "x1~~x7"):
        fall = fit.glance()["chisq"] - ab.sem(f"{model}; {term}", SCHOOL).glance()["chisq"]
        assert_close(indices[term], fall, rtol=0.2)


def test_anova_knows_nesting_from_the_moments_not_the_names():
    one, three = ab.sem("g =~ " + " + ".join(f"x{k}" for k in range(9, 0, -1)), SCHOOL), ab.sem(THREE, SCHOOL)
    assert ab.anova(one, three)["df"][1] == 3
    others = {
        "not nested": ab.sem(
            THREE.replace("x3", "x0").replace("x4", "x3").replace("x0", "x4") + "; x1 ~~ x2", SCHOOL
        ),
        "different rows": ab.sem(THREE, SCHOOL[5:]),
        "different variables": ab.sem("f =~ x1 + x2 + x3", SCHOOL),
    }
    for words, other in others.items():
        with pytest.raises(ab.AblineError, match=words):
            ab.anova(three, other)


@pytest.mark.parametrize(
    ("model", "named", "unnamed"),
    [
        ("f =~ x1 + x2", "f=~x2", "x3"),
        ("f =~ NA*x1 + x2 + x3 + x4", "f~~f", "x1~~x1"),
        ("f =~ x1 + x2 + x3 + x6; g =~ x4 + x5; f ~~ 0*g", "g=~x5", "f=~x2"),
        ("x1 ~ x2; x2 ~ x1", "x2~x1", "x3"),
        ("f =~ x1 + x2 + x3; f ~ 1", "f~1", "f=~x2"),
    ],
)
def test_unidentified_parameters_are_named(model, named, unnamed):
    with pytest.raises(ab.AblineError, match="not identified") as caught:
        ab.sem(model, SCHOOL)
    assert named in str(caught.value) and unnamed not in str(caught.value)


def test_data_that_do_not_identify_the_model():
    data = with_correlations(np.kron(np.eye(2), [[1, 0.5], [0.5, 1]]))
    with pytest.raises(ab.AblineError, match="do not identify f=~b"):
        ab.sem("f =~ a + b; g =~ c + d", data)


def test_a_likelihood_without_a_maximum_is_an_error():
    with pytest.raises(ab.AblineError, match="did not converge|do not identify"):
        ab.sem("f =~ a + b + c", with_correlations([[1, 0.4, 0.4], [0.4, 1, 0], [0.4, 0, 1]]))


def test_a_negative_variance_is_named():
    with pytest.warns(ab.AblineWarning, match=r"variance of a \(-0.28\) is negative"):
        fit = ab.sem("f =~ a + b + c", with_correlations([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]))
    assert "negative" in str(fit) and fit.check()["improper_solution"].terms == ["a"]
    assert fit.plot().axes


def test_checks_find_misfit_outliers_and_lost_rows():
    assert [finding.code for finding in ab.sem(THREE, SCHOOL).check().concerns] == ["misfit"]
    assert not ab.sem(f"{THREE}; visual =~ x9", SCHOOL).check().concerns
    data = SCHOOL.copy()
    data.loc[7, "x1"], data.loc[100:150, "x2"] = 30, np.nan
    found = ab.sem(THREE, data).check()
    assert found["outlier"].rows == [7] and 'missing="ml"' in found["missing_rows"].call


def test_fiml_can_be_resampled_and_imputations_pooled():
    data, model = dataset("airquality")[:50], "Ozone ~ a*Temp; Temp ~ b*Wind; Ozone ~ Wind; ab := a*b"
    fit = ab.sem(model, data, missing="ml")
    assert abs(fit.bootstrap(30)["std_error"][-1] / fit.se["ab"] - 1) < 0.5
    assert abs(ab.impute(data, m=5).fit(ab.sem, model).coef["ab"] - fit.coef["ab"]) < fit.se["ab"]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("", "no relations"),
        ("f x1 x2", "no operator"),
        ("f =~ x1 + x2 g =~ x3", "several operators"),
        ("f =~ x1 + x22 + x3", "Did you mean 'x2'"),
        ("x1 =~ x2 + x3 + x4", "both a latent variable and a column"),
        ("f =~ x1 + school + x3", "holds labels"),
        ("x1 ~ x2:x3", "Add it to the data"),
        ("x1 ~ x2; x1 ~ 0*x2", "more than once"),
        ("x1 ~ c(a, b)*x2", "several groups"),
        ("x1 ~ a*x2; a > 0", "inequality"),
        ("x1 ~ a*x2; d := a*b", "label 'b'"),
        ("x1 ~ a*x2; d := open(a)", "cannot be computed"),
        ("x1 ~ a*x2 + b*x3; a == b^2", "not linear"),
        ("x1 ~ a*x2; a == 1; a == 2", "contradict"),
        ("x1 ~ x2; x1 ~~ 0*x1", "positive definite"),
        ("x1 ~ " + "(" * 5000, "nesting"),
        ("x1 ~ x2\n" * 20_000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_in_the_model_are_explained(model, words):
    with pytest.raises(ab.AblineError, match=words):
        ab.sem(model, SCHOOL)


def test_faults_in_the_data_are_named():
    for data, words in (
        (SCHOOL.assign(x2=0.1), "x2 is constant"),
        (SCHOOL.assign(x3=SCHOOL["x1"] - SCHOOL["x2"]), "x1, x2 and x3 are linearly dependent"),
        (SCHOOL[:3], "more rows"),
    ):
        with pytest.raises(ab.AblineError, match=words):
            ab.sem("f =~ x1 + x2 + x3", data)


TERMS = st.tuples(
    st.sampled_from(["", "", "", "a*", "b*", "0*", "1*", "-1*", "NA*", "1e200*", "start(9)*", "`", "("]),
    st.sampled_from(["x1", "x2", "x3", "x4", "f", "g", "1", "a"]),
).map("".join)
STATEMENTS = st.tuples(
    st.sampled_from(["x1", "x2", "f", "g", "a", ""]),
    st.sampled_from(["=~", "~", "~", "~~", ":=", "=="]),
    st.lists(TERMS, min_size=1, max_size=4).map("+".join),
).map(" ".join)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(STATEMENTS, min_size=1, max_size=4).map("\n".join) | st.text(max_size=30))
def test_any_text_gives_a_fit_or_an_abline_error(text):
    with contextlib.suppress(ab.AblineError), warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        assert "Log-likelihood" in str(ab.sem(text, SCHOOL))


@pytest.mark.parametrize(
    "model",
    [
        f"{THREE}; g =~ visual + textual + speed; x7 ~~ x8",
        f"{THREE}; textual ~ visual + ageyr; speed ~ textual + visual + sex",
        "x4 ~ x1 + x2; x5 ~ x4 + x1; x6 ~ x5 + x4 + x1",
    ],
)
def test_in_the_diagram_nothing_overlaps_and_no_path_crosses_a_variable(model):
    fit = ab.sem(model, SCHOOL)
    marks = fit.chart().panels[0].marks
    boxes = [(np.min(m.x), np.max(m.x), np.min(m.y), np.max(m.y)) for m in marks if isinstance(m, Shape)]
    assert len(boxes) == len(place(fit.structure, 1.0))
    assert all(
        a[1] < b[0] or b[1] < a[0] or a[3] < b[2] or b[3] < a[2] for a, b in itertools.combinations(boxes, 2)
    )
    for line in (mark for mark in marks if isinstance(mark, Line)):
        x, y = line.x[20:-20], line.y[20:-20]
        assert not any(((x > box[0]) & (x < box[1]) & (y > box[2]) & (y < box[3])).any() for box in boxes)
