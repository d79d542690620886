"""Estimation: what fitting a model found, as plain data."""

import math
from dataclasses import dataclass
from typing import Literal

from abline.inference.estimates import Estimates
from abline.results.remark import Remark


@dataclass(frozen=True)
class Likelihood:
    """`parameters` counts variances too, and `rows` is the n of BIC."""

    loglik: float
    parameters: float
    rows: float

    @classmethod
    def of_least_squares(cls, rss: float, rows: int, rank: int, log_weights: float) -> "Likelihood":
        """Of normal errors, at σ² = RSS / n. `log_weights` is the sum of the weights' logarithms."""
        loglik = (log_weights - rows * (math.log(2 * math.pi * rss / rows) + 1)) / 2 if rss else math.inf
        return cls(loglik, rank + 1, rows)

    def criteria(self) -> dict[str, float]:
        return {
            "loglik": self.loglik,
            "aic": 2 * self.parameters - 2 * self.loglik,
            "bic": math.log(self.rows) * self.parameters - 2 * self.loglik,
        }


@dataclass(frozen=True, eq=False)
class Estimation:
    """
    Attributes:
        estimates: With the model's own covariance.
        df_residual: The residual degrees of freedom, n − p.
        dispersion: The variance of an error of weight 1, or a family's multiple of its variance function.
        deviance: What the fit minimised.
        compared_by: How nested fits are tested, unless a robust covariance calls for Wald's test: by the fall
            in deviance over the dispersion, by the likelihood ratio, or by the extra coefficients.
        exact: Whether the residuals are no more than rounding error.
        converged, iterations: The optimiser's record. A fit that did not converge has no standard errors.
    """

    estimates: Estimates
    df_residual: float
    remarks: tuple[Remark, ...] = ()
    dispersion: float = math.nan
    deviance: float = math.nan
    likelihood: Likelihood | None = None
    compared_by: Literal["deviance", "likelihood", "wald"] = "wald"
    exact: bool = False
    converged: bool = True
    iterations: int = 0

    def criteria(self) -> dict[str, float]:
        """The log-likelihood, AIC and BIC, if there is a likelihood."""
        return self.likelihood.criteria() if self.likelihood else {}
