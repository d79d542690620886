"""GlmFit: a fitted generalised linear model."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from abline.formula.design import Batch
from abline.formula.syntax import Name
from abline.inference.deletion import shrinkage
from abline.inference.hypotheses import read_hypotheses
from abline.inference.working import Working
from abline.models.fit import Fit, Vcov
from abline.models.glm import summary
from abline.models.glm.calibration import calibration_chart
from abline.models.glm.deviance import analysis_of_deviance, deviance_test
from abline.models.glm.families import Binomial, Distribution, Gaussian, NegativeBinomial
from abline.models.glm.intervals import mean_near, prediction_interval
from abline.models.glm.links import Power
from abline.models.glm.record import Record
from abline.models.glm.remarks import FRACTIONAL
from abline.models.glm.residuals import quantile_residuals
from abline.models.glm.response import outcome
from abline.models.glm.separation import Separation
from abline.numerics.scatter import scatter
from abline.results.chart import Chart
from abline.results.document import Block
from abline.results.errors import AblineError, require_choice, require_seed, warn
from abline.results.hypothesis_test import Test
from abline.results.named import Named
from abline.results.table import Table
from abline.results.wording import count, listing

ResidualKind = Literal["response", "deviance", "pearson", "quantile"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmFit(Fit):
    """A generalised linear model. Fitted values, residuals and predictions are on the scale of
    the response.
    """

    verb: ClassVar[str] = "glm"
    kind: ClassVar[str] = "Generalised linear model"

    distribution: Distribution
    separation: Separation | None  # `estimates` has NaN for the coefficients that it makes infinite
    record: Record

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.distribution.name}, {self.distribution.link.name} link): {self.formula}"

    @property
    def df_residual(self) -> int:
        return self.sample.census.used - self.record.rank

    @property
    def dispersion(self) -> float:
        return self.record.dispersion

    @property
    def coef(self) -> Named:
        """The coefficients; NaN for an aliased column, and infinite or NaN where separation makes them so."""
        values = self.estimates.values
        return Named(
            self.estimates.names, self.separation.coefficients(values) if self.separation else values
        )

    def tidy(self, level: float = 0.95) -> Table:
        table = super().tidy(level)
        return summary.with_estimates(table, np.asarray(self.coef))

    def ratios(self, level: float = 0.95) -> Table:
        """Odds, rate, risk or hazard ratios: `tidy`'s estimates and intervals exponentiated,
        for each slope.
        """
        return summary.ratios(self, level)

    def residuals_of(self, kind: ResidualKind = "deviance", seed: int = 0) -> np.ndarray:
        """Residuals of another kind.

        Args:
            kind: `quantile` residuals are standard normal if the model is right.
            seed: Those of counts are randomised within each count's share of probability.
        """
        require_choice("kind", kind, ("response", "deviance", "pearson", "quantile"))
        require_seed(seed)
        if kind == "quantile" and not self.has_quantile_residuals:
            self.refuse(
                "quantile residuals here", "they need a likelihood, and counts that are whole numbers"
            )
        tasks: dict[str, Callable[[Batch], np.ndarray]] = {
            "response": self.residual,
            "deviance": self.deviance_residual,
            "pearson": self.pearson_residual,
            "quantile": lambda batch: self.quantile_residual(batch, seed),
        }
        return self.sample.per_row(tasks[kind])

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        if (
            original_scale
            and not isinstance(self.sample.design.formula.response, Name)
            and not self.is_linear
        ):
            self.refuse(
                "predictions on the original scale", "smearing needs additive errors. Use a link instead"
            )
        means = super().predict(new, original_scale)
        top = 1.0 if isinstance(self.distribution, Binomial) else np.inf
        if not isinstance(self.distribution, Gaussian) and (
            stray := int(((means < 0) | (means > top)).sum())
        ):
            warn(
                f"{count(stray, 'prediction is', 'predictions are')} outside the range of the "
                f"{self.distribution.name} family, which the {self.distribution.link.name} link does not "
                "enforce."
            )
        return means

    def interval_table(self, new: Any, kind: str, level: float, weights: Any) -> Table:
        if kind == "prediction" and not self.is_linear:
            return prediction_interval(self, new, level, weights)
        return super().interval_table(new, kind, level, weights)

    def test(self, *hypotheses: str) -> Test:
        texts = [text for item in hypotheses for text in (item if isinstance(item, list | tuple) else [item])]
        if self.separation and texts:
            involved = (
                read_hypotheses(texts, self.estimates.names)[0].any(axis=0) & self.separation.unidentified
            )
            if involved.any():
                raise AblineError(
                    f"Separation leaves {listing(np.array(self.estimates.names)[involved])} without a finite "
                    "estimate, so there is no Wald test. Use anova(), or ab.anova on nested fits."
                )
        return super().test(*hypotheses)

    def anova(self, type: int = 1) -> Table:
        """The analysis of deviance of type 1, 2 or 3: `term df deviance statistic p_value`.

        The tests are chi-squared, or F if the dispersion is estimated, or Wald's under a robust covariance.
        """
        self._require_converged("analysis of deviance")
        if self.choice and self.separation:
            self.refuse(
                "Wald tests of terms under separation", "use with_vcov('classical') for likelihood ratios"
            )
        return super().anova(type) if self.choice else analysis_of_deviance(self.for_anova(type), type)

    def vif(self) -> Table:
        if self.separation:
            self.refuse("variance inflation factors under separation", "some variances are infinite")
        return super().vif()

    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: Any = None, seed: int | None = 0
    ) -> Table:
        self._require_converged("bootstrap")
        if not self.estimates.basis.rank:
            self.refuse("bootstrap", "no coefficient has a finite estimate")
        table = super().bootstrap(n, level=level, cluster=cluster, seed=seed)
        return summary.with_estimates(table, np.asarray(self.coef))

    def options(self) -> dict[str, Any]:
        distribution = self.distribution
        options: dict[str, Any] = {"family": distribution.name}
        if distribution.link.name != distribution.links[0]:
            options["link"] = distribution.link.name
        if isinstance(distribution, NegativeBinomial) and not self.record.free_theta:
            options["theta"] = distribution.theta
        return options

    def plain_words(self) -> list[str] | None:
        return summary.plain_words(self)

    def statistics(self) -> dict[str, Any]:
        return summary.statistics(self)

    def coefficient_blocks(self) -> list[Block]:
        return [summary.with_estimates(self.estimates.summary_table(), np.asarray(self.coef))]

    def blocks_after(self) -> list[Block]:
        return summary.blocks(self)

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {"calibration": lambda: calibration_chart(self)}

    def linear_predictor(self, batch: Batch) -> np.ndarray:
        eta = super().linear_predictor(batch)
        return self.separation.predictor(batch.x, eta) if self.separation else eta

    def inverse_link(self, predictor: np.ndarray) -> np.ndarray:
        return self.distribution.link.inverse(predictor)

    def bounds(self, predictor: np.ndarray, reach: np.ndarray) -> np.ndarray:
        across_pole = isinstance(self.distribution.link, Power) and not isinstance(
            self.distribution, Gaussian
        )
        reach = np.where(np.isfinite(predictor) & ~(across_pole & (predictor <= 0)), reach, np.nan)
        with np.errstate(invalid="ignore"):
            ends = [mean_near(self.distribution, predictor, side * reach) for side in (-1, 1)]
        return np.column_stack([self.inverse_link(predictor), np.minimum(*ends), np.maximum(*ends)])

    def observed(self, batch: Batch) -> np.ndarray:
        return outcome(batch).y

    def working(self, batch: Batch) -> Working:
        response, (eta, separated) = outcome(batch), self._finite_predictor(batch)
        with np.errstate(all="ignore"):
            scores, weights = self.distribution.scoring(response.y, eta)
        scores = scores * (not (self.record.exact and self.distribution.free_dispersion))
        return Working(
            batch.x, *(np.where(separated, 0.0, part * response.prior) for part in (weights, scores))
        )

    def predictor_residual(self, batch: Batch) -> np.ndarray:
        working = self.working(batch)
        return working.scores / np.where(np.greater(working.weights, 0), working.weights, np.nan)  # type: ignore[arg-type]

    def deviance_residual(self, batch: Batch) -> np.ndarray:
        response, (eta, separated) = outcome(batch), self._finite_predictor(batch)
        with np.errstate(all="ignore"):
            sizes = np.sqrt(np.maximum(self.distribution.deviance(response.y, eta), 0) * response.prior)
        return np.where(
            separated | self.record.exact, 0.0, np.copysign(sizes, self._direction(response.y, eta))
        )

    def pearson_residual(self, batch: Batch) -> np.ndarray:
        working = self.working(batch)
        sizes = working.scores / np.sqrt(working.weights + 1e-300)  # type: ignore[operator]
        return np.copysign(sizes, self._direction(self.observed(batch), self._finite_predictor(batch)[0]))

    @property
    def has_quantile_residuals(self) -> bool:
        record = self.record
        return (
            self.distribution.has_likelihood
            and (record.binary or not record.fractional)
            and self.dispersion > 0
        )

    def quantile_residual(self, batch: Batch, seed: int = 0) -> np.ndarray:
        response, mean = outcome(batch), self.mean(batch)
        y, size = response.y, response.prior / self.dispersion
        if isinstance(self.distribution, Binomial):
            trials = response.prior if response.trials is None else response.trials
            size = 1.0 if self.record.binary else np.rint(trials)
            y = y * size
        with np.errstate(all="ignore"):
            counts = np.rint(y) if self.distribution.discrete else y
            return quantile_residuals(self.distribution, counts, mean, size, scatter(batch.positions, seed))

    @property
    def unit_residuals(self) -> bool:  # type: ignore[override]
        return not self.is_linear

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Quantile residuals where there are any, else deviance residuals."""
        if self.is_linear:
            return super().normalised_residual(batch)
        if self.has_quantile_residuals:
            return self.quantile_residual(batch)
        return self.deviance_residual(batch) / math.sqrt(self.dispersion if self.dispersion > 0 else 1.0)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """As R's, from the deviance residuals; Williams's approximation for the studentized residual."""
        leverage, room, deviance, sigma = self._without_each(batch)
        pearson, odds = self.pearson_residual(batch), leverage / room
        with np.errstate(divide="ignore", invalid="ignore"):
            student = np.copysign(np.sqrt(deviance**2 + odds * pearson**2), deviance)
            return {
                "leverage": leverage,
                "std_residual": deviance / np.sqrt(self.dispersion * room),
                "student_residual": student / sigma if self.distribution.free_dispersion else student,
                "cooks_d": pearson**2 * odds / (room * self.dispersion * self.estimates.basis.rank),
                "dffits": deviance * np.sqrt(leverage) / (sigma * room),
            }

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        _, room, deviance, sigma = self._without_each(batch)
        working, basis = self.working(batch), self.estimates.basis
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.abs(deviance) * np.sqrt(working.weights) / (room * sigma)  # type: ignore[arg-type]
            unit_root = basis.root / np.linalg.norm(basis.root, axis=1, keepdims=True)
        changes = basis.whiten(batch.x) @ unit_root.T * (sizes * np.sign(working.scores))[:, None]
        return np.where(np.isnan(self.estimates.values), np.nan, changes)

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        if not (self.record.regular and self.estimates.basis.rank):
            return self  # there is no covariance of any kind, and a warning says why
        fit = super().under_covariance(vcov, cluster=cluster, lags=lags)
        if not fit.choice:
            return fit
        estimates = fit.estimates
        if self.separation and estimates.unknown is not None:
            estimates = replace(estimates, unknown=estimates.unknown | self.separation.unidentified)
        warnings = tuple(warning for warning in fit.warnings if not warning.startswith(FRACTIONAL))
        return replace(fit, estimates=estimates, warnings=warnings)

    def require_within(self, larger: Self) -> None:
        kinds = [f"{fit.distribution.name} ({fit.distribution.link.name})" for fit in (self, larger)]
        if kinds[0] != kinds[1] or self.options().get("theta") != larger.options().get("theta"):
            what = f"families or links, {listing(kinds)}" if kinds[0] != kinds[1] else "settings of theta"
            raise AblineError(f"The fits have different {what}, so they are not nested. Compare them by AIC.")
        for fit in (self, larger):
            fit._require_converged("test against another fit")
        super().require_within(larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.choice:
            if self.separation:
                self.refuse("Wald test under separation", "use with_vcov('classical') for a likelihood ratio")
            return replace(
                super().test_against(smaller, largest), notes=[f"With {self.estimates.covariance}."]
            )
        gain = smaller.record.deviance - self.record.deviance
        if self.record.free_theta:
            gain = 2 * (self.record.loglik - smaller.record.loglik)
        return deviance_test(gain, smaller.df_residual - self.df_residual, largest)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.distribution, Gaussian) and self.distribution.canonical

    def _require_converged(self, what: str) -> None:
        if not self.record.converged:
            self.refuse(what, "it did not converge")

    def _finite_predictor(self, batch: Batch) -> tuple[np.ndarray, Any]:
        """η, which means nothing in the separated rows, and which those are."""
        separated = self.separation.directions.moves(batch.x) if self.separation else False
        return super().linear_predictor(batch), separated

    def _direction(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The sign of the residual, even where a probability rounds to 1."""
        residual = y - self.inverse_link(eta)
        return np.where((residual == 0) & (y == 0), -1.0, residual)

    def _without_each(self, batch: Batch) -> tuple[np.ndarray, ...]:
        """Leverages, their complements, deviance residuals, and the root mean deviance without each row."""
        leverage, deviance = self.working(batch).leverage(self.estimates.basis), self.deviance_residual(batch)
        room, df = np.where(leverage < 1, 1 - leverage, np.nan), self.record.df_pearson
        with np.errstate(divide="ignore", invalid="ignore"):
            sigma = np.sqrt(np.float64(self.record.deviance) / df)
            return leverage, room, deviance, sigma * shrinkage(deviance / (sigma * np.sqrt(room)), df)
