"""A mixed model's predictions, in known groups and in new ones, and how far they may err."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from abline.formula.design import MAIN, Batch, Design
from abline.inference.estimates import Estimates
from abline.models.correlated.groups import admitting_new_groups
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.strata import STRATUM
from abline.models.mixed.terms import MixedFormula
from abline.models.predictor import Predictor


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedPredictor(Predictor):
    """η = Xβ + Zb, with the groups' effects b held at their estimates.

    Attributes:
        scope: What is predicted: each row's `own` groups, `new` groups, or the `mean` over all groups.
    """

    parts: MixedFormula
    effects: RandomEffects
    scope: Literal["own", "new", "mean"] = "own"
    new_row: bool = False

    @cached_property
    def needs(self) -> Design:
        if self.scope == "mean" and self.link.name == "identity":
            return self.design.for_prediction()
        parts = [MAIN, *(term.text for term in self.parts.terms)]
        roles = list(self.parts.roles) if self.scope == "own" else []
        strata = [STRATUM] if self.new_row and self.effects.strata else []
        return admitting_new_groups(self.design.for_prediction(parts, [*roles, *strata]), roles)

    def targeting(self, population: bool, new_row: bool) -> Self:
        if population:
            return replace(self, scope="new" if new_row else "mean", new_row=new_row)
        return replace(self, new_row=True) if new_row and self.effects.strata else self

    def noise(self, batch: Batch) -> np.ndarray | float:
        strata = self.effects.strata
        return self.dispersion * strata.variances(batch) if strata else self.dispersion

    def linear(self, batch: Batch, beta: np.ndarray | None = None) -> np.ndarray:
        fixed = super().linear(batch, beta)
        return fixed + self.effects.predict(batch) if self.scope == "own" else fixed

    def variance(
        self, batch: Batch, estimates: Estimates, noise: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Henderson's variance of the prediction error, with degrees of freedom pooled by Welch's rule."""
        coordinates, residual_df = estimates.basis.whiten(batch.x), max(self.effects.residual_df, 1.0)
        parts: list[tuple[Any, Any]] = [(noise, residual_df)]
        between: list[np.ndarray] = []
        if self.scope == "own":
            known, slopes = self.effects.uncertainty(batch)
            coordinates = coordinates - slopes
            parts = [(noise + self.effects.sigma**2 * known, residual_df)]
            between = self.effects.of_new_groups(batch)
        elif self.scope == "new":
            between = self.effects.variances(batch)
        groupings = [factor.groups for factor in self.effects.factors]
        parts += [
            (self.effects.sigma**2 * own, len(groups) - 1)
            for own, groups in zip(between, groupings, strict=False)
        ]
        df = estimates.df_of(coordinates)
        parts.append((np.square(estimates.mixed(coordinates)).sum(axis=1), df))
        total = sum(variance for variance, _ in parts)
        with np.errstate(divide="ignore", invalid="ignore"):
            pooled = 1 / sum(np.nan_to_num((variance / total) ** 2 / df) for variance, df in parts)
        return np.asarray(total), np.asarray(pooled)
