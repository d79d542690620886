import numpy as np
import pandas as pd
import pytest
from support import assert_close, dataset, reference

import abline as ab

JOBS = dataset("Prestige")
FORMULA = "prestige ~ education + income + women"


@pytest.mark.parametrize("case", reference("exploring")["trees"], ids=lambda case: case["formula"])
def test_the_tree_is_rparts(case):
    fit = ab.tree(case["formula"], dataset(case["data"]), case["complexity"], weights=case["weights"])
    want, used = np.array(case["fitted"]), ~np.isnan(fit.leaf())
    assert_close(fit.fitted[used], want[:, 1] if len(fit.classes) == 2 else want)
    assert fit.glance()["leaves"] == case["table"][-1][1] + 1
    if fit.classes:
        assert list(fit.classify()[used]) == [fit.classes[k] for k in want.argmax(axis=1)]
        assert set(fit.classify()[~used]) <= {None}
    assert fit.page().sections[0].title == "Verdict"


def test_the_printed_rules_pick_the_rows_of_their_leaves():
    fit = ab.tree(FORMULA, JOBS, 0, min_split=4, min_leaf=2)
    for place, leaf in enumerate(fit.leaves().to_dict()):
        rows = JOBS.query(leaf["rule"].replace(";", " and"))
        assert list(rows.index) == list(np.flatnonzero(fit.leaf() == place))
        assert_close(leaf["estimate"], rows["prestige"].mean())
    assert fit.summary().to_csv() == fit.leaves().to_csv()
    assert "top 24 branches" in fit.chart().title


def test_cross_validation_finds_the_true_steps_and_none_in_noise():
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 1000))
    data = {"a": a, "b": b, "c": c, "y": 2 * (a > 0) + 2 * (a > 0) * (b > 0.5) + noise, "noise": noise}
    fit = ab.tree("y ~ a + b + c", data)
    assert fit.glance()["leaves"] == 3 and list(fit.importance()["splits"]) == [1, 1, 0]
    assert_close(fit.update(complexity=round(fit.complexity, 3)).fitted, fit.fitted)
    assert "No split is kept" in str(ab.tree("noise ~ a + b + c", data))
    assert ab.compare({"line": "y ~ a * b", "tree": fit}, data)["model"][0] == "tree"


def test_two_classes_compare_with_a_logistic_model():
    data = dataset("Mroz")
    fits = {"tree": ab.tree("lfp ~ k5 + lwg", data), "glm": ab.glm("lfp ~ k5 + lwg", data)}
    table = ab.compare(fits, data)
    assert table["model"][0] == "tree" and 0.4 < table["rmse"][0] < 0.5


def test_frequencies_are_repeated_rows():
    times = np.arange(len(JOBS)) % 4
    fit, long = ab.tree(FORMULA, JOBS, frequency=times), ab.tree(FORMULA, JOBS.loc[JOBS.index.repeat(times)])
    assert fit.leaves().to_dict() == long.leaves().to_dict() and fit.glance() == long.glance()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_change_nothing(unit):
    scaled = ab.tree(FORMULA, JOBS.assign(prestige=unit * JOBS["prestige"]))
    assert_close(scaled.fitted / unit, ab.tree(FORMULA, JOBS).fitted)


def test_dates_and_ordered_levels_are_cut_in_their_own_words():
    days = pd.date_range("2020-01-01", periods=60)
    sizes = pd.Categorical(np.repeat(["small", "medium", "large"], 20), ["small", "medium", "large"], True)
    data = pd.DataFrame({"day": days.date, "time": days, "size": sizes, "y": np.repeat([0, 9, 1], 20)})
    assert ab.tree("y ~ day", data, 0.01).leaves()["rule"][0] == "day < 2020-01-21"
    assert ab.tree("y ~ time", data, 0.01).leaves()["rule"][0] == "time < 2020-01-20 12:00:00"
    assert ab.tree("y ~ size", data, 0.01).leaves()["rule"][1] == "size > small; size <= medium"


def test_too_few_rows_and_a_constant_response_are_explained():
    assert "needs 20 rows" in str(ab.tree(FORMULA, JOBS[:2]))
    with pytest.warns(ab.AblineWarning, match="constant"):
        fit = ab.tree(FORMULA, JOBS.assign(prestige=0.1))
    assert set(fit.fitted) == {0.1}
    fit.plot("pruning")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("prestige ~ 1", {}, "variables to split on"),
        ("prestige ~ income * women", {}, "interactions by itself"),
        ("prestige ~ poly(income, 2)", {}, "single columns"),
        ("prestige ~ income + offset(women)", {}, "no offset"),
        ("I(prestige > 0) ~ income", {}, "1 class"),
        (FORMULA, {"complexity": -1}, "from 0 to 1"),
        (FORMULA, {"folds": 1}, "at least 2"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(ab.AblineError, match=message):
        ab.tree(formula, JOBS, **options)
