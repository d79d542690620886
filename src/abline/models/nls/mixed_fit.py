"""A nonlinear fit in which some parameters vary between groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from abline.data.open import open_new
from abline.formula.design import Batch
from abline.formula.rows import new_rows
from abline.formula.sample import Sample
from abline.inference.working import Working
from abline.models.correlated.fit import CorrelatedFit
from abline.models.correlated.groups import Groups, copies_apart, same_groups
from abline.models.nls import variances
from abline.models.nls.fit import require_curve_within, require_no_worse
from abline.models.nls.mixed_predictor import GroupCurvePredictor
from abline.models.nls.profile import Search
from abline.models.nls.random import GroupEffects
from abline.models.record import Record, Statistics
from abline.models.testing import likelihood_ratio
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError, require_choice, require_fraction
from abline.results.hypothesis_test import Test
from abline.results.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NonlinearMixedFit(CorrelatedFit):
    """`fitted` and `residuals` include the groups' effects.

    Standard errors and leverages are those of the linear mixed model that is tangent to it.
    """

    predictor: GroupCurvePredictor
    search: Search

    @property
    def effects(self) -> GroupEffects:
        return self.predictor.effects

    def variance_components(self) -> Table:
        """`group term sd corr`, with `Residual` last.

        `corr` is the correlation with the first random parameter, `corr2` with the second, and so on.
        """
        return self.effects.table()

    def variance_intervals(self, level: float = 0.95) -> Table:
        """Profile likelihood intervals: `group term estimate conf_low conf_high`."""
        require_fraction("level", level)
        return variances.variance_intervals(self, level)

    def random_effects(self, group: str | None = None, *, se: bool = False) -> Table:
        """Each level's departure from the parameters: `level`, and a column for each random one.

        Args:
            group: The grouping factor.
            se: Add a column `se_<name>` for each: its standard deviation given the data and the estimates.
        """
        effects = self.effects
        if group is not None:
            require_choice("group", group, [effects.groups.name])
        columns: dict[str, Any] = {"level": effects.groups.levels(self.sample.design)}
        for name, own in zip(effects.part.names, effects.modes.T, strict=True):
            columns["level.1" if name == "level" else name] = own.copy()
        if se:
            sds = np.sqrt(np.einsum("gkk->kg", effects.covariances))
            columns |= {f"se_{name}": own for name, own in zip(effects.part.names, sds, strict=True)}
        return Table(columns, chart=partial(self.chart, "caterpillar"))

    def typical(self, new: object = None) -> np.ndarray:
        """The curve of a group with no effects. `predict(population=True)` is the mean of all curves."""
        predictor = self.predictor.targeting(population=True, new_row=False)
        rows = self.sample if new is None else new_rows(predictor.needs, open_new(new))
        return rows.per_row(partial(predictor.curve.values, parameters=self.estimates.values))

    def profile(self, level: float = 0.95) -> Table:
        self.refuse("profile with random parameters", "use tidy, or bootstrap, which resamples the groups")

    @property
    def groupings(self) -> Sequence[Groups]:
        return [self.effects.groups]

    def statistics(self) -> Statistics:
        return super().statistics() | {"groups": len(self.effects.groups), "singular": self.effects.singular}

    def tables(self) -> dict[str, Table]:
        return {"variance_components": self.variance_components()}

    def working(self, batch: Batch) -> Working:
        return Working.of_residuals(self.predictor.matrix(batch), batch.weights, self.residual(batch))

    def given_others(self, batch: Batch) -> Working:
        weights, (variance, slopes) = (
            1.0 if batch.weights is None else batch.weights,
            self.predictor.uncertainty(batch),
        )
        room = np.maximum(1 - weights * variance / self.dispersion, np.finfo(float).eps)
        matrix = Matrix.of(slopes @ self.estimates.basis.root / room[:, None])
        return Working(matrix, weights * room, weights * self.residual(batch))

    def row_statistics(self, batch: Batch) -> dict[str, np.ndarray]:
        """`leverage` is a row's pull on its own fitted value, and `fixed_leverage` that on the parameters."""
        found = self.deletion(batch)
        return found | {"leverage": self._leverage(batch), "fixed_leverage": found["leverage"]}

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Over √(1 − leverage), since the groups' effects shrink the residuals of small groups most."""
        return super().normalised_residual(batch) / np.sqrt(np.maximum(1 - self._leverage(batch), 1e-10))

    def resample(self, sample: Sample) -> Record:
        return self.model.fit(copies_apart(sample, self.effects.groups.roles), start=self)

    @property
    def comparison_df(self) -> float:
        """As for a fit without random parameters, σ is not counted."""
        return self.sample.census.used - self.parameters + 1

    def require_within(self, larger: Self) -> None:
        require_curve_within(self, larger)
        own, other = self.effects, getattr(larger, "effects", None)
        within = isinstance(other, GroupEffects) and set(own.part.names) <= set(other.part.names)
        if within and other:
            batches = [fit.sample.collect("Comparing fits") for fit in (self, larger)]
            within = same_groups(own.groups.numbers(batches[0]), other.groups.numbers(batches[1]))
            within &= other.part.correlated or not own.part.correlated or len(own.places) == 1
        if not within:
            raise AblineError(
                f"The models are not nested: the larger does not have the random part {own.part}. Compare "
                "them by AIC."
            )
        require_no_worse(self, larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.covariance.robust:
            self.refuse("likelihood-ratio test under another covariance", "use fit.test for a Wald test")
        test = likelihood_ratio(self, smaller, smaller.comparison_df - self.comparison_df)
        if isinstance(smaller, NonlinearMixedFit) and len(smaller.effects.places) == len(self.effects.places):
            return test
        note = "A variance of zero is on the edge of its range, so the p-value of a test of one is too large."
        return replace(test, notes=[note])

    def _leverage(self, batch: Batch) -> np.ndarray:
        working = self.given_others(batch)
        left = working.weights * (1 - working.leverage(self.own_coordinates))
        return 1 - (left if batch.weights is None else left / batch.weights)
