"""Formulas as scikit-learn estimators, for `Pipeline`, `cross_val_score` and `GridSearchCV`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

import abline
from abline.data.columns import Column, Labels
from abline.data.convert import to_column
from abline.data.memory import MemorySource
from abline.data.native import has_names, is_table
from abline.data.open import open_source
from abline.data.source import Source
from abline.formula.layout import INTERCEPT
from abline.formula.parser import parse_formula
from abline.formula.syntax import Formula, Name, quoted, renamed
from abline.models.registry import FAMILIES
from abline.results.errors import AblineError, NoSuchMember, require_choice, require_package, warn
from abline.results.wording import count, listing

require_package("sklearn", "abline.sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d  # noqa: E402

OF_ONE_RESPONSE = [verb for verb in FAMILIES if verb not in ("system", "sem", "ordinal", "multinomial")]


class _FormulaEstimator(BaseEstimator):
    def __init__(self, formula: str, model: str, options: Mapping[str, Any] | None) -> None:
        self.formula, self.model, self.options = formula, model, options

    def _fit(self, X: Any, y: Any, response: Any, sample_weight: Any, **defaults: Any) -> None:
        """`y` is as the user gave it, and `response` as the model takes it."""
        require_choice("model", self.model, OF_ONE_RESPONSE)
        formula, table = parse_formula(self.formula), _table(X)
        if formula.response is None or len(formula.response.names) != 1:
            raise AblineError("The left side of the formula must name one variable, which stands for y.")
        text, (name,) = self.formula, formula.response.names
        if name in table.names and not _same(table.collect([name])[name], to_column(y, name)):
            while name in table.names:  # a feature has the name, so the response takes another
                name += "_"
            text = str(Formula(renamed(formula.response, name), formula.right))
        options = defaults | dict(self.options or {})
        if sample_weight is not None:
            options["weights"] = np.asarray(sample_weight)
        data = table.with_columns({name: to_column(response, name)})
        self.fit_ = getattr(abline, self.model)(text, data, **options)
        self._features, self._named = list(table.names), has_names(X)
        self._transformed = not isinstance(formula.response, Name)
        self._terms = _terms_by_feature(formula, table, self.fit_)
        self.n_features_in_ = len(table.names)
        if self._named:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _mean(self, X: Any) -> np.ndarray:
        """Two tables are matched by name. If either is a plain array, columns are matched by place."""
        check_is_fitted(self)
        table = _table(X)
        if not (self._named and has_names(X)) and list(table.names) != self._features:
            if len(table.names) != self.n_features_in_:
                raise AblineError(
                    f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            if set(table.names) != set(self._features):
                columns = table.collect(table.names).values()
                table = MemorySource.of_columns(dict(zip(self._features, columns, strict=True)))
        return (
            self.fit_.predict(table, original_scale=True) if self._transformed else self.fit_.predict(table)
        )

    def _line(self, member: str) -> tuple[float, np.ndarray]:
        check_is_fitted(self)
        if self._terms is None:
            raise NoSuchMember(
                f"There is no {member}, since this model does not have one coefficient for each feature. "
                "Its coefficients are in fit_."
            )
        coef = dict(self.fit_.coef.items())
        slopes = [coef[self._terms[name]] if name in self._terms else 0.0 for name in self._features]
        return float(coef.get(INTERCEPT, 0.0)), np.where(np.isnan(slopes), 0.0, slopes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.categorical = inputs.string = inputs.sparse = True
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
        y = _target(y)
        self._fit(X, y, y, sample_weight)
        return self

    @property
    def coef_(self) -> np.ndarray:
        """A coefficient for each feature, in the order of X; 0 if it is unused or aliased."""
        return self._line("coef_")[1]

    @property
    def intercept_(self) -> float:
        """The intercept; 0 if there is none."""
        return self._line("intercept_")[0]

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
        y = _target(y)
        if to_column(y, "y").missing.any():
            raise AblineError("y has missing values. Remove those rows first.")
        with _as_abline_errors(), np.errstate(invalid="ignore"):
            check_classification_targets(np.asarray(y))
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_):,}"
            raise AblineError(
                f"Only binary classification is supported. y must have two classes, but it has {found}: "
                f"{listing(self.classes_)}."
            )
        self._fit(X, y, codes, sample_weight, family="binomial")
        return self

    @property
    def coef_(self) -> np.ndarray:
        """One row, with a coefficient for each feature in the order of X; 0 if it is unused or aliased."""
        return self._line("coef_")[1][None]

    @property
    def intercept_(self) -> np.ndarray:
        """The intercept, as an array of one; 0 if there is none."""
        return np.array([self._line("intercept_")[0]])

    def predict_proba(self, X: Any) -> np.ndarray:
        chance = self._mean(X)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        chance = self._mean(X)
        classes, unknown = self.classes_[(chance > 0.5).astype(int)], np.isnan(chance)
        if not unknown.any():
            return classes
        warn(
            f"There is no class for {count(int(unknown.sum()), 'row')}, the first being row "
            f"{np.argmax(unknown) + 1}: a predictor is missing, or the prediction is not estimable."
        )
        return np.where(unknown, np.nan, classes if classes.dtype.kind in "iuf" else classes.astype(object))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@contextmanager
def _as_abline_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise AblineError(str(error)) from None


def _table(X: Any) -> Source:
    if has_names(X):
        return open_source(X)
    with _as_abline_errors():
        array = check_array(X, dtype=None, accept_sparse="csc", ensure_all_finite=False, input_name="X")
    if isinstance(X, list | tuple) and array.dtype.kind == "U":
        array = np.array(X, dtype=object)  # or the numbers among the text would become text
    array = array.toarray() if hasattr(array, "toarray") else array
    return MemorySource.of_mapping({f"x{place}": column for place, column in enumerate(array.T)})


def _target(y: Any) -> Any:
    """A series keeps its own type, which may mark missing values in ways that an array cannot."""
    if has_names(y) and not is_table(y):
        return y
    with _as_abline_errors():
        return column_or_1d(y, warn=True)


def _same(column: Column, y: Column) -> bool:
    if isinstance(column, Labels) or isinstance(y, Labels):
        return np.array_equal(column.as_labels().texts(), y.as_labels().texts())
    return np.array_equal(column.values, y.values, equal_nan=True)


def _terms_by_feature(formula: Formula, table: Source, fit: Any) -> dict[str, str] | None:
    """The name of each feature's coefficient. None if a feature has several, or a coefficient has no one."""
    try:
        names = [name for name in fit.coef.keys() if name != INTERCEPT]  # noqa: SIM118
    except (AblineError, AttributeError):  # as for a smoother
        return None
    features = {node.text: node.names[0] for node in formula.right.walk() if len(node.names) == 1}
    features |= {quoted(name): name for name in table.names}
    features = {text: name for text, name in features.items() if name in table.names}

    def feature_of(term: str) -> str | None:
        if term in features:
            return features[term]
        for text, name in features.items():  # the column of a factor is named for it and a level
            if term.startswith(text):
                levels = table.collect([name])[name].as_labels().levels
                if term.removeprefix(text) in (*levels, "TRUE"):
                    return name
        return None

    terms: dict[str, str] = {}
    for term in names:
        if (name := feature_of(term)) is None or name in terms:
            return None
        terms[name] = term
    return terms
