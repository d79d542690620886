"""The fit of one quantile."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from abline.formula.design import Batch
from abline.formula.syntax import Name
from abline.inference.retransform import inverse_of
from abline.inference.working import Working
from abline.models.fit import Fit, Vcov
from abline.models.quantile.charts import calibration_chart
from abline.models.quantile.density import Density, Quotient
from abline.models.remarks import residual_summary
from abline.numerics.solution import Basis
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import count, number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileFit(Fit):
    """The fit of the quantile `tau`. `loss` is the sum that it minimises."""

    verb: ClassVar[str] = "quantile"
    kind: ClassVar[str] = "Quantile regression"
    default_chart: ClassVar[str] = "calibration"

    tau: float
    density: Density
    design_basis: Basis  # orthonormal under the given weights alone
    floor: float  # smaller residuals are zero
    loss: float
    null_loss: float
    log_weights: float

    @property
    def title(self) -> str:
        return f"{self.kind} (tau = {self.tau:g}): {self.formula}"

    @property
    def estimand(self) -> str:
        return "median" if self.tau == 0.5 else f"{self.tau:g} quantile"

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {"calibration": partial(calibration_chart, self)}

    def options(self) -> dict[str, Any]:
        return {"tau": self.tau} | ({} if isinstance(self.density, Quotient) else {"se": "ker"})

    def plain_words(self) -> list[str]:
        what = self.estimand
        return [
            f"The fit is the {what} of {self.sample.design.response}: about {100 * self.tau:g}% of rows lie "
            "below it.",
            f"A coefficient is the change in that {what}, not in the mean, for one more unit of its column "
            "with the others held fixed.",
        ]

    def residual(self, batch: Batch) -> np.ndarray:
        residual = super().residual(batch)
        return np.where(np.abs(residual) <= self.floor, 0.0, residual)

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        return self.residual(batch) * _weights(batch)

    def noise_variance(self, batch: Batch) -> float:
        self.refuse("prediction intervals", "fit the two ends instead, as with tau=[0.025, 0.975]")

    def working(self, batch: Batch) -> Working:
        residual, weights = self.residual(batch), _weights(batch)
        if isinstance(self.density, Quotient):
            heights = self.density.at(weights * batch.x.times(self.density.gap, self.estimates.basis.origin))
        else:
            heights = self.density.at(weights * residual)
        return Working(batch.x, heights * weights**2, weights * (self.tau - (residual <= 0)))

    def below(self, batch: Batch) -> np.ndarray:
        """1 for a row below the fit and 0 above. A row on it counts for `tau`, and so for neither side."""
        residual = self.residual(batch)
        return np.where(residual == 0, self.tau, residual < 0)

    def leverage(self, batch: Batch) -> np.ndarray:
        """As in least squares."""
        return Working(batch.x, batch.weights, batch.y).leverage(self.design_basis)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        self.refuse("deletion statistics", "no formula gives the fit without a row. Use fit.without(rows)")

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        self.refuse("dfbetas", "no formula gives the fit without a row. Use fit.without(rows)")

    def augment(self) -> Table:
        """For each row: `fitted residual leverage`."""
        leverage = self.sample.per_row(self.leverage)
        return Table(
            {"fitted": self.fitted.copy(), "residual": self.residuals.copy(), "leverage": leverage},
            index=self.sample.source.index(),
        )

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        """Predict the quantile.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            original_scale: Undo a log, root or power on the left. Quantiles need no correction for that.
        """
        values, design = super().predict(new), self.sample.design
        response = design.formula.response
        if not original_scale or response is None or isinstance(response, Name):
            return values
        inverse = inverse_of(response, design.scope)
        low, high = inverse(np.nanquantile(self.sample.per_row(self.observed), [0, 1]))
        if low > high and self.tau != 0.5:
            raise AblineError(
                f"{response.text} reverses the order, so its {self.tau:g} quantile is the {1 - self.tau:g} "
                f"quantile on the original scale. Model -({response.text}) instead."
            )
        return inverse(values)

    def statistics(self) -> dict[str, Any]:
        rows, rank = self.sample.census.used, self.estimates.basis.rank
        spread = self.loss / rows / (self.tau * (1 - self.tau))
        loglik = self.log_weights - rows * (1 + math.log(spread)) if spread else math.inf
        return super().statistics() | {
            "tau": self.tau,
            "pseudo_r2": max(1 - self.loss / self.null_loss, 0.0) if self.null_loss else math.nan,
            "loglik": loglik,
            "aic": 2 * rank - 2 * loglik,
            "bic": math.log(rows) * rank - 2 * loglik,
            "deviance": self.loss,
        }

    def blocks_before(self) -> list[Block]:
        return residual_summary(self.sample, self.residual)

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        return [
            Text(
                f"Check loss: {number(self.loss)} on {count(found['df_residual'], 'degree')} of freedom,  "
                f"Pseudo R-squared: {number(found['pseudo_r2'])}"
            )
        ]

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        if vcov in ("HC2", "HC3") and cluster is None:
            self.refuse(f"{vcov} standard errors", "its own already allow for unequal variances")
        return super().under_covariance(vcov, cluster=cluster, lags=lags)

    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: Any = None, seed: int | None = 0
    ) -> Table:
        """Like `tidy`, from `n` resamples, with BCa intervals. A clustered fit resamples its clusters."""
        estimator: Any = self.estimator
        quick = replace(self, estimator=partial(estimator, se=None))
        return Fit.bootstrap(quick, n, level=level, cluster=cluster, seed=seed)

    def require_within(self, larger: Self) -> None:
        if self.tau != larger.tau:
            raise AblineError(
                f"The fits are of different quantiles, {self.tau:g} and {larger.tau:g}, so they are not "
                "nested. To compare quantiles, give a list of tau and use its anova()."
            )
        super().require_within(larger)


def _weights(batch: Batch) -> np.ndarray:
    return np.ones(len(batch)) if batch.weights is None else batch.weights
