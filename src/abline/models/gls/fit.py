"""GlsFit: a linear model fitted by generalised least squares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from abline.formula.design import MAIN, Batch, Design
from abline.inference.covariance import Cluster, Covariance
from abline.inference.estimates import Estimates
from abline.inference.working import Working
from abline.models.correlated.fit import CorrelatedFit
from abline.models.correlated.groups import Groups, lies_within, same_groups
from abline.models.gls import parameters
from abline.models.gls.rows import RowResults
from abline.models.gls.structure import STRATUM, Arrangement, Structure
from abline.models.gls.variances import Power, Strata
from abline.models.predictor import Predictor
from abline.models.record import Statistics
from abline.numerics.covariance.correlations import Serial
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError
from abline.results.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class GlsPredictor(Predictor):
    """A new row's error is independent of those fitted. Its variance may need its stratum."""

    variances: Strata | Power | None
    new_row: bool = False

    @cached_property
    def needs(self) -> Design:
        by_stratum = self.new_row and isinstance(self.variances, Strata)
        return self.design.for_prediction([MAIN], [STRATUM] if by_stratum else [])

    def targeting(self, population: bool, new_row: bool) -> Self:
        return replace(self, new_row=True) if new_row else self

    def variance(
        self, batch: Batch, estimates: Estimates, noise: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """A new row's variance rests on the same parameters as its mean's, so it takes the same df."""
        variance, least = super().variance(batch, estimates, noise)
        df = estimates.df_of(estimates.basis.whiten(batch.x))
        return variance, np.where(np.isnan(df), least, df)

    def noise(self, batch: Batch) -> np.ndarray | float:
        if self.variances is None:
            return self.dispersion
        return self.dispersion * self.variances.scales(batch, self.linear(batch)) ** 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlsFit(CorrelatedFit):
    """`fitted` is Xβ, and `residuals` are correlated as the errors are.

    Attributes:
        point, hessian: The covariance parameters as they were searched for, and the deviance's curvature.
    """

    structure: Structure
    arrangement: Arrangement
    variances: Strata | Power | None
    point: np.ndarray
    hessian: np.ndarray
    rows: RowResults

    def error_parameters(self, level: float = 0.95) -> Table:
        """The correlation and the variance parameters: `parameter estimate conf_low conf_high`."""
        return parameters.table(self, level)

    @property
    def normalised_residuals(self) -> np.ndarray:
        """The residuals, made independent and of variance 1 if the model is right."""
        return self.sample.per_row(self.standardised)

    @property
    def groupings(self) -> Sequence[Groups]:
        groups = self.arrangement.groups
        return [groups] if groups and len(groups) > 1 else []

    @property
    def plotted_groups(self) -> Sequence[Groups]:
        return [*self.groupings, *([self.variances.groups] if isinstance(self.variances, Strata) else [])]

    @property
    def independent(self) -> bool:
        return self.structure.correlation is None

    @property
    def walks(self) -> bool:
        return self.structure.correlation == "random_walk"

    def statistics(self) -> Statistics:
        found = super().statistics()
        if family := self.arrangement.family:
            found["rho"] = rho = family.rho(self.point[0])
            if isinstance(family, Serial) and family.step != 1:
                found |= {"rho": parameters.per_unit(rho, family.step), "step": family.step, "rho_step": rho}
        if isinstance(self.variances, Power):
            with np.errstate(over="ignore"):
                found |= {
                    "sigma": float(self.sigma * self.variances.unit**-self.variances.power),
                    "power": self.variances.power,
                }
        return found

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        places = self.rows.places(batch)
        return self.rows.gain[places] * self.residual(batch) + self.rows.carried[places]

    def working(self, batch: Batch) -> Working:
        places = self.rows.places(batch)
        if self.walks:
            steps = self._steps[places] + self.estimates.basis.origin
            return Working(Matrix.of(steps), None, self.normalised_residual(batch))
        return Working(batch.x, self.rows.precision[places], self.rows.solved[-1, places])

    @cached_property
    def _steps(self) -> np.ndarray:
        """The changes in the columns, as the fit weighs them. Their errors are independent."""
        batch, order = self.sample.collect("Robust standard errors"), self.arrangement.order
        columns = (batch.x.to_array() - self.estimates.basis.origin)[order].T
        gains = self.rows.gain[order] / self.arrangement.known.diagonals()[0]
        return self.arrangement.known.whiten(columns * gains).T[np.argsort(order)]

    def require_suitable(self, covariance: Covariance) -> None:
        if not self.walks or isinstance(covariance, Cluster):
            super().require_suitable(covariance)

    def given_others(self, batch: Batch) -> Working:
        places = self.rows.places(batch)
        weights, solved = self.rows.precision[places], self.rows.solved[:, places]
        return Working(Matrix.of((solved[:-1] / weights).T), weights, solved[-1])

    def require_covariance_within(self, larger: Self) -> None:
        mine, theirs = (fit.sample.collect("Comparing fits") for fit in (self, larger))
        if not self.independent and not (
            self.structure.correlation == larger.structure.correlation
            and same_groups(
                *(fit.arrangement.numbers[np.argsort(fit.arrangement.order)] for fit in (self, larger))
            )
            and _same_spacing(self.arrangement, larger.arrangement)
        ):
            self._not_nested("correlation")
        if isinstance(self.variances, Power) and not isinstance(larger.variances, Power):
            self._not_nested("variance")
        if isinstance(self.variances, Strata) and not (
            isinstance(larger.variances, Strata) and lies_within(theirs[STRATUM].codes, mine[STRATUM].codes)
        ):
            self._not_nested("variance")

    def _not_nested(self, what: str) -> None:
        raise AblineError(
            f"The models are not nested: neither has the other's terms and its {what} structure. Compare "
            "them by AIC."
        )

    def standardised(self, batch: Batch) -> np.ndarray:
        return self.normalised_residual(batch) / self.sigma


def _same_spacing(a: Arrangement, b: Arrangement) -> bool:
    if not (isinstance(a.family, Serial) and isinstance(b.family, Serial)):
        return True
    gaps = [np.append(own.gaps, 0.0)[own.gap_of_row] for own in (a.family, b.family)]
    return np.array_equal(a.order, b.order) and np.allclose(gaps[0], gaps[1])
