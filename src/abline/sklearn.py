"""Formulas as scikit-learn estimators, for `Pipeline`, `cross_val_score` and `GridSearchCV`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

import abline
from abline.data.convert import library_of, to_column
from abline.data.memory import MemorySource
from abline.data.open import open_source
from abline.data.source import Source
from abline.formula.parser import parse_formula
from abline.formula.syntax import Name, names_in
from abline.models.fit import Fit
from abline.models.registry import FAMILIES
from abline.results.errors import AblineError, require_choice, require_package
from abline.results.wording import listing

require_package("sklearn", "abline.sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

OF_ONE_RESPONSE = [verb for verb in FAMILIES if verb not in ("system", "sem")]


class _FormulaEstimator(BaseEstimator):
    def __init__(self, formula: str, model: str, options: Mapping[str, Any] | None) -> None:
        self.formula, self.model, self.options = formula, model, options

    def _fit(self, X: Any, y: Any, sample_weight: Any, **defaults: Any) -> None:
        require_choice("model", self.model, OF_ONE_RESPONSE)
        response, table = parse_formula(self.formula).response, _table(X)
        if response is None or len(names := names_in(response)) != 1:
            raise AblineError("The left side of the formula must name one variable, which stands for y.")
        options = defaults | dict(self.options or {})
        if sample_weight is not None:
            options["weights"] = np.asarray(sample_weight)
        data = table.with_columns({names[0]: to_column(y, names[0])})
        self.fit_: Fit = getattr(abline, self.model)(self.formula, data, **options)
        self.coef_, self.n_features_in_ = self.fit_.estimates.values, len(table.names)
        if library_of(X):
            self.feature_names_in_ = np.array(table.names, dtype=object)

    def _mean(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table = _table(X)
        if not library_of(X) and len(table.names) != self.n_features_in_:
            raise AblineError(
                f"X has {len(table.names)} columns, but the fit was given {self.n_features_in_}."
            )
        if isinstance(self.fit_.sample.design.formula.response, Name):
            return self.fit_.predict(table)
        return self.fit_.predict(table, original_scale=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


class Regressor(RegressorMixin, _FormulaEstimator):
    """A model of abline as a regressor. After `fit`, the whole result is `fit_`.

    Args:
        formula: Its left side names y, and may transform it: predictions come back on the scale of y. The
            columns of a plain array are x0, x1 and so on.
        model: The name of the model, such as `lm`, `robust` or `gam`.
        options: That model's keyword arguments.
    """

    def __init__(
        self, formula: str = "y ~ .", model: str = "lm", options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(formula, model, options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._mean(X)


class Classifier(ClassifierMixin, _FormulaEstimator):
    """A binomial model of abline as a classifier of two classes. After `fit`, the whole result is `fit_`.

    Args:
        formula: Its left side names y. The columns of a plain array are x0, x1 and so on.
        model: `glm` or `gam`.
        options: That model's keyword arguments.
    """

    def __init__(
        self, formula: str = "y ~ .", model: str = "glm", options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(formula, model, options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        require_choice("model", self.model, ("glm", "gam"))
        if to_column(y, "y").missing.any():
            raise AblineError("y has missing values. Remove those rows first.")
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) != 2:
            raise AblineError(f"y must have two classes, but it has {listing(self.classes_)}.")
        self._fit(X, codes, sample_weight, family="binomial")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        chance = self._mean(X)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        chance = self._mean(X)
        if np.isnan(chance).any():
            row = int(np.argmax(np.isnan(chance))) + 1
            raise AblineError(f"Row {row} has no class: a predictor is missing, or it is not estimable.")
        return self.classes_[(chance > 0.5).astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _table(X: Any) -> Source:
    if library_of(X):
        return open_source(X)
    array = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
    if array.ndim != 2:
        raise AblineError(
            f"X must be a table, or an array of rows and columns, but its shape is {array.shape}."
        )
    return MemorySource.of_mapping({f"x{place}": column for place, column in enumerate(array.T)})
