"""SystemFit: several linear equations, fitted together."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, NoReturn, Self

import numpy as np

from abline.formula.design import Batch
from abline.inference import sandwich
from abline.inference.working import UNIT_LEVERAGE, Working
from abline.models import testing
from abline.models.fit import CovarianceChoice, Fit, Vcov
from abline.models.iv.fit import IvFit
from abline.models.iv.stages import INSTRUMENTS
from abline.models.system import summary
from abline.models.system.joint import Joint, Parts, divisors
from abline.models.system.member import EquationFit
from abline.numerics.matrix import Matrix
from abline.results.chart import Chart
from abline.results.document import Block
from abline.results.errors import AblineError, suggestion
from abline.results.hypothesis_test import Test
from abline.results.table import Table

ROW_CHARTS = ("diagnostics", "fit", "effects", "added_variable", "partial_residual", "influence")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SystemFit(Fit):
    """A system of equations. `fitted`, `residuals` and `predict` have a column for each.

    The basis of its estimates is for `working`, whose columns are the scores in the basis's own coordinates.
    """

    verb: ClassVar[str] = "system"

    method: str
    iterate: bool
    parts: Parts
    joint: Joint

    @property
    def formula(self) -> str:
        return "; ".join(f"{equation.name}: {equation.formula}" for equation in self.parts.equations)

    @property
    def title(self) -> str:
        return f"System of equations, by {'iterated ' * self.iterate}{self.method.upper()}: {self.formula}"

    @property
    def weighted(self) -> bool:
        """Whether the equations were weighted by the covariance of their errors."""
        return self.method in ("sur", "3sls")

    @property
    def columns(self) -> list[slice]:
        """The coefficients of each equation."""
        widths = (len(single.estimates.names) for single in self.parts.singles)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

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

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        """Rows × equations, each from its own predictors as given, endogenous or not."""
        return np.column_stack([fit.predict(new, original_scale) for fit in self.equations.values()])

    def interval(
        self,
        new: Any = None,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        weights: Any = None,
        *,
        original_scale: bool = False,
    ) -> Table:
        """For each row in turn, a line for each equation: `equation estimate lower upper`."""
        table = self._stacked(
            lambda fit: fit.interval(new, kind, level, weights, original_scale=original_scale)
        )
        order = np.arange(len(table)).reshape(len(self.equations), -1).T.ravel()
        return Table(
            {name: table[name][order] for name in table}, index=table.index_at(order), notes=table.notes
        )

    def anova(self, type: int = 1) -> Table:
        """Wald tests of each equation's terms, of type 1, 2 or 3."""
        return self._stacked(lambda fit: fit.anova(type))

    def vif(self) -> Table:
        return self._stacked(lambda fit: fit.vif(), with_terms=True)

    def augment(self) -> Table:
        """Each equation's rows in turn, where the equations are fitted apart."""
        return self._stacked(lambda fit: fit.augment())

    def dfbetas(self) -> Table:
        tables = [fit.dfbetas() for fit in self.equations.values()]
        return Table(
            dict(zip(self.estimates.names, (t[name] for t in tables for name in t), strict=True)),
            index=tables[0].index,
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
        return summary.stacked(found, notes=False)

    def independence(self) -> Test:
        """Breusch and Pagan's test that the equations' errors are uncorrelated, when a joint
        fit gains nothing.
        """
        return summary.independence(self)

    def options(self) -> dict[str, Any]:
        instruments = self.sample.specification.parts.get(INSTRUMENTS)
        options = {"method": self.method, "instruments": instruments and f"~ {instruments.text}"}
        return options | {"iterate": self.iterate or None}

    def plain_words(self) -> list[str] | None:
        return summary.plain_words(self)

    def statistics(self) -> dict[str, Any]:
        return summary.statistics(self)

    def coefficient_blocks(self) -> list[Block]:
        return summary.equation_blocks(self)

    def blocks_after(self) -> list[Block]:
        return summary.system_blocks(self)

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {kind: partial(summary.chart_of_equations, self, kind) for kind in ROW_CHARTS}

    def mean(self, batch: Batch) -> np.ndarray:
        return self._of_each(EquationFit.mean, batch)

    def observed(self, batch: Batch) -> np.ndarray:
        return self._of_each(EquationFit.observed, batch)

    def residual(self, batch: Batch) -> np.ndarray:
        return self._of_each(EquationFit.residual, batch)

    def normalised_residual(self, batch: Batch) -> NoReturn:
        self.refuse("single residual for a row", "choose an equation, as in fit.equation(name)")

    def deletion(self, batch: Batch) -> NoReturn:
        self.normalised_residual(batch)

    def working(self, batch: Batch, kind: str = "HC0") -> Working:
        """A row's scores are summed over the equations, whose errors may then be correlated in any way."""
        parts, joint = self.parts, self.joint
        projected, actual, residuals = parts.columns(batch)
        residuals -= np.column_stack([actual[:, span] @ joint.shift[span] for span in parts.spans])
        if kind == "HC1":
            residuals *= np.sqrt(self.sample.census.used / (self.sample.census.used - parts.ranks))
        elif kind != "HC0":
            leverage = np.column_stack([np.square(projected[:, span]).sum(axis=1) for span in parts.spans])
            if (leverage > UNIT_LEVERAGE).any():
                raise AblineError(f"A row has leverage 1, so {kind} is undefined. Use HC0 or HC1.")
            residuals /= (1 - leverage) ** (0.5 if kind == "HC2" else 1.0)
        scores = (projected * (residuals @ joint.weighting)[:, parts.owner]) @ joint.root
        return Working(Matrix.of(scores), None, np.ones(len(batch)))

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        if vcov == "HC1" and cluster is not None:
            raise AblineError("A system's clustered standard errors are of type HC0. Leave vcov out.")
        if vcov not in ("HC1", "HC2", "HC3") or cluster is not None or lags is not None:
            return super().under_covariance(vcov, cluster=cluster, lags=lags)
        plain = super().under_covariance("classical")
        # Each equation has its own leverages and degrees of freedom, so the scores come adjusted.
        estimates, _ = sandwich.heteroscedastic(
            plain.estimates, self.sample, partial(plain.working, kind=vcov), "HC0"
        )
        choice = CovarianceChoice(
            {"vcov": vcov, "cluster": None, "lags": None}, plain.estimates, plain.warnings
        )
        return replace(
            plain, estimates=replace(estimates, covariance=f"{vcov} standard errors"), choice=choice
        )

    def denominator_df(self, contrasts: np.ndarray) -> float:
        """One equation's own if the contrasts keep to it, and otherwise the system's."""
        if not isinstance(self.estimates.df, np.ndarray):
            return float(self.estimates.df)
        involved = [columns for columns in self.columns if contrasts[:, columns].any()]
        return float(
            self.estimates.df[involved[0].start] if len(involved) == 1 else self.statistics()["df_residual"]
        )

    def require_within(self, larger: Self) -> None:
        if list(self.equations) != list(larger.equations) or self.method != larger.method:
            raise AblineError(
                "Systems are nested only if they have the same method and the same equations' names."
            )
        for own, other in zip(self.equations.values(), larger.equations.values(), strict=True):
            testing.require_nested(own, other)
            if own.sample.design.offsets != other.sample.design.offsets:
                raise AblineError(f"The offsets of {own.name} differ. Use test() for such a restriction.")

    def _of_each(self, task: Callable[[EquationFit, Batch], np.ndarray], batch: Batch) -> np.ndarray:
        pairs = zip(self.parts.equations, self.equations.values(), strict=True)
        return np.column_stack([task(fit, equation.batch(batch)) for equation, fit in pairs])

    def _stacked(self, table_of: Callable[[EquationFit], Table], with_terms: bool = False) -> Table:
        fits = {
            name: fit
            for name, fit in self.equations.items()
            if fit.sample.design.layout.terms or not with_terms
        }
        return summary.stacked({name: table_of(fit) for name, fit in (fits or self.equations).items()})
