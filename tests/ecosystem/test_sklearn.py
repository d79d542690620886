import pickle

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
    coded = x.assign(wc=x.wc == "yes")
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(coded, MROZ.lfp)
    assert_close(ours.predict_proba(x), theirs.predict_proba(coded), rtol=1e-6)
    assert list(ours.predict(x)) == list(theirs.predict(coded))
    assert cross_val_score(ours, x, MROZ.lfp, scoring="roc_auc").mean() > 0.6
    with pytest.raises(ab.AblineError, match="two classes"):
        ours.fit(x, MROZ.k5)
