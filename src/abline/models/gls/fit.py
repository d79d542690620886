"""GlsFit: a linear model fitted by generalised least squares."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from abline.formula.design import MAIN, Batch, Design
from abline.inference.working import Working
from abline.models.correlated.fit import CorrelatedFit
from abline.models.correlated.groups import Groups, lies_within, same_groups
from abline.models.gls import autocorrelation, parameters
from abline.models.gls.rows import RowResults
from abline.models.gls.structure import GROUP, STRATUM, TIME, Arrangement, Structure, argument_for
from abline.models.gls.variances import Power, Strata
from abline.models.remarks import residual_summary
from abline.numerics.covariance.correlations import Serial
from abline.numerics.matrix import Matrix
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.errors import AblineError
from abline.results.table import Table
from abline.results.wording import count, number


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GlsFit(CorrelatedFit):
    """`fitted` is Xβ, and `residuals` are correlated as the errors are.

    Attributes:
        point, hessian: The covariance parameters as they were searched for, and the deviance's curvature.
    """

    verb: ClassVar[str] = "gls"
    kind: ClassVar[str] = "Generalised least squares"

    structure: Structure
    arrangement: Arrangement
    variances: Strata | Power | None
    point: np.ndarray
    hessian: np.ndarray
    rows: RowResults
    for_new_rows: bool = False

    def error_parameters(self, level: float = 0.95) -> Table:
        """The correlation and the variance parameters: `parameter estimate conf_low conf_high`."""
        return parameters.table(self, level)

    @property
    def normalised_residuals(self) -> np.ndarray:
        """The residuals, made independent and of variance 1 if the model is right."""
        return self.sample.per_row(self._standardised)

    def interval_table(self, new: Any, kind: str, level: float, weights: Any) -> Table:
        """As for lm. A prediction interval is for a row whose error is independent of those fitted."""
        return CorrelatedFit.interval_table(
            replace(self, for_new_rows=kind == "prediction"), new, kind, level, weights
        )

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

    def options(self) -> dict[str, Any]:
        variables = self.sample.design.variables
        named = {role.strip("()"): role for role in (GROUP, TIME, STRATUM) if role in variables}
        found: dict[str, Any] = {"correlation": self.structure.correlation}
        found |= {option: argument_for(self.sample, role) for option, role in named.items()}
        found |= {"variance": "power"} if self.structure.power else {}
        found |= {} if self.reml else {"reml": False}
        return {option: value for option, value in found.items() if value is not None}

    def statistics(self) -> dict[str, Any]:
        found = super().statistics()
        found |= self.likelihood_statistics(found["df_residual" if self.reml else "nobs"])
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

    def blocks_before(self) -> list[Block]:
        residuals = residual_summary(self.sample, self._standardised, "Normalised residuals")
        return [*residuals, *parameters.blocks(self)]

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        sigma = (
            f"Residual standard error: {number(found['sigma'])} on {count(found['df_residual'], 'degree')} "
            "of freedom"
        )
        return [Text(f"{sigma}\n{self.likelihood_line().text}")]

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        kinds: dict[str, Callable[..., Chart]] = {
            **super().own_charts(),
            "autocorrelation": partial(autocorrelation.chart, self),
        }
        return (
            kinds
            if self.plotted_groups
            else {k: v for k, v in kinds.items() if k not in ("groups", "observed")}
        )

    def prediction_design(self) -> Design:
        needed = [STRATUM] * (self.for_new_rows and isinstance(self.variances, Strata))
        return self.sample.design.for_prediction([MAIN], needed)

    def noise_variance(self, batch: Batch) -> np.ndarray | float:
        if self.variances is None:
            return self.dispersion
        if isinstance(self.variances, Strata) and STRATUM not in batch.values:
            return math.nan
        return self.dispersion * self.variances.scales(batch, self.mean(batch)) ** 2

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        places = self.rows.places(batch)
        return self.rows.gain[places] * self.residual(batch) + self.rows.carried[places]

    def working(self, batch: Batch) -> Working:
        places = self.rows.places(batch)
        return Working(batch.x, self.rows.precision[places], self.rows.solved[-1, places])

    def given_others(self, batch: Batch) -> Working:
        working = self.working(batch)
        return replace(
            working, matrix=Matrix.of((self.rows.solved[:-1, self.rows.places(batch)] / working.weights).T)
        )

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

    def _standardised(self, batch: Batch) -> np.ndarray:
        return self.normalised_residual(batch) / self.sigma


def _same_spacing(a: Arrangement, b: Arrangement) -> bool:
    if not (isinstance(a.family, Serial) and isinstance(b.family, Serial)):
        return True
    gaps = [np.append(own.gaps, 0.0)[own.gap_of_row] for own in (a.family, b.family)]
    return np.array_equal(a.order, b.order) and np.allclose(gaps[0], gaps[1])
