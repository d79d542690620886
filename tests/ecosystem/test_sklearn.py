import pickle

import numpy as np
import pytest
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_close, dataset

import abline as ab
from abline.sklearn import Classifier, Regressor

TREES, MROZ = dataset("trees"), dataset("Mroz")


def test_in_a_pipeline_it_scores_as_scikit_learns_own():
    x, y = TREES[["Girth", "Height"]], TREES.Volume
    scores = [
        cross_val_score(make_pipeline(StandardScaler(), last), x, y)
        for last in (Regressor(), LinearRegression())
    ]
    assert_close(*scores)


def test_a_transformed_response_is_predicted_on_its_own_scale():
    formula, weights = "log(Volume) ~ log(Girth)", TREES.Height.to_numpy()
    regressor = Regressor(formula).fit(TREES[["Girth"]], TREES.Volume, sample_weight=weights)
    want = ab.lm(formula, TREES, weights=weights).predict(TREES, original_scale=True)
    assert_close(pickle.loads(pickle.dumps(regressor)).predict(TREES[["Girth"]]), want)


def test_formulas_and_models_can_be_searched():
    grid = {"formula": ["y ~ Height", "y ~ poly(Girth, 2) + Height"], "model": ["lm", "robust"]}
    search = GridSearchCV(Regressor(), grid, cv=KFold(3, shuffle=True, random_state=0)).fit(
        TREES[["Girth", "Height"]], TREES.Volume
    )
    assert search.best_params_["formula"] == grid["formula"][1]


def test_the_classifier_is_logistic_regression():
    x = MROZ[["k5", "age", "wc"]]
    ours = Classifier("lfp ~ k5 + age + wc").fit(x, MROZ.lfp)
    chance = ab.glm("lfp ~ k5 + age + wc", MROZ, family="binomial").fitted
    assert_close(ours.predict_proba(x), np.column_stack([1 - chance, chance]))
    assert list(ours.predict(x)) == list(np.where(chance > 0.5, "yes", "no"))
    assert cross_val_score(ours, x, MROZ.lfp, scoring="roc_auc").mean() > 0.6
    with pytest.raises(ab.AblineError, match="two classes"):
        ours.fit(x, MROZ.k5)


@pytest.mark.filterwarnings("ignore::abline.AblineWarning")  # its tables are tiny, or separated
@parametrize_with_checks([Regressor(), Classifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ y_ + y", "log(y) ~ ."])
def test_a_feature_named_as_the_response_stays_a_feature(formula):
    x = TREES[["Height", "Girth"]].set_axis(["y_", "y"], axis=1)
    want = ab.lm(formula.partition("~")[0].replace("y", "Volume") + "~ Height + Girth", TREES)
    assert_close(Regressor(formula).fit(x, TREES.Volume).coef_, np.asarray(want.coef)[1:])


def test_a_copy_of_the_response_is_no_feature():
    assert list(Regressor("Volume ~ .").fit(TREES, TREES.Volume).fit_.coef.keys())[1:] == ["Girth", "Height"]
    assert len(Classifier("lfp ~ .").fit(MROZ[["lfp", "k5"]], MROZ.lfp).fit_.coef) == 2


def test_coefficients_stand_in_the_order_of_the_features():
    x = MROZ[["k5", "hc", "age", "wc"]]
    ours = Classifier("y ~ wc + log(age) + k5").fit(x, MROZ.lfp)
    intercept, wc, age, k5 = np.asarray(ab.glm("lfp ~ wc + log(age) + k5", MROZ, family="binomial").coef)
    assert_close(ours.coef_, [[k5, 0, age, wc]])
    assert_close(ours.intercept_, [intercept])


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
def test_selectors_pick_the_features_that_matter(selector):
    x = np.random.default_rng(0).normal(size=(80, 5))
    y = 100 + 3 * x[:, 1] - 3 * x[:, 3] + x[:, 4] / 10
    assert list(selector(Regressor()).fit(x[:, :4], y).get_support()) == [False, True, False, True]


@pytest.mark.parametrize(
    ("formula", "model", "options"),
    [
        ("y ~ poly(Girth, 2)", "lm", None),
        ("y ~ Girth:Height", "lm", None),
        ("y ~ s(Girth) + Height", "gam", None),
        ("y ~ Girth", "smooth", None),
        ("y ~ a*Girth^b", "nls", {"start": {"a": 1, "b": 2}}),
    ],
)
def test_there_is_no_coef_where_features_and_coefficients_do_not_pair_up(formula, model, options):
    fitted = Regressor(formula, model, options).fit(TREES[["Girth", "Height"]], TREES.Volume)
    assert fitted.score(TREES, TREES.Volume) > 0.9
    assert not hasattr(fitted, "coef_")


def test_an_array_is_matched_with_a_table_by_place():
    x = TREES[["Girth", "Height"]]
    for fitted_to, new in ((x, x.to_numpy()), (x.to_numpy(), x), (x, x[["Height", "Girth"]])):
        regressor = Regressor().fit(fitted_to, TREES.Volume)
        assert_close(regressor.predict(new), regressor.fit_.fitted)


def test_a_row_with_a_missing_feature_has_no_class():
    classifier = Classifier().fit(MROZ[["k5"]], MROZ.lfp)
    with pytest.warns(ab.AblineWarning, match="no class for 1 row, the first being row 2"):
        assert list(map(str, classifier.predict([[0], [np.nan], [3]]))) == ["yes", "nan", "no"]
