"""GlmmFit: a fitted generalised linear mixed model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self, cast

import numpy as np

from abline.formula.design import Batch
from abline.inference.anova import TITLES, comparisons
from abline.inference.covariance import Covariance
from abline.inference.working import Working
from abline.likelihood.families import Binomial, Distribution, Gamma, NegativeBinomial, ratio_name
from abline.likelihood.integrated.density import Density
from abline.likelihood.integrated.search import Search
from abline.likelihood.quantiles import quantile_residuals
from abline.likelihood.separation import Separation
from abline.models.glm.model import GlmModel
from abline.models.glm.response import outcome
from abline.models.glmm.predictor import GlmmPredictor
from abline.models.glmm.scores import IntegratedScores
from abline.models.glmm.start import prepare
from abline.models.maximum_likelihood import ratio_table
from abline.models.mixed import comparing
from abline.models.mixed.grouped import GroupedFit
from abline.models.record import Statistics
from abline.models.testing import likelihood_ratio
from abline.numerics import tails
from abline.numerics.matrix import Matrix
from abline.numerics.scatter import scatter
from abline.results.hypothesis_test import Test
from abline.results.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlmmFit(GroupedFit):
    """Fitted values, residuals and predictions are on the response's scale.

    Attributes:
        points: Of the quadrature; 1 is Laplace's method.
        binary: Whether each row is one success or one failure.
    """

    predictor: GlmmPredictor
    points: int
    binary: bool

    @property
    def distribution(self) -> Distribution:
        """With θ at its estimate."""
        return self.predictor.family

    @property
    def ratio_name(self) -> str:
        return ratio_name(self.distribution)

    def ratios(self, level: float = 0.95) -> Table:
        """Odds, rate, risk or hazard ratios, between rows with the same random effects."""
        if not self.ratio_name:
            self.refuse("ratios under this link", "they need the logit, log or cloglog link")
        return ratio_table(self, f"{self.ratio_name.capitalize()} ratios, given the random effects", level)

    def statistics(self) -> Statistics:
        found, family = super().statistics(), self.distribution
        del found["sigma"]
        found |= {
            "dispersion": self.dispersion,
            "quadrature": self.points,
            "converged": self.estimation.converged,
        }
        return found | ({"theta": family.theta} if isinstance(family, NegativeBinomial) else {})

    def observed(self, batch: Batch) -> np.ndarray:
        return outcome(batch).y

    def density(self, batch: Batch) -> Density:
        return Density(self.distribution, outcome(batch), self.dispersion)

    def working(self, batch: Batch) -> Working:
        """Given the groups' effects. Separated rows have no weight."""
        eta, density = self.predictor.linear(batch), self.density(batch)
        with np.errstate(all="ignore"):
            weights, scores = np.where(np.isfinite(eta), [density.information(eta), density.score(eta)], 0.0)
        return Working(batch.x, weights, scores)

    def working_residual(self, batch: Batch) -> np.ndarray:
        working = self.working(batch)
        assert working.weights is not None
        return working.scores / np.where(working.weights > 0, working.weights, np.nan)

    def given_others(self, batch: Batch) -> Working:
        working, (variance, slopes) = self.working(batch), self.effects.uncertainty(batch)
        assert working.weights is not None
        room = np.maximum(1 - working.weights * variance, 1e-3)
        matrix = Matrix.of((self.estimates.basis.whiten(batch.x) - slopes) / room[:, None])
        return Working(matrix, working.weights * room, working.scores)

    def sandwich_scores(self, batch: Batch) -> IntegratedScores:
        positions, exact, turn = self._scores
        working, rows = self.working(batch), np.searchsorted(positions, batch.positions)
        return IntegratedScores(
            working.matrix,
            working.weights,
            working.scores,
            solved=self._solved(batch),
            exact=exact[rows],
            turn=turn,
        )

    def _solved(self, batch: Batch) -> np.ndarray:
        given = self.given_others(batch)
        return (given.matrix.to_array().T * given.weights).T

    @cached_property
    def _scores(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' positions in order, and their `exact` and the `turn` of IntegratedScores."""
        from abline.models.glmm.fitting import row_scores

        batch, basis = self.sample.collect("Clustering"), self.estimates.basis
        exact, order = np.zeros((len(batch), basis.rank)), np.argsort(batch.positions)
        exact[~self.separated(batch)] = row_scores(self.model, self.sample)
        values, axes = np.linalg.eigh(basis.whiten(batch.x).T @ self._solved(batch))
        return batch.positions[order], exact[order], axes / np.sqrt(values) @ axes.T

    def sandwiches(self) -> dict[str, Covariance]:
        """None for the checks to try, since one takes a second search."""
        return {}

    def drawn_mean(self, batch: Batch) -> np.ndarray:
        return self.distribution.link.inverse(self.predictor.linear(batch) + self.effects.drawn_error(batch))

    @property
    def separation(self) -> Separation | None:
        return self.predictor.separation

    def separated(self, batch: Batch) -> np.ndarray:
        """Which rows have an outcome that the fit rules out."""
        return np.isinf(self.predictor.linear(batch))

    @property
    def unit_residuals(self) -> bool:
        return True

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Quantile residuals, given one draw of the effects from their distribution given the data.

        At the modes they would be too small, since each group's effect is fitted to its rows.
        """
        response, family = outcome(batch), self.distribution
        y, size = response.y, response.prior / self.dispersion
        if isinstance(family, Binomial):
            size = (
                1.0
                if self.binary
                else np.rint(response.prior if response.trials is None else response.trials)
            )
            y = y * size
        with np.errstate(all="ignore"):
            counts = np.rint(y) if family.discrete else y
            return quantile_residuals(family, counts, self.drawn_mean(batch), size, scatter(batch.serials, 0))

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """For the fixed effects: one step in the working linear model, with the variances held."""
        working = self.given_others(batch)
        assert working.weights is not None
        fixed = np.minimum(working.leverage(self.own_coordinates), 1.0)
        left = working.weights * (1 - fixed)
        with np.errstate(divide="ignore", invalid="ignore"):
            residual = working.scores / np.sqrt(np.where(left > 0, left, np.nan))
            dffits = residual * np.sqrt(fixed / (1 - fixed))
            return {
                "leverage": fixed,
                "std_residual": residual,
                "student_residual": residual,
                "cooks_d": dffits**2 / self.estimates.basis.rank,
                "dffits": dffits,
            }

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        working, root = self.given_others(batch), self.estimates.basis.root
        with np.errstate(divide="ignore", invalid="ignore"):
            sizes = working.scores / (1 - working.leverage(self.own_coordinates))
            return working.matrix.to_array() @ root.T * sizes[:, None] / self.estimates.se

    def test_terms(self, type: int | None) -> Table:
        """Wald's F tests or, where separation leaves none, likelihood ratios."""
        if self.estimates.limits is None:
            return super().test_terms(type)
        layout, model = self.sample.design.layout, self.like_its_reductions().model

        @cache
        def fitted(columns: tuple[int, ...]) -> tuple[float, int]:
            start = prepare(model, self.sample, columns)
            peak = Search(start.problem, start.parameters).peak(start.points)
            return 2 * peak.loglik if peak.converged else math.nan, start.plain.frame.rank

        changes = [
            np.subtract(fitted(tuple(sorted([*present, *term.columns]))), fitted(tuple(present)))
            for term, present, _ in comparisons(layout, type or 1)
        ]
        gains, df = np.maximum(np.reshape(changes, (-1, 2)), 0).T
        columns = {"term": [term.label for term in layout.terms], "df": df.astype(int), "statistic": gains}
        title = f"Likelihood ratio tests ({TITLES[type or 1]})"
        notes = (
            ["These tests take the model as true, and do not use the clusters."]
            if self.covariance.robust
            else []
        )
        return Table(
            columns | {"p_value": tails.chi_squared_tail(gains, df)}, title=title, notes=notes, stars=True
        )

    def like_its_reductions(self) -> Self:
        return replace(self, model=replace(self.model, quadrature=self.points))

    def without_random_terms(self) -> tuple[int, float]:
        family = self.distribution
        plain = GlmModel(formula=str(self.parts.fixed), family=family.name, link=family.link.name).fit(
            self.sample
        )
        return int(isinstance(family, Gamma | NegativeBinomial)), plain.estimation.criteria()["loglik"]

    @property
    def parameters(self) -> int:
        return int(self.estimates.basis.kept.sum()) + self.covariance_parameters

    def test_against(self, smaller: Self, largest: Self) -> Test:
        """Both likelihoods must be found one way, or Laplace's error would count as evidence."""
        if self.covariance.robust and self.covariance_parameters == smaller.covariance_parameters:
            return super().test_against(smaller, largest)
        larger, notes = self, []
        if (self.points == 1) != (smaller.points == 1):
            larger, smaller = self.by_laplace(), smaller.by_laplace()
            notes.append("The test compares both models as fitted by Laplace's method.")
        if self.covariance_parameters > smaller.covariance_parameters:
            notes.append(comparing.BOUNDARY)
        return replace(likelihood_ratio(larger, smaller, self.parameters - smaller.parameters), notes=notes)

    def by_laplace(self) -> Self:
        return self if self.points == 1 else cast(Self, replace(self.model, quadrature=1).fit(self.sample))
