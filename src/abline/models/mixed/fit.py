"""MixedFit: a fitted linear mixed model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self

import numpy as np

from abline.formula.design import MAIN, Batch, Design
from abline.inference.anova import TITLES
from abline.inference.wald import wald_statistic
from abline.inference.working import Working
from abline.models.correlated.fit import CorrelatedFit
from abline.models.correlated.groups import Groups, admitting_new_groups
from abline.models.mixed import charts, comparing, prediction, satterthwaite, summary
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.terms import MixedFormula
from abline.models.remarks import residual_summary
from abline.numerics import tails
from abline.numerics.matrix import Matrix
from abline.numerics.solution import Basis
from abline.results.chart import Chart
from abline.results.document import Block
from abline.results.hypothesis_test import Test
from abline.results.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MixedFit(CorrelatedFit):
    """`fitted` and `residuals` include the groups' effects.

    Attributes:
        doubts: How the error in the variances carries into the coefficients' covariance.
        ordinary: The basis of least squares.
        scope: What is predicted: each row's `own` groups, `new` groups, or the `mean` over all groups.
    """

    verb: ClassVar[str] = "mixed"
    glance_at_once: ClassVar[bool] = True
    kind: ClassVar[str] = "Linear mixed model"

    model: MixedFormula
    effects: RandomEffects
    doubts: np.ndarray
    ordinary: Basis
    scope: Literal["own", "new", "mean"] = "own"

    def variance_components(self) -> Table:
        """`group term sd corr`, with `Residual` last.

        `corr` is the correlation with the first effect of the same random term, `corr2` with the second, and
        so on.
        """
        return self.effects.table()

    def random_effects(self, group: str | None = None, *, se: bool = False) -> Table:
        """Each level's departure from the fixed effects: `level`, and a column for each effect.

        Args:
            group: The grouping factor, if there are several.
            se: Add a column `se_<effect>` for each: its standard deviation given the data and the estimates.
        """
        place = self.effects.place_of(group)
        groups, (names, modes, sds) = self.groupings[place], self.effects.of_levels(place)
        columns: dict[str, Any] = {"level": groups.levels(self.sample.design)}
        columns |= {
            "level.1" if name == "level" else name: own for name, own in zip(names, modes, strict=True)
        }
        if se:
            columns |= {f"se_{name}": own for name, own in zip(names, sds, strict=True)}
        return Table(columns, chart=partial(charts.caterpillar, self, groups.name))

    def random_tests(self) -> Table:
        """A likelihood ratio test of each random slope, and of each term that has none."""
        return comparing.random_tests(self)

    def predict(
        self, new: Any = None, original_scale: bool = False, *, population: bool = False
    ) -> np.ndarray:
        """Predict the mean in each row's groups. A group that the fit has not seen gets no effect.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            original_scale: Undo a log, root, reciprocal or power on the left, by Duan's smearing.
            population: Use the fixed effects alone; `new` then needs no grouping factors.
        """
        if original_scale and not population and self.scope == "own":
            return prediction.on_original_scale(self, new)
        return CorrelatedFit.predict(self.for_effects() if population else self, new, original_scale)

    def interval(
        self,
        new: Any = None,
        kind: Literal["confidence", "prediction"] = "confidence",
        level: float = 0.95,
        weights: Any = None,
        *,
        original_scale: bool = False,
        population: bool = False,
    ) -> Table:
        """Predictions with intervals that allow for the error in both fixed and random effects.

        Args:
            new: A table with the predictors. The default is the fit's own data.
            kind: `confidence` covers the mean in the row's groups, known or new, and `prediction` a new row.
            level: The coverage.
            weights: For prediction intervals of a weighted fit: a column of `new`, an array or a number.
            original_scale: Undo a transformation on the left. `estimate` is then the median, not the mean.
            population: Cover the mean over all groups, or a row of a new one; `new` then needs no groups.
        """
        fit = self
        if population or self.scope != "own":
            fit = replace(self, scope="new" if kind == "prediction" else "mean")
        return CorrelatedFit.interval(fit, new, kind, level, weights, original_scale=original_scale)

    def augment(self) -> Table:
        """As for lm, with the variance components held. `cooks_d` and `dffits` are for the fixed effects.

        `leverage` is a row's pull on its own fitted value, and `fixed_leverage` that on the fixed effects.
        """
        table = super().augment()
        own = {"leverage": self.sample.per_row(self._leverage), "fixed_leverage": table["leverage"]}
        return Table({name: table[name] for name in table} | own, index=table.index)

    def anova(self, type: int = 1) -> Table:
        """F tests of type 1, 2 or 3, each on its own `df_residual` by Satterthwaite's method."""
        fit = self.for_anova(type)
        layout = fit.sample.design.layout
        tested = list(satterthwaite.hypotheses(fit.estimates, layout, fit.ordinary, type))
        df = np.array([len(contrasts) for contrasts in tested], dtype=int)
        squares = np.array([wald_statistic(fit.estimates, contrasts) for contrasts in tested])
        below = np.array([fit.denominator_df(contrasts) for contrasts in tested])
        statistic = squares / np.maximum(df, 1)
        columns = {
            "term": [term.label for term in layout.terms],
            "df": df,
            "sum_sq": squares * fit.dispersion,
        }
        columns |= {
            "df_residual": below,
            "statistic": statistic,
            "p_value": tails.f_tail(statistic, df, below),
        }
        headers = {"term": "", "df": "NumDF", "sum_sq": "Sum Sq", "df_residual": "DenDF"}
        notes = [f"With {fit.estimates.covariance or 'Satterthwaite’s degrees of freedom'}."]
        notes += ["A term with no degrees of freedom is aliased with others."] * (not df.all())
        title = f"Analysis of variance of {fit.sample.design.response} ({TITLES[type]})"
        headers |= {"statistic": "F value", "p_value": "Pr(>F)"}
        return Table(columns, title=title, headers=headers, notes=notes, stars=True, blank="")

    @property
    def formula(self) -> str:
        return str(self.model.written)

    @property
    def groupings(self) -> Sequence[Groups]:
        return [factor.groups for factor in self.effects.factors]

    def whole_formula(self, plain: str) -> str:
        return " + ".join([plain, *(term.text for term in self.model.terms)])

    def options(self) -> dict[str, Any]:
        return {} if self.reml else {"reml": False}

    def statistics(self) -> dict[str, Any]:
        rows = self.sample.census.used
        singular = any(own.singular for own in self.effects.components())
        found = {"nobs": rows, "df_residual": rows - self.parameters} | self.likelihood_statistics(rows)
        return found | {"singular": singular}

    def glance(self) -> dict[str, Any]:
        return self.statistics() | self._shares

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"variance_components": self.variance_components().to_dict()}

    def blocks_before(self) -> list[Block]:
        residuals = residual_summary(self.sample, self._scaled_residual, "Scaled residuals")
        return [*residuals, *summary.random_blocks(self)]

    def coefficient_blocks(self) -> list[Block]:
        title = "Fixed effects" if self.choice else "Fixed effects, with Satterthwaite’s degrees of freedom"
        return [self.estimates.summary_table(title)]

    def blocks_after(self) -> list[Block]:
        return [self.likelihood_line()]

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        own = {
            "caterpillar": partial(charts.caterpillar, self),
            "random_qq": partial(charts.normal_plot, self),
        }
        return {**super().own_charts(), **own}

    def for_effects(self) -> Self:
        return replace(self, scope="mean")

    def prediction_design(self) -> Design:
        if self.scope == "mean":
            return self.sample.design.for_prediction()
        parts = [MAIN, *(term.text for term in self.model.terms)]
        roles = list(self.model.roles) if self.scope == "own" else []
        return admitting_new_groups(self.sample.design.for_prediction(parts, roles), roles)

    def linear_predictor(self, batch: Batch) -> np.ndarray:
        fixed = super().linear_predictor(batch)
        return fixed + self.effects.predict(batch) if self.scope == "own" else fixed

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        """Residuals over √(1 − leverage), since the groups' effects shrink those of small groups most."""
        weights = 1.0 if batch.weights is None else batch.weights
        room = np.maximum(1 - self._leverage(batch), 1e-10)
        return self._score(batch) / np.sqrt(weights * room)

    def working(self, batch: Batch) -> Working:
        return Working(batch.x, batch.weights, self._score(batch))

    def given_others(self, batch: Batch) -> Working:
        weights = 1.0 if batch.weights is None else batch.weights
        variance, slopes = self.effects.uncertainty(batch)
        room = np.maximum(1 - weights * variance, np.finfo(float).eps)
        matrix = Matrix.of((self.estimates.basis.whiten(batch.x) - slopes) / room[:, None])
        return Working(matrix, weights * room, self._score(batch))

    def interval_variance(self, batch: Batch, noise: np.ndarray | float) -> tuple[np.ndarray, Any]:
        return prediction.interval_variance(self, batch, noise)

    def denominator_df(self, contrasts: np.ndarray) -> float:
        if self.choice:
            return super().denominator_df(contrasts)
        return satterthwaite.joint_df(contrasts @ self.estimates.basis.root, self.doubts)

    def require_covariance_within(self, larger: Self) -> None:
        comparing.require_random_terms_within(self, larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        test = super().test_against(smaller, largest)
        boundary = [comparing.BOUNDARY] * (len(self.effects.table()) > len(smaller.effects.table()))
        return replace(test, notes=[*test.notes, *boundary])

    def _leverage(self, batch: Batch) -> np.ndarray:
        working = self.given_others(batch)
        left = working.weights * (1 - working.leverage(self.own_coordinates))
        return 1 - (left if batch.weights is None else left / batch.weights)

    def _score(self, batch: Batch) -> np.ndarray:
        residual = batch.target - self.estimates.times(batch.x) - self.effects.predict(batch)
        return residual if batch.weights is None else residual * batch.weights

    def _scaled_residual(self, batch: Batch) -> np.ndarray:
        return self.working(batch).pearson() / self.sigma

    @cached_property
    def _shares(self) -> dict[str, float]:
        return summary.variance_shares(self)
