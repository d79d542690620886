"""GlmFit: a fitted generalised linear model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from abline.formula.design import Batch
from abline.inference.absorbed import with_effects
from abline.inference.deletion import shrinkage
from abline.inference.resamples import Solver, newton_solver
from abline.inference.working import Working
from abline.likelihood.families import Binomial, Distribution, NegativeBinomial, ratio_name
from abline.likelihood.problem import Problem
from abline.likelihood.quantiles import quantile_residuals
from abline.models.absorbed.fit import AbsorbingFit
from abline.models.absorbed.nesting import require_nested
from abline.models.absorbed.newton import Newton
from abline.models.glm.goodness import Goodness, family_of, is_exact
from abline.models.glm.response import outcome
from abline.models.maximum_likelihood import LikelihoodFit, ratio_table, scores_at
from abline.models.record import Statistics
from abline.numerics.scatter import scatter
from abline.results.errors import AblineError, require_choice, require_seed
from abline.results.remark import Remark
from abline.results.table import Table
from abline.results.wording import listing

ResidualKind = Literal["response", "deviance", "pearson", "quantile"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmFit(AbsorbingFit, LikelihoodFit):
    """A generalised linear model. Fitted values, residuals and predictions are on the response's scale."""

    goodness: Goodness

    @property
    def distribution(self) -> Distribution:
        return family_of(self.maximum)

    @property
    def ratio_name(self) -> str:
        return ratio_name(self.distribution)

    def ratios(self, level: float = 0.95) -> Table:
        """Odds, rate, risk or hazard ratios: each slope's estimate and interval, exponentiated."""
        if not self.ratio_name:
            self.refuse("ratios under this link", "they need the logit, log or cloglog link")
        return ratio_table(self, f"{self.ratio_name.capitalize()} ratios", level)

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

    def statistics(self) -> Statistics:
        own, goodness, rows = self.estimation, self.goodness, self.sample.census.used
        absorbed, intercepts = self.sample.design.absorbed_rank, len(self.intercepts())
        # The deviance of the effects alone would take another fit.
        overall = self.estimates.overall_test([]) if absorbed else self.overall_test(goodness.null_deviance)
        return {
            "nobs": rows,
            "df_residual": own.df_residual,
            "deviance": own.deviance,
            "null_deviance": goodness.null_deviance,
            "df_null": rows - (1 if absorbed else intercepts),
            "dispersion": own.dispersion,
            "pseudo_r2": self.deviance_explained,
            "statistic": overall.statistic,
            "df": goodness.rank - intercepts - absorbed,
            "p_value": overall.p_value,
            **own.criteria(),
            **self.theta_statistics(),
            "iterations": own.iterations,
            "converged": own.converged,
        }

    @property
    def deviance_explained(self) -> float:
        null = self.goodness.null_deviance
        return 1 - self.estimation.deviance / null if null else math.nan

    def theta_statistics(self) -> Statistics:
        family = self.distribution
        return (
            {"theta": family.theta, "theta_se": self.goodness.theta_se}
            if isinstance(family, NegativeBinomial)
            else {}
        )

    def covariance_remarks(self) -> Sequence[Remark]:
        if self.covariance.robust or not self.goodness.fractional:
            return ()
        quasi = "quasibinomial" if isinstance(self.distribution, Binomial) else "quasipoisson"
        text = (
            f"Some counts are not whole numbers, so the {self.distribution.name} variance that these "
            "standard "
            f"errors assume may not hold. Use vcov='HC0' or family={quasi!r}."
        )
        return [Remark.warning("fractional_counts", text)]

    def observed(self, batch: Batch) -> np.ndarray:
        return outcome(batch).y

    def working(self, batch: Batch) -> Working:
        rows, scores, weights = scores_at(self.maximum, batch)
        return with_effects(
            Working(rows.x, weights, np.zeros(len(batch)) if self.estimation.exact else scores), batch
        )

    def sandwich_scores(self, batch: Batch) -> Working:
        variances = self.distribution.variance(self.mean(batch)) / outcome(batch).prior
        return replace(self.working(batch), variances=np.nan_to_num(variances, posinf=0.0))

    def resample_solver(self, batch: Batch) -> Solver | None:
        """Where the link leaves the mean no edge to meet, and the coefficients are all there is to fit."""
        family, maximum = self.distribution, self.maximum
        edgeless = not family.link.positive and np.isinf(family.edges).all()
        if (
            not edgeless
            or isinstance(family, NegativeBinomial)
            or maximum.separation
            or batch.design.absorbed
        ):
            return None
        rows = maximum.problem.all_rows(batch)
        eta = self.estimates.times(rows.x) + rows.offset

        def scoring(move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scores, weights = family.scoring(rows.y, eta + move)
            return scores * rows.prior, weights * rows.prior

        # Steps are in standard errors. Newton's own square the error, and Fisher's only shrink it.
        tolerance = (1e-3 if family.canonical else 1e-7) * np.sqrt(self.estimation.dispersion)
        return newton_solver(self.estimates, rows.x, scoring, tolerance)

    def working_residual(self, batch: Batch) -> np.ndarray:
        _, scores, weights = scores_at(self.maximum, batch)
        return scores / np.where(weights > 0, weights, np.nan)

    def deviance_residual(self, batch: Batch) -> np.ndarray:
        response, (eta, separated) = outcome(batch), self._finite_predictor(batch)
        with np.errstate(all="ignore"):
            sizes = np.sqrt(np.maximum(self.distribution.deviance(response.y, eta), 0) * response.prior)
        return np.where(
            separated | is_exact(self.maximum), 0.0, np.copysign(sizes, self._direction(response.y, eta))
        )

    def pearson_residual(self, batch: Batch) -> np.ndarray:
        working = self.working(batch)
        sizes = working.scores / np.sqrt(working.weights + 1e-300)  # type: ignore[operator]
        return np.copysign(sizes, self._direction(self.observed(batch), self._finite_predictor(batch)[0]))

    @property
    def has_quantile_residuals(self) -> bool:
        goodness = self.goodness
        return (
            self.distribution.has_likelihood
            and (goodness.binary or not goodness.fractional)
            and self.dispersion > 0
        )

    def quantile_residual(self, batch: Batch, seed: int = 0) -> np.ndarray:
        response, mean = outcome(batch), self.mean(batch)
        y, size = response.y, response.prior / self.dispersion
        if isinstance(self.distribution, Binomial):
            trials = response.prior if response.trials is None else response.trials
            size = 1.0 if self.goodness.binary else np.rint(trials)
            y = y * size
        with np.errstate(all="ignore"):
            counts = np.rint(y) if self.distribution.discrete else y
            return quantile_residuals(self.distribution, counts, mean, size, scatter(batch.serials, seed))

    @property
    def unit_residuals(self) -> bool:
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
                "cooks_d": pearson**2 * odds / (room * self.dispersion * self.spent),
                "dffits": deviance * np.sqrt(leverage) / (sigma * room),
            }

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        _, room, deviance, sigma = self._without_each(batch)
        working, basis = self.working(batch), self.estimates.basis
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = np.abs(deviance) * np.sqrt(working.weights) / (room * sigma)  # type: ignore[arg-type]
            unit_root = basis.root / np.linalg.norm(basis.root, axis=1, keepdims=True)
        changes = basis.whiten(working.matrix) @ unit_root.T * (sizes * np.sign(working.scores))[:, None]
        return np.where(np.isnan(self.estimates.values), np.nan, changes)

    def deviance_of(self, smaller: Problem) -> tuple[float, int]:
        if self.sample.design.absorbed is None:
            return super().deviance_of(smaller)
        newton = Newton(self.distribution, outcome, smaller.columns or (), smaller.max_iterations)
        search = newton.search(smaller.sample)
        return search.deviance, search.rank

    @property
    def score_variance(self) -> float:
        """Under a robust covariance it is Pearson's estimate, whatever the family takes it to be."""
        df = self.goodness.df_pearson
        return self.goodness.pearson / df if self.covariance.robust and df > 0 else self.dispersion

    def require_within(self, larger: Self) -> None:
        kinds = [f"{fit.distribution.name} ({fit.distribution.link.name})" for fit in (self, larger)]
        if kinds[0] != kinds[1] or self.options().get("theta") != larger.options().get("theta"):
            what = f"families or links, {listing(kinds)}" if kinds[0] != kinds[1] else "settings of theta"
            raise AblineError(f"The fits have different {what}, so they are not nested. Compare them by AIC.")
        require_nested(*sorted((self, larger), key=lambda fit: fit.goodness.rank))

    @property
    def is_linear(self) -> bool:
        return self.distribution.quadratic

    @property
    def spent(self) -> float:
        """The degrees of freedom of the finite coefficients."""
        return self.goodness.rank - (self.maximum.frame.rank - self.estimates.basis.rank)

    def _finite_predictor(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """η, which means nothing in the separated rows, and which those are."""
        return self.estimates.times(self.predictor.matrix(batch)) + batch.offset, self.separated(batch)

    def _direction(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The sign of the residual, even where a probability rounds to 1."""
        residual = y - self.distribution.link.inverse(eta)
        return np.where((residual == 0) & (y == 0), -1.0, residual)

    def _without_each(self, batch: Batch) -> tuple[np.ndarray, ...]:
        """Leverages, their complements, deviance residuals, and the root mean deviance without each row."""
        leverage, deviance = self.working(batch).leverage(self.estimates.basis), self.deviance_residual(batch)
        room, df = np.where(leverage < 1, 1 - leverage, np.nan), self.goodness.df_pearson
        with np.errstate(divide="ignore", invalid="ignore"):
            sigma = np.sqrt(np.float64(self.estimation.deviance) / df)
            return leverage, room, deviance, sigma * shrinkage(deviance / (sigma * np.sqrt(room)), df)
