"""EquationFit: one equation of a system, as a fit of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NoReturn, Self, cast

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.working import Working
from abline.models.abilities import Deletion, Derived, Scores
from abline.models.estimation import Estimation
from abline.models.fit import Fit, ResponseFit
from abline.models.model import SHARED_OPTIONS, Member, Model
from abline.models.record import Record, Statistics
from abline.models.system.estimates import equation_estimates
from abline.models.system.joint import Single
from abline.results.errors import AblineError

if TYPE_CHECKING:
    from abline.models.system.fit import SystemFit


@dataclass(frozen=True, eq=False, kw_only=True)
class EquationModel(Model):
    verb = "system"
    kind = "Equation"

    name: str
    method: str

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}, by {self.method.upper()}: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        """Only where the equations are fitted apart is a row's score that of one equation."""
        if self.method not in ("sur", "3sls"):
            return {}
        why = f"under {self.method.upper()} a row acts through every equation"
        return dict.fromkeys((Member.SCORES, Member.DELETION, Member.ROW_STATISTICS), why)

    def with_fixed_terms(self, plain: str) -> None:
        return None

    def fit(self, sample: Sample, start: Fit | None = None) -> NoReturn:
        raise AblineError(f"The equation {self.name} is fitted with its system.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EquationFit(ResponseFit, Scores, Deletion, Derived):
    """The system's estimates for one equation. Refitting it refits the system."""

    system: SystemFit
    place: int

    @classmethod
    def of(cls, system: SystemFit, place: int) -> Self:
        equation, predictor = system.parts.equations[place], system.predictor.equations[place]
        df, rss = system.parts.singles[place].df_residual, float(system.joint.products[place, place])
        shared = {name: getattr(system.model, name) for name in SHARED_OPTIONS}
        sandwich = None
        if system.sandwich:
            own = equation_estimates(
                system.estimates, system.parts, system.joint, place, system.columns[place]
            )
            sandwich = own, system.sandwich[1]
        return cls(
            model=EquationModel(
                formula=str(equation.formula), name=equation.name, method=system.method, **shared
            ),
            sample=equation.sample(system.sample),
            estimation=Estimation(
                predictor.estimates, df, system.estimation.remarks, rss / df, rss, exact=not rss
            ),
            predictor=predictor,
            covariance=system.covariance,
            sandwich=sandwich,
            system=system,
            place=place,
        )

    @property
    def name(self) -> str:
        return self.system.parts.equations[self.place].name

    @property
    def single(self) -> Single:
        """The equation fitted alone."""
        return self.system.parts.singles[self.place]

    def statistics(self) -> Statistics:
        rows, df, intercept = (
            self.sample.census.used,
            self.single.df_residual,
            self.sample.design.layout.intercept,
        )
        solution = getattr(self.single, "ordinary", self.single).solution  # type: ignore[union-attr]
        total = solution.rss + float(np.square(solution.effects[intercept:]).sum())
        share = self.dispersion / total if total else math.nan
        return {
            "nobs": rows,
            "df_residual": df,
            "sigma": math.sqrt(self.dispersion),
            "r2": 1 - share * df,
            "adj_r2": 1 - share * (rows - intercept),
            "deviance": self.dispersion * df,
        }

    def working(self, batch: Batch) -> Working:
        return self.single.working(batch)

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return self.single.deletion(batch)

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return self.single.deletion_changes(batch)

    def resample(self, sample: Sample) -> Record:
        design = self.system.sample.design
        whole = replace(
            sample, design=design, held=[Batch(design, b.values, b.places) for b in sample.held or ()]
        )
        return self.of(self.system.model.fit(whole), self.place)

    def rebuilt(self, change: Callable[[Fit], Fit]) -> Self:
        return self.of(cast("SystemFit", change(self.system)), self.place)
