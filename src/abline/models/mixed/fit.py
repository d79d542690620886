"""MixedFit: a fitted linear mixed model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.inference.anova import TITLES
from abline.inference.working import Working
from abline.models import prediction
from abline.models.correlated.coordinates import Coordinates
from abline.models.correlated.groups import Groups
from abline.models.mixed import satterthwaite
from abline.models.mixed.grouped import GroupedFit
from abline.models.mixed.predictor import MixedPredictor
from abline.models.record import Statistics
from abline.numerics import tails
from abline.numerics.covariance.profile import Profile
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.results.table import Table

QUADRATURE_POINTS = 9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedFit(GroupedFit):
    """
    Attributes:
        ordinary: The basis of least squares.
    """

    predictor: MixedPredictor
    ordinary: Basis

    def row_statistics(self, batch: Batch) -> dict[str, np.ndarray]:
        """As for lm, with the variance components held. `cooks_d` and `dffits` are for the fixed effects.

        `leverage` is a row's pull on its own fitted value, and `fixed_leverage` that on the fixed effects.
        """
        found = self.deletion(batch)
        return found | {"leverage": self._leverage(batch), "fixed_leverage": found["leverage"]}

    def on_original_scale(self, new: Source | None) -> np.ndarray:
        """Smear over the residuals, and average over what is unknown of the groups' effects."""
        if self.predictor.scope != "own":
            return super().on_original_scale(new)

        def centre_and_spread(batch: Batch) -> np.ndarray:
            unknown = self.effects.uncertainty(batch)[0] + sum(self.effects.of_new_groups(batch))
            return np.column_stack([self.mean(batch), self.sigma * np.sqrt(unknown)])

        centre, spread = prediction.for_each_row(self, prediction.rows_of(self, new), centre_and_spread, 2).T
        points, shares = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS)
        return prediction.undone(
            self.sample, self.residual, centre + points[:, None] * spread, shares / shares.sum()
        )

    def test_terms(self, type: int | None) -> Table:
        """F tests of type 1, 2 or 3, each on its own `df_residual` by Satterthwaite's method."""
        type = type or 1
        layout = self.sample.design.layout
        tested = list(satterthwaite.hypotheses(self.estimates, layout, self.ordinary, type))
        df = np.array([len(contrasts) for contrasts in tested], dtype=int)
        squares = np.array([self.estimates.wald_statistic(contrasts) for contrasts in tested])
        scale, below = np.reshape([self.estimates.reference(contrasts) for contrasts in tested], (-1, 2)).T
        statistic = scale * squares / np.maximum(df, 1)
        columns = {
            "term": [term.label for term in layout.terms],
            "df": df,
            "sum_sq": squares * self.dispersion,
        }
        columns |= {
            "df_residual": below,
            "statistic": statistic,
            "p_value": tails.f_tail(statistic, df, below),
        }
        headers = {"term": "", "df": "NumDF", "sum_sq": "Sum Sq", "df_residual": "DenDF"}
        notes = [f"With {self.estimates.covariance or 'Satterthwaite’s degrees of freedom'}."]
        if not df.all():
            notes.append("A term with no degrees of freedom is aliased with others.")
        title = f"Analysis of variance of {self.sample.design.response} ({TITLES[type]})"
        headers |= {"statistic": "F value", "p_value": "Pr(>F)"}
        return Table(columns, title=title, headers=headers, notes=notes, stars=True, blank="")

    def costly_statistics(self) -> Statistics:
        return self._shares

    def precisions(self, batch: Batch) -> np.ndarray:
        """σ² over each row's residual variance."""
        weights, strata = np.ones(len(batch)) if batch.weights is None else batch.weights, self.effects.strata
        return weights / strata.variances(batch) if strata else weights

    @property
    def plotted_groups(self) -> Sequence[Groups]:
        return [*self.groupings, *([self.effects.strata.groups] if self.effects.strata else [])]

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Residuals over √(1 − leverage), since the groups' effects shrink those of small groups most."""
        weights = self.precisions(batch)
        room = np.maximum(1 - self._leverage(batch), 1e-10)
        return self._score(batch) / np.sqrt(weights * room)

    def working(self, batch: Batch) -> Working:
        return Working(batch.x, self.precisions(batch), self._score(batch))

    def given_others(self, batch: Batch) -> Working:
        weights = self.precisions(batch)
        variance, slopes = self.effects.uncertainty(batch)
        room = np.maximum(1 - weights * variance, np.finfo(float).eps)
        matrix = Matrix.of((self.estimates.basis.whiten(batch.x) - slopes) / room[:, None])
        return Working(matrix, weights * room, self._score(batch))

    def without_random_terms(self) -> tuple[int, float]:
        if strata := self.effects.strata:
            from abline.models.gls.model import GlsModel

            options = {"formula": str(self.parts.fixed), "variance": strata.groups.name, "reml": self.reml}
            own = replace(GlsModel.of_sample(self.sample), **options)  # type: ignore[arg-type]
            omit = np.setdiff1d(np.arange(self.sample.census.total), self.sample.collect("Tests").positions)
            return len(strata.levels), own.fit_to(self.sample.source, tuple(omit.tolist())).loglik
        plain = Coordinates.of(self.sample, self.sample.collect("A mixed model"))
        profile = Profile.of(plain.columns @ plain.columns.T, 0.0, len(plain.batch), self.reml)
        return 1, plain.loglik(profile, self.reml)

    def _leverage(self, batch: Batch) -> np.ndarray:
        working = self.given_others(batch)
        left = working.weights * (1 - working.leverage(self.own_coordinates))
        return 1 - left / self.precisions(batch)

    def _score(self, batch: Batch) -> np.ndarray:
        residual = batch.target - self.estimates.times(batch.x) - self.effects.predict(batch)
        return residual * self.precisions(batch)

    def scaled_residual(self, batch: Batch) -> np.ndarray:
        return self.working(batch).pearson() / self.sigma

    @cached_property
    def _shares(self) -> dict[str, float]:
        """Nakagawa and Schielzeth's R², with Johnson's (2014) mean over the rows for random slopes."""

        def parts(batch: Batch) -> np.ndarray:
            between = sum(self.effects.variances(batch))
            within = 1 / self.precisions(batch)
            return np.array([self.estimates.times(batch.x) / self.sigma, between, within])

        rows = np.hstack(list(self.sample.map(parts)))
        fixed, between, within = float(rows[0].var(ddof=1)), float(rows[1].mean()), float(rows[2].mean())
        total = fixed + between + within
        return {
            "r2_marginal": fixed / total,
            "r2_conditional": (fixed + between) / total,
            "icc": between / (between + within),
        }
