import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abline as ab

DATA = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7],
        "height": [1.0, 2, 3, 4, 5, 6],
        "z": [2.0, 1, 0, 3, 5, 4],
        "g": list("ababab"),
        "one": ["only"] * 6,
        "gone": np.nan,
        "wild": [1, 2, 3, np.inf, 5, 6],
        "signed": [1, 1, 1, 1, -2, 1],
        "day": pd.date_range("2024-03-01", periods=6).date,
        "zoned": pd.date_range("2024-03-01", periods=6, freq="7h", tz="Asia/Tokyo"),
        "stay": pd.to_timedelta([3, 1, 4, 1, 5, 9], "h"),
    }
)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ hieght", "no column 'hieght'. Did you mean 'height'"),
        ("y ~ height + + ", r"Syntax error.*\n    y ~ height \+ \+ \n {19}\^"),
        ("y ~ net yield", "backticks"),
        ("y ~ (height", r"expected '\)'"),
        ("y ~ `height", "never closed"),
        ("y = height", "has no ~"),
        ("~ height", "no response"),
        ("y ~ lg(height)", "Unknown function 'lg'.*Did you mean 'log'"),
        ("y ~ __import__('os')", "Unknown function"),
        ("y ~ wild", "'wild' is infinite in row 4"),
        ("y ~ log(z)", r"log\(z\) is not a finite number in row 3, where z = 0"),
        ("y ~ I(log(z - 1) > 0)", "row 2"),
        ("y ~ gone", r"no usable rows.*gone in 6"),
        ("y ~ one", "one has only one level.*'only'"),
        ("g ~ height", "response g must be numeric"),
        ("y ~ log(g)", r"In log\(g\): it needs numbers"),
        ("y ~ height + height^2", r"I\(height\^2\)"),
        ("y ~ 2*height", r"I\(\)"),
        ("y ~ y + z", "also a predictor"),
        ("y ~ poly(height, 6)", "more than 6 distinct values"),
        ("y ~ ns(height, dof = 3)", "it takes x, df"),
        ("y ~ relevel(g, 'c')", "no level 'c'"),
        ("y ~ height + (1 | g)", "mixed"),
        ("y ~ s(height)", "gam"),
        ("y ~ d$height", "without its table: write height"),
        ("d[['net yield']] ~ z", "without its table: write `net yield`"),
        ("y ~ d[, 2]", "without its table"),
        ("y ~ relevel(factor(z), ref = 2)", "Write ref = '2' or ref = '1'"),
        ("y ~ factor(g, labels = c('a', 'b', 'c'))", r"3 labels for 2 levels \(a and b\)"),
        ("y ~ as.numeric(ifelse(z > 2, '<5', '7'))", "numbers such as '7', but also '<5'"),
        ("y ~ interaction(ifelse(z > 2, 'a.b', 'a'), ifelse(z > 1, 'b.c', 'c'))", "both be named 'a.b.c'"),
        ("y ~ poly(height, z, y, signed, degree = 50)", "limit of 5,000 columns"),
        ("y ~ lag(z)", "make it a column first"),
        ("y ~ C(g, contr.sum)", "coding goes in contrasts="),
        ("y ~ C(g, Treatment('b'))", "reference level in relevel"),
        ("y ~ splines::ns(z, 2)", "leave out splines::"),
        ("y ~ cut(z, c(1, 1, 3))", "some breaks are the same"),
        ("y ~ cut(z, 2, labels = 'a')", "2 intervals, but 1 labels"),
        ("y ~ cut(z, seq(0, 1e9))", "at most 10,000 steps"),
        ("y ~ quantile(z, 2)", "from 0 to 1"),
        ("y ~ quantile(z)", "is a constant"),
        ("cbind(y, z) ~ height", "2 columns"),
        ("y ~ " + "(" * 100 + "z" + ")" * 100, "nesting"),
        ("y ~ " + "*".join(f"I(z + {k})" for k in range(40)), "limit of 5,000 terms"),
        ("y ~ I(z * 1e200)", "too large or too small"),
        ("y ~ I(z * 1e-200)", "too large or too small"),
    ],
)
def test_the_error_names_the_cause(formula, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lm(formula, DATA)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "signed"}, "negative.*signed is -2 in row 5"),
        ({"weights": [1, 2]}, "weights has 2 values, but the data has 6 rows"),
        ({"weights": "g"}, "must be numeric"),
        ({"weights": DATA.height[::-1]}, "another order"),
        ({"contrasts": {"height": "sum"}}, "not a factor"),
        ({"contrasts": {"g": "deviation"}}, "'helmert'"),
        ({"vcov": "HC9"}, "'HC3'"),
        ({"cluster": "one"}, "two clusters"),
        ({"cluster": [1, 1, None, 2, 2, 2]}, "missing in 1 row"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.lm("y ~ height + g", DATA, **options)


def test_a_row_is_named_by_its_label():
    with pytest.raises(ab.AblineError, match="row Dee"):
        ab.lm("y ~ wild", DATA.set_axis(["Al", "Bo", "Cy", "Dee", "Ed", "Flo"]))


@pytest.mark.parametrize("rows", [200, 4000, 100_000])
def test_an_identifier_is_refused_before_memory_is_spent(rows):
    data = {"y": np.arange(rows) % 7.0, "id": np.arange(rows)}
    tracemalloc.start()
    with pytest.raises(ab.AblineError, match="identifier"):
        ab.lm("y ~ factor(id)", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_too_many_columns():
    data = {"y": np.arange(1000.0), "a": np.arange(1000) % 100, "b": np.arange(1000) // 10}
    with pytest.raises(ab.AblineError, match="limit of 5,000 columns"):
        ab.lm("y ~ factor(a) * factor(b)", data)


NAMES = [
    "y",
    "height",
    "z",
    "g",
    "gone",
    "wild",
    "day",
    "stay",
    "zoned",
    "'2024-03-02'",
    "'days'",
    ".",
    "0",
    "1",
    "2",
    "0.5",
    "1e308",
    "'a'",
    "TRUE",
    "NA",
    "Inf",
    "T",
]
CALLS = "I log sqrt exp poly bs ns scale factor relevel ifelse is.na pmin cbind c offset".split()
CALLS += (
    "mean max round ordered yjPower as.numeric as.ordered droplevels interaction polym cut tolower".split()
)
CALLS += "as.Date as.POSIXct difftime as.difftime format rowMeans".split()
SIGNS = "+ - * : / ^ %in% %% | & == < ~".split()
KEYS = ["", "", "", "df=", "raw=", "ref=", "x=", "levels=", "knots=", "degree=", "labels=", "units=", "tz="]


def compound(parts):
    arguments = st.lists(st.builds(str.__add__, st.sampled_from(KEYS), parts), max_size=3).map(", ".join)
    return st.one_of(
        st.builds("{} {} {}".format, parts, st.sampled_from(SIGNS), parts),
        st.builds("{}({})".format, st.sampled_from([*CALLS, "", "-", "!"]), arguments),
    )


EXPRESSIONS = st.recursive(st.sampled_from(NAMES), compound, max_leaves=6)


@settings(max_examples=600)
@given(
    st.one_of(
        st.builds("{} ~ {}".format, st.just("y") | EXPRESSIONS, EXPRESSIONS), st.text().map("y ~ {}".format)
    )
)
def test_any_formula_gives_a_fit_or_an_abline_error(formula):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ab.AblineWarning)
        try:
            text = str(ab.lm(formula, DATA))
        except ab.AblineError as error:
            text = str(error)
    assert text
