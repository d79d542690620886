"""SystemFit: several linear equations, fitted together."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.inference.covariance import Cluster, Covariance
from abline.inference.wald import wald_test
from abline.models.abilities import Equations, Scores
from abline.models.fit import Fit
from abline.models.iv.fit import IvFit
from abline.models.nesting import require_nested
from abline.models.prediction import IntervalRequest, interval_table
from abline.models.record import Statistics
from abline.models.system.estimates import SystemPredictor, SystemScores
from abline.models.system.joint import Joint, Parts, correlations, divisors
from abline.models.system.member import EquationFit
from abline.results.errors import AblineError, suggestion
from abline.results.hypothesis_test import Test
from abline.results.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SystemFit(Fit, Equations, Scores):
    """A system of equations. `fitted`, `residuals` and `predict` have a column for each."""

    predictor: SystemPredictor
    method: str
    iterate: bool
    parts: Parts
    joint: Joint

    @property
    def weighted(self) -> bool:
        """Whether the equations were weighted by the covariance of their errors."""
        return self.method in ("sur", "3sls")

    @property
    def columns(self) -> Sequence[slice]:
        """The coefficients of each equation."""
        return self.predictor.columns

    @cached_property
    def equations(self) -> dict[str, EquationFit]:
        """Each equation as a fit of its own, by name."""
        return {
            equation.name: EquationFit.of(self, place) for place, equation in enumerate(self.parts.equations)
        }

    @property
    def residual_covariance(self) -> np.ndarray:
        """The covariance of the equations' residuals."""
        return self.joint.products / divisors(self.sample.census.used, self.parts.ranks)

    def equation(self, name: str) -> EquationFit:
        """One equation, with the system's estimates: for its predictions, intervals, plots and checks."""
        if not isinstance(name, str) or name not in self.equations:
            raise AblineError(
                f"There is no equation {name!r}. {suggestion(name, self.equations, 'equations')}"
            )
        return self.equations[name]

    def joined(self, values: Callable[[Fit], np.ndarray]) -> np.ndarray:
        return np.column_stack([values(fit) for fit in self.equations.values()])

    def joined_predictions(self, new: Source | None, original_scale: bool, population: bool) -> np.ndarray:
        """Each equation's, from its own predictors as given, endogenous or not."""
        return self.joined(lambda fit: fit.predict(new, original_scale))

    def joined_intervals(self, request: IntervalRequest) -> Table:
        tables = [fit.interval(**vars(request)) for fit in self.equations.values()]
        values = np.column_stack([table[name] for table in tables for name in table])
        notes = list(dict.fromkeys(note for table in tables for note in table.notes))
        return interval_table(
            values, list(self.equations), request.new or self.sample.source, notes, "equation"
        )

    def diagnostics(self) -> Table:
        """The tests of the instruments for each equation alone, as from `iv` with classical errors."""
        found = {
            name: fit.single.diagnostics()
            for name, fit in self.equations.items()
            if isinstance(fit.single, IvFit) and fit.single.first.roles.endogenous
        }
        if not found:
            self.refuse("tests of instruments here", "no predictor is instrumented")
        return _stacked(found, notes=False)

    def independence(self) -> Test:
        """Breusch and Pagan's test that the errors are uncorrelated, when a joint fit gains nothing."""
        if self.parts.instrumented:
            self.refuse("test of independence with instruments", "it holds for least-squares residuals only")
        pairs = correlations(self.joint.first_products)[np.triu_indices(len(self.equations), 1)]
        statistic = float(self.sample.census.used * pairs @ pairs)
        return wald_test("Breusch–Pagan test of independent equations", statistic, len(pairs), math.inf)

    def statistics(self) -> Statistics:
        found = super().statistics() | {
            "equations": len(self.equations),
            "deviance": self.estimation.deviance,
        }
        for name, equation in self.equations.items():
            found |= {f"{name}_{key}": equation.statistics()[key] for key in ("sigma", "r2")}
        return found | (
            {"iterations": self.joint.iterations, "converged": self.joint.converged} if self.iterate else {}
        )

    def working(self, batch: Batch) -> SystemScores:
        return SystemScores(self.parts, self.joint, batch)

    def require_suitable(self, covariance: Covariance) -> None:
        if isinstance(covariance, Cluster) and covariance.kind == "HC1":
            raise AblineError("A system's clustered standard errors are of type CR2 or HC0. Leave vcov out.")

    def require_within(self, larger: Self) -> None:
        if list(self.equations) != list(larger.equations) or self.method != larger.method:
            raise AblineError(
                "Systems are nested only if they have the same method and the same equations' names."
            )
        for own, other in zip(self.equations.values(), larger.equations.values(), strict=True):
            require_nested(own, other)
            if own.sample.design.offsets != other.sample.design.offsets:
                raise AblineError(f"The offsets of {own.name} differ. Use test() for such a restriction.")

    def stacked(self, table: Callable[[Fit], Table], with_terms: bool = False) -> Table:
        fits = {
            name: fit
            for name, fit in self.equations.items()
            if fit.sample.design.layout.terms or not with_terms
        }
        return _stacked({name: table(fit) for name, fit in (fits or self.equations).items()})


def _stacked(tables: Mapping[str, Table], notes: bool = True) -> Table:
    """The equations' tables, one under another."""
    first = next(iter(tables.values()))
    columns = {"equation": np.repeat(np.array(list(tables), dtype=object), [len(t) for t in tables.values()])}
    return Table(
        columns | {name: np.concatenate([table[name] for table in tables.values()]) for name in first},
        index=first.index_at(np.tile(np.arange(len(first)), len(tables))),
        title=first.title,
        notes=list(dict.fromkeys(note for table in tables.values() for note in table.notes if notes)),
        headers=first.headers | {"equation": ""} if first.headers else None,
        stars=first.stars,
        blank=first.blank,
    )
