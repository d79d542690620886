"""Fit: what every model returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, final

import numpy as np

from abline.data.open import open_new
from abline.formula.design import WEIGHTS
from abline.formula.sample import Sample
from abline.inference.bootstrap import Bootstrap, bootstrap
from abline.inference.covariance import CLASSICAL, HAC, Cluster, Covariance, Vcov, kept
from abline.inference.estimates import Estimates
from abline.inference.vif import inflation_factors
from abline.models import prediction, registry, testing, updating
from abline.models.abilities import (
    Deletion,
    Derived,
    Equations,
    Nesting,
    Parts,
    Resampling,
    Response,
    RowStatistics,
    Scores,
)
from abline.models.model import Member
from abline.models.model_matrix import model_matrix
from abline.models.predictor import Predictor
from abline.models.record import Statistics
from abline.results.chart import Chart
from abline.results.document import Document, Page, remarks
from abline.results.errors import AblineError, require_choice, require_fraction, warn
from abline.results.finding import Diagnosis
from abline.results.hypothesis_test import Test
from abline.results.named import Named
from abline.results.remark import warnings_of
from abline.results.result import Result
from abline.results.seam import reach
from abline.results.table import Table
from abline.results.waiting import long

if TYPE_CHECKING:
    from abline.effects.delta import Estimate
    from abline.effects.means import Means


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Nesting, Resampling):
    """A fitted model. Print it for the summary.

    Results for each row have an entry for every row of the data, with NaN where a row was left out.
    """

    @final
    @property
    def coef(self) -> Named:
        """The coefficients; NaN for an aliased column, and infinite or NaN where separation makes them so."""
        return self._coefficients.named("estimate")

    @final
    @property
    def se(self) -> Named:
        """The standard errors."""
        self.require(Member.STANDARD_ERRORS)
        return self._coefficients.named("std_error")

    @final
    @property
    def vcov(self) -> np.ndarray:
        """The covariance matrix of the coefficients."""
        self.require(Member.STANDARD_ERRORS)
        return self._coefficients.spread @ self._coefficients.spread.T

    @final
    @cached_property
    def fitted(self) -> np.ndarray:
        """The fitted values, on the scale of the response; a column for each outcome if there are several."""
        if isinstance(self, Parts):
            return _read_only(self.joined(lambda fit: fit.fitted))
        return _read_only(self.sample.per_row(self.able(Response).mean))

    @final
    @cached_property
    def residuals(self) -> np.ndarray:
        """The response less the fitted values."""
        if isinstance(self, Parts):
            return _read_only(self.joined(lambda fit: fit.residuals))
        return _read_only(self.sample.per_row(self.able(Response).residual))

    @final
    @property
    def weights(self) -> np.ndarray | None:
        """The weights that were given, if any."""
        weighted = WEIGHTS in self.sample.design.variables
        return self.sample.per_row(lambda batch: batch[WEIGHTS]) if weighted else None

    @final
    @property
    def functions(self) -> Mapping[str, Callable[..., Any]]:
        """Your own functions, which the formula may use."""
        return self.sample.design.scope.functions

    @final
    def options(self) -> dict[str, object]:
        """The call's keyword arguments that differ from their defaults, but for the covariance."""
        return updating.options_of(self)

    @final
    def summary(self) -> Summary:
        """What `print` shows."""
        return Summary(self)

    @final
    @long("Finding the intervals")
    def tidy(self, level: float = 0.95) -> Table:
        """A row for each coefficient, with its test and interval."""
        notes, table = self._coefficients.covariance_notes, self.coefficient_table(level)
        return Table(
            {name: table[name] for name in table.columns}, notes=[*notes, *table.notes, *self.warnings]
        )

    @final
    @long("Summarising")
    def glance(self) -> Statistics:
        """The statistics of the whole fit, by name."""
        found = self.statistics() | self.costly_statistics()
        return {
            name: value.item() if isinstance(value, np.generic) else value for name, value in found.items()
        }

    @final
    @long("Predicting")
    def predict(
        self, new: object = None, original_scale: bool = False, *, population: bool = False
    ) -> np.ndarray:
        """Predict the mean; NaN where a predictor is missing or the prediction is not estimable.

        There is a column for each outcome or equation, if the model has several.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            original_scale: Undo a log, root, reciprocal or power on the left, by Duan's smearing.
            population: In a mixed model, use the fixed effects alone; `new` then needs no grouping factors.
        """
        source = None if new is None else open_new(new)
        if isinstance(self, Parts):
            return self.joined_predictions(source, original_scale, population)
        fit = self._targeting(population, new_row=False)
        if original_scale and prediction.is_transformed(self.sample.design):
            if inverse := prediction.change_of_unit(self):
                return inverse(prediction.predict(fit, source))
            self.require(Member.ORIGINAL_SCALE)
            return fit.able(Response).on_original_scale(source)
        return prediction.predict(fit, source)

    @final
    @long("Predicting")
    def interval(
        self,
        new: object = None,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        weights: object = None,
        *,
        original_scale: bool = False,
        population: bool = False,
    ) -> Table:
        """Predictions with intervals: `estimate lower upper`. Several outcomes have a line each.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            kind: `confidence` covers the mean, and `prediction` a new observation.
            level: The coverage.
            weights: For prediction intervals of a weighted fit: a column of `new`, an array or a number.
            original_scale: Undo a transformation on the left. `estimate` is then that of `predict`.
            population: In a mixed model, cover the mean over all groups, or a row of a new one.
        """
        require_choice("kind", kind, ("confidence", "prediction"))
        require_fraction("level", level)
        source = None if new is None else open_new(new)
        request = prediction.IntervalRequest(source, kind, level, weights, original_scale, population)
        if isinstance(self, Parts):
            return self.joined_intervals(request)
        table = prediction.interval(self._targeting(population, kind == "prediction"), request)
        return prediction.undone_interval(self, table, request, self) if original_scale else table

    @final
    @long("Testing")
    def test(self, *hypotheses: str) -> Test:
        """Test linear hypotheses jointly, such as `"height = 1"` and `"2*a - b = c"`."""
        self.require(Member.COEFFICIENTS, Member.STANDARD_ERRORS)
        return testing.linear_hypotheses(self, hypotheses)

    @final
    def slopes(
        self,
        variables: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        original_scale: bool = False,
        *,
        level: float = 0.95,
    ) -> Table:
        """The average effect of each column of the data on the prediction, through every term that it is in.

        It is the derivative for a number, and the change from the first level for a factor or a 0/1 column.

        Args:
            variables: Columns of the data. The default is every predictor.
            by: Average within each level of these columns.
            at: Set columns to a value in every row, or to each of several in turn: `{"age": [30, 60]}`.
            original_scale: Undo a transformation on the left, as `predict` does.
            level: The coverage of the intervals.
        """
        self.require_rows("average effects")
        return reach("slopes")(self, variables, by, at, original_scale, level)

    @final
    def means(
        self,
        variables: str | Sequence[str],
        by: str | Sequence[str] | None = None,
        at: Mapping[str, object] | None = None,
        *,
        level: float = 0.95,
    ) -> Means:
        """Adjusted means: equal weights over the other factors, and numbers at their means.

        They are averaged on the scale of the link, and taken back. `.pairs()` and `.versus()` compare them.

        Args:
            variables: The factor whose levels are compared, or several.
            by: Compare within each level of these.
            at: Values for any column, in place of its mean or of all its levels: `{"age": [30, 60]}`.
            level: The coverage of the intervals.
        """
        self.require_rows("adjusted means")
        return reach("means")(self, variables, by, at, level)

    @final
    def estimate(self, expression: str, *, level: float = 0.95) -> Estimate:
        """Any expression of the coefficients, such as `"-b / (2 * I(b^2))"`, by the delta method."""
        self.require(Member.COEFFICIENTS)
        return reach("estimate")(self, expression, level)

    @final
    @long("Testing")
    def anova(self, type: int | None = None) -> Table:
        """Test each term after those before it (1), those that do not contain it (2), or all (3).

        The default is 1, but 2 for a GAM. The tests are F or likelihood ratios, as suits the family, and
        Wald's under a robust covariance.
        """
        self.require(Member.STANDARD_ERRORS)
        if isinstance(self, Equations):
            return self.stacked(lambda fit: fit.anova(type))
        codings = testing.codings_for_anova(self, 1 if type is None else type)
        if not self.estimation.converged:
            self.refuse("tests of terms", "it did not converge")
        fit = self if codings is None else self.refit(lambda sample: sample.relearn(contrasts=codings))
        return fit.test_terms(type)

    @final
    def with_vcov(
        self,
        vcov: Vcov | None = None,
        *,
        cluster: object = None,
        lags: int | None = None,
        time: object = None,
    ) -> Self:
        """The same fit with another covariance, which its tests and intervals then use.

        Args:
            vcov: `classical`, `HC0` to `HC3`, `CR2` (the default with `cluster`), or `HAC` for a series.
            cluster: A column's name, or an array, that groups the rows; or the names of two columns.
            lags: Makes `HAC` Newey and West's, with so many lags.
            time: For `HAC`, a column's name, or an array, that orders the rows.
        """
        self.require(Member.COEFFICIENTS)
        if vcov is None and cluster is None and lags is None and time is None:
            raise AblineError("Name a covariance, such as 'HC3', or give cluster= or lags=.")
        return self.under(Covariance.of(vcov, cluster, lags, time)).announced(besides=self.warnings)

    @final
    def without(self, rows: object) -> Self:
        """Fit again without some rows: positions from 0, a boolean mask, or a pandas Index of labels."""
        return self.refit(lambda sample: sample.without(rows)).announced(warnings_of(self.sample.remarks()))

    @final
    def update(self, formula: str | None = None, data: object = None, **options: object) -> Self:
        """The same call with some arguments changed. Rows that `without` left out stay out.

        Args:
            formula: A new formula, in which a dot stands for what was there, as in `log(.) ~ . + x`.
            data: Another table.
            options: Any keyword of the model's function, such as `weights`, `family` or `cluster`.
        """
        if isinstance(self, Parts) and isinstance(self, Derived) and data is not None:
            self.refuse("update to other data", "its parts have a table each")
        return self._changed(lambda fit: updating.updated(fit, formula, data, options)).announced()

    @final
    def model_matrix(self) -> Table:
        """The columns that the formula made, unweighted, with NaN in the rows that were left out."""
        return model_matrix(self)

    @final
    @long("Going through the rows")
    def augment(self) -> Table:
        """For each row: `fitted residual leverage std_residual student_residual cooks_d dffits`."""
        if isinstance(self, Equations):
            return self.stacked(Fit.augment)
        statistics, outcomes = self.able(RowStatistics).row_statistics, prediction.predictor_of(self).outcomes
        names = next(self.sample.map(lambda batch: list(statistics(batch.take(slice(1))))))
        values = self.sample.per_row(lambda batch: np.column_stack(list(statistics(batch).values())))
        if outcomes:
            columns = {
                f"fitted_{name}": own.copy() for name, own in zip(outcomes, self.fitted.T, strict=True)
            }
        else:
            columns = {"fitted": self.fitted.copy(), "residual": self.residuals.copy()}
        return Table(columns | dict(zip(names, values.T, strict=True)), index=self.sample.source.index())

    @final
    @long("Going through the rows")
    def dfbetas(self) -> Table:
        """How many standard errors each row moves each coefficient."""

        def changes(fit: Fit) -> np.ndarray:
            return fit.sample.per_row(fit.able(Deletion).deletion_changes)

        names, values = (
            self._coefficients.names,
            self.joined(changes) if isinstance(self, Equations) else changes(self),
        )
        return Table(dict(zip(names, values.T, strict=True)), index=self.sample.source.index())

    @final
    def vif(self) -> Table:
        """How much the other terms inflate each term's variance: `term gvif df`."""
        if isinstance(self, Equations):
            return self.stacked(Fit.vif, with_terms=True)
        what = Member.INFLATION.value
        self.require(Member.INFLATION)
        layout = self.term_layout(what)
        if not layout.terms:
            self.refuse(what, "it has no terms")
        if self.estimates.limits is not None:
            self.refuse(f"{what} under separation", "some variances are infinite")
        factors, df = inflation_factors(self.estimates, layout)
        centred = layout.intercept or self.sample.design.absorbed
        notes = [] if centred else ["Without an intercept these also reflect the columns' means."]
        if self.estimates.basis.aliases:
            notes.append("Aliased columns are left out.")
        return Table({"term": [term.label for term in layout.terms], "gvif": factors, "df": df}, notes=notes)

    @final
    @long("Resampling")
    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: object = None, seed: int | None = 0
    ) -> Bootstrap:
        """Like `tidy`, from `n` resamples, with BCa intervals. The result's `draws` has every resample.

        A clustered fit resamples its clusters, and a fit with correlated rows its outermost groups.
        """
        self.require(Member.COEFFICIENTS, Member.BOOTSTRAP)
        if not self.estimation.converged:
            self.refuse("bootstrap", "it did not converge")
        if not self.estimates.names:
            self.refuse("bootstrap", "it has no coefficients")
        if not np.isfinite(self.estimates.values).any():
            self.refuse("bootstrap", "no coefficient has a finite estimate")
        if cluster is None and isinstance(self.covariance, HAC):
            raise AblineError(
                "Resampling rows would lose the serial correlation that HAC allows for. Give cluster= "
                "blocks of time."
            )
        if cluster is None and isinstance(self.covariance, Cluster):
            cluster = self.covariance.by
        units = self.independent_units(None if cluster is None else kept(cluster, self.sample.source))

        def estimate(sample: Sample) -> Estimates | None:
            estimation = self.resample(sample).estimation
            return estimation.estimates if estimation.converged else None

        doubts = [remark.text for remark in self.remarks if remark.code == "weak_instruments"]
        return bootstrap(
            self.estimates, self.sample, estimate, n, level, units, seed, self.resample_solver, doubts
        )

    @final
    def check(self) -> Diagnosis:
        """Say what is wrong with the model, and what to do about it."""
        self.require_rows("the checks")
        return reach("check")(self)

    @final
    def sensitivity(self) -> Table:
        """Each coefficient under other reasonable fits, and which conclusions change."""
        self.require(Member.COEFFICIENTS, Member.SENSITIVITY)
        return reach("sensitivity")(self)

    @final
    @long("Saving")
    def save(self, path: str | PathLike[str]) -> Path:
        """Write the model, without its rows, as JSON that `ab.load` reads in this and every later release."""
        return reach("save_fit")(self, path)

    @final
    def chart(self, kind: str | None = None, **options: Any) -> Chart:
        self.require_rows("plots")
        return reach("fit_chart")(self, kind, **options)

    @final
    def page(self) -> Page:
        self.require_rows("the report")
        return registry.piece(self.verb, "page")(self)

    @final
    @long("Summarising")
    def document(self) -> Document:
        return Document(self.title, [*self.summary_blocks(), *remarks(self.notes, self.warnings)])

    @final
    def main_table(self) -> Table:
        return next(iter(self.tables().values())) if Member.COEFFICIENTS in self.model.lacks else self.tidy()

    @final
    def to_dict(self) -> dict[str, Any]:
        notes = [*self.estimates.covariance_notes, *self.notes, *self.warnings]
        found = {"coefficients": self.coefficient_table(0.95).to_dict(), "fit": self.glance(), "notes": notes}
        return found | {name: table.to_dict() for name, table in self.tables().items()}

    @final
    def announced(self, besides: tuple[str, ...] = ()) -> Self:
        """The last step before a user gets the fit: raise its warnings."""
        if warnings := [warning for warning in self.warnings if warning not in besides]:
            warn(*warnings)
        if self.glance_at_once and not self.sample.source.in_memory:
            self.glance()  # a file may change, so cache what is needed of it
        return self

    @final
    @long("Standard errors")
    def under(self, covariance: Covariance) -> Self:
        """`with_vcov`, without raising warnings."""
        if not covariance.robust and not self.covariance.robust:
            return self
        return self._changed(lambda fit: fit._under(covariance))

    @final
    @long("Fitting")
    def refit(self, other: Callable[[Sample], Sample]) -> Self:
        """The same model and covariance on the sample that `other` makes of its own, without warnings."""

        def again(fit: Fit) -> Fit:
            return replace(fit.model.fit(other(fit.sample), start=fit), context=fit.context).under(
                fit.covariance
            )

        return self._changed(again)

    def _changed(self, change: Callable[[Fit], Fit]) -> Self:
        return self.rebuilt(change) if isinstance(self, Derived) else change(self)  # type: ignore[return-value]

    def _under(self, covariance: Covariance) -> Self:
        plain, own = replace(self, covariance=CLASSICAL, sandwich=None), self.estimation.estimates
        if not covariance.robust:
            return plain
        self.require(Member.STANDARD_ERRORS)
        scores, covariance = (
            plain.able(Scores),
            covariance.settled(self.sample.source, self.model.cluster_kind),
        )
        scores.require_suitable(covariance)
        if self.sample.census.used <= own.basis.rank:
            raise AblineError(
                f"{covariance.name} standard errors need residuals, but the fit has as many coefficients as "
                "rows."
            )
        if not own.basis.rank or np.isnan(own.mixing).all():  # no covariance holds, and a warning says why
            return replace(plain, covariance=covariance)
        return replace(
            plain, covariance=covariance, sandwich=covariance.apply(own, self.sample, scores.sandwich_scores)
        )

    def _targeting(self, population: bool, new_row: bool) -> Self:
        predictor = prediction.predictor_of(self).targeting(population, new_row)
        return self if predictor is self.predictor else replace(self, predictor=predictor)

    @property
    def _coefficients(self) -> Estimates:
        self.require(Member.COEFFICIENTS)
        return self.estimates


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ResponseFit(Fit, Response):
    """A fit of one response, which is what the shared checks and plots take."""

    predictor: Predictor


class Summary(Result):
    """A fit's printed summary, in any format."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._document = fit, fit.document()

    def document(self) -> Document:
        return self._document

    def main_table(self) -> Table:
        printed = [table for table in self._tables() if "estimate" in table.columns]
        return printed[0] if printed else self._fit.main_table()


def _read_only(values: np.ndarray) -> np.ndarray:
    """The fit keeps it, so a change would alter later answers."""
    values.flags.writeable = False
    return values
