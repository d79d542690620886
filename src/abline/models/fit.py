"""Fit: what every model returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from abline.data.open import open_new
from abline.formula.design import WEIGHTS
from abline.formula.sample import Sample
from abline.inference import sandwich
from abline.inference.estimates import Estimates
from abline.inference.vif import inflation_factors
from abline.models import prediction, testing
from abline.models.family import Family
from abline.results.chart import Chart
from abline.results.document import Document, Page, remarks
from abline.results.errors import AblineError, require_choice, require_fraction, warn
from abline.results.finding import Diagnosis
from abline.results.hypothesis_test import Test
from abline.results.named import Named
from abline.results.result import Result
from abline.results.seam import reach
from abline.results.table import Table

Vcov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"]
VCOVS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")


@dataclass(frozen=True)
class CovarianceChoice:
    """The arguments of `with_vcov`, and the fit's state without them."""

    arguments: dict[str, Any]
    classical: Estimates
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Family):
    """A fitted model. Print it for the summary.

    Results for each row have an entry for every row of the data, with NaN where a row was left out.
    """

    choice: CovarianceChoice | None = None

    @property
    def coef(self) -> Named:
        """The coefficients; NaN for an aliased column."""
        return Named(self.estimates.names, self.estimates.values)

    @property
    def se(self) -> Named:
        """The standard errors."""
        return Named(self.estimates.names, self.estimates.se)

    @property
    def vcov(self) -> np.ndarray:
        """The covariance matrix of the coefficients."""
        return self.estimates.spread @ self.estimates.spread.T

    @cached_property
    def fitted(self) -> np.ndarray:
        """The fitted values, on the scale of the response."""
        return _read_only(self.sample.per_row(self.mean))

    @cached_property
    def residuals(self) -> np.ndarray:
        """The response less the fitted values."""
        return _read_only(self.sample.per_row(self.residual))

    @property
    def weights(self) -> np.ndarray | None:
        """The weights that were given, if any."""
        weighted = WEIGHTS in self.sample.design.variables
        return self.sample.per_row(lambda batch: batch[WEIGHTS]) if weighted else None

    @property
    def functions(self) -> Mapping[str, Callable[..., Any]]:
        """Your own functions, which the formula may use."""
        return self.sample.design.scope.functions

    def summary(self) -> Summary:
        """What `print` shows."""
        return Summary(self)

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each coefficient, with its Wald test and interval."""
        return Table(self.estimates.tidy(level), notes=[*self.estimates.covariance_notes, *self.warnings])

    def glance(self) -> dict[str, Any]:
        """The statistics of the whole fit, by name."""
        return self.statistics()

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        """Predict the mean; NaN where a predictor is missing or the prediction is not estimable.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            original_scale: Undo a log, root, reciprocal or power on the left, by Duan's smearing.
        """
        return prediction.predict(self, new, original_scale)

    def interval(
        self,
        new: Any = None,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        weights: Any = None,
        *,
        original_scale: bool = False,
    ) -> Table:
        """Predictions with intervals: `estimate lower upper`.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            kind: `confidence` covers the mean, and `prediction` a new observation.
            level: The coverage.
            weights: For prediction intervals of a weighted fit: a column of `new`, an array or a number.
            original_scale: Undo a transformation on the left. `estimate` is then the median, not the mean.
        """
        require_choice("kind", kind, ("confidence", "prediction"))
        require_fraction("level", level)
        source = None if new is None else open_new(new)
        table = self.interval_table(source, kind, level, weights)
        if original_scale:
            table = prediction.undone_interval(self, table)
        return table.indexed((source or self.sample.source).index())

    def test(self, *hypotheses: str) -> Test:
        """Test linear hypotheses jointly, such as `"height = 1"` and `"2*a - b = c"`."""
        return testing.linear_hypotheses(self, hypotheses)

    def anova(self, type: int = 1) -> Table:
        """Test each term after those before it (1), those that do not contain it (2), or all (3)."""
        return testing.wald_anova(self.for_anova(type), type)

    def with_vcov(self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None) -> Self:
        """The same fit with another covariance, which its tests and intervals then use.

        Args:
            vcov: `classical`, `HC0` to `HC3`, or `HAC` for Newey–West.
            cluster: A column's name, or an array, that groups the rows.
            lags: For `HAC`. The default is ⌊4 (n/100)^(2/9)⌋.
        """
        fit = self.under_covariance(vcov, cluster=cluster, lags=lags)
        warn(*(warning for warning in fit.warnings if warning not in self.warnings))
        return fit._outliving_data()

    def without(self, rows: Any) -> Self:
        """Fit again without some rows: positions from 0, a boolean mask, or a pandas Index of labels."""
        return self.refit(self.sample.without(rows)).announced()

    def augment(self) -> Table:
        """For each row: `fitted residual leverage std_residual student_residual cooks_d dffits`."""
        names = next(self.sample.map(lambda batch: list(self.deletion(batch.take(slice(1))))))
        values = self.sample.per_row(
            lambda batch: np.column_stack(
                [self.mean(batch), self.residual(batch), *self.deletion(batch).values()]
            )
        )
        return Table(
            dict(zip(["fitted", "residual", *names], values.T, strict=True)), index=self.sample.source.index()
        )

    def dfbetas(self) -> Table:
        """How many standard errors each row moves each coefficient."""
        return Table(
            dict(zip(self.estimates.names, self.sample.per_row(self.deletion_changes).T, strict=True)),
            index=self.sample.source.index(),
        )

    def vif(self) -> Table:
        """How much the other terms inflate each term's variance: `term gvif df`."""
        layout = self.term_layout("variance inflation factors")
        if not layout.terms:
            self.refuse("variance inflation factors", "it has no terms")
        factors, df = inflation_factors(self.estimates, layout)
        notes = [] if layout.intercept else ["Without an intercept these also reflect the columns' means."]
        if self.estimates.basis.aliases:
            notes.append("Aliased columns are left out.")
        return Table({"term": [term.label for term in layout.terms], "gvif": factors, "df": df}, notes=notes)

    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: Any = None, seed: int | None = 0
    ) -> Table:
        """Like `tidy`, from `n` resamples, with BCa intervals. A clustered fit resamples its clusters."""
        from abline.inference.bootstrap import bootstrap

        estimator = self.estimator or self.refuse("bootstrap", "it cannot be refitted to other rows")
        if not self.estimates.names:
            self.refuse("bootstrap", "it has no coefficients")
        if cluster is None and self.choice:
            if self.choice.arguments["vcov"] == "HAC":
                raise AblineError(
                    "Resampling rows would lose the serial correlation that HAC allows for. Give cluster= "
                    "blocks of time."
                )
            cluster = self.choice.arguments["cluster"]
        return bootstrap(
            self.estimates,
            self.sample,
            lambda sample: estimator(sample).estimates,
            n,
            level,
            cluster,
            seed,
            self.residual if self.least_squares else None,
        )

    def check(self) -> Diagnosis:
        """Say what is wrong with the model, and what to do about it."""
        return reach("check")(self)

    def sensitivity(self) -> Table:
        """Each coefficient under other reasonable fits, and which conclusions change."""
        return reach("sensitivity")(self)

    def chart(self, kind: str | None = None, **options: Any) -> Chart:
        return reach("fit_chart")(self, kind or self.default_chart, **options)

    def page(self) -> Page:
        return reach("fit_page")(self)

    def document(self) -> Document:
        blocks = [*self.blocks_before(), *self.coefficient_blocks(), *self.blocks_after()]
        return Document(self.title, [*blocks, *remarks(self.notes, self.warnings)])

    def main_table(self) -> Table:
        return self.tidy()

    def to_dict(self) -> dict[str, Any]:
        notes = [*self.estimates.covariance_notes, *self.notes, *self.warnings]
        return {"coefficients": self.tidy().to_dict(), "fit": self.glance(), "notes": notes}

    def announced(
        self, vcov: Vcov | None = "classical", cluster: Any = None, lags: int | None = None
    ) -> Self:
        """The last step of a model's function: apply the covariance asked for, and raise the warnings."""
        if cluster is not None or lags is not None:
            vcov = None if vcov == "classical" else vcov
        fit = self if vcov == "classical" else self.under_covariance(vcov, cluster=cluster, lags=lags)
        if fit.warnings:
            warn(*fit.warnings)
        return fit._outliving_data()

    def _outliving_data(self) -> Self:
        """A file may change, so cache what `glance` needs of it."""
        if self.glance_at_once and not self.sample.source.in_memory:
            self.glance()
        return self

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        """`with_vcov`, without raising warnings."""
        if vcov is None and cluster is None and lags is None:
            raise AblineError("Name a covariance, such as 'HC3', or give cluster= or lags=.")
        kind = vcov or ("HAC" if cluster is None else self.cluster_kind)
        require_choice("vcov", kind, VCOVS)
        if cluster is not None:
            require_choice("With cluster, vcov", kind, ("HC0", "HC1"))
        if lags is not None:
            require_choice("With lags, vcov", kind, ("HAC",))
        plain = self
        if self.choice:
            plain = replace(self, estimates=self.choice.classical, warnings=self.choice.warnings, choice=None)
        if kind == "classical":
            return plain
        if self.sample.census.used <= self.estimates.basis.rank:
            raise AblineError(f"{kind} needs residuals, but the fit has as many coefficients as rows.")
        if cluster is not None:
            estimates, warnings = sandwich.clustered(
                plain.estimates, self.sample, plain.working, cluster, kind
            )
        elif kind == "HAC":
            estimates, warnings = sandwich.newey_west(plain.estimates, self.sample, plain.working, lags), []
        else:
            estimates, warnings = sandwich.heteroscedastic(plain.estimates, self.sample, plain.working, kind)
        choice = CovarianceChoice(
            {"vcov": kind, "cluster": sandwich.kept(cluster), "lags": lags}, plain.estimates, plain.warnings
        )
        return replace(plain, estimates=estimates, warnings=(*plain.warnings, *warnings), choice=choice)

    def refit(self, sample: Sample) -> Self:
        """The same model, options and covariance on another Sample, without raising warnings."""
        fit = (self.estimator or self.refuse("way to be refitted"))(sample)
        return fit.under_covariance(**self.choice.arguments) if self.choice else fit

    def interval_table(self, new: Any, kind: str, level: float, weights: Any) -> Table:
        """`interval`, on the scale of the formula's left side."""
        return prediction.interval(self, new, kind, level, weights)

    def for_anova(self, type: int) -> Self:
        """This fit or, for Type III, the same in sum coding."""
        codings = testing.codings_for_anova(self, type)
        return self if codings is None else self.refit(self.sample.relearn(contrasts=codings))

    def require_within(self, larger: Self) -> None:
        """Raise unless this model is a special case of `larger`, on the same rows."""
        testing.require_nested(self, larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        """Test this fit against a special case of it; `largest` is the source of any error variance."""
        return testing.wald_against(self, smaller)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Summary(Result):
    """A fit's printed summary, in any format."""

    def __init__(self, fit: Fit) -> None:
        self._document = fit.document()

    def document(self) -> Document:
        return self._document

    def main_table(self) -> Table:
        return next(table for table in self._tables() if "estimate" in table.columns)


def _read_only(values: np.ndarray) -> np.ndarray:
    """The fit keeps it, so a change would alter later answers."""
    values.flags.writeable = False
    return values
