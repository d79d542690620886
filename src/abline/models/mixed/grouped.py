"""GroupedFit: what linear and generalised mixed models share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from abline.models.correlated.fit import CorrelatedFit
from abline.models.correlated.groups import Groups
from abline.models.mixed import comparing, intervals
from abline.models.mixed.effects import RandomEffects
from abline.models.mixed.terms import MixedFormula
from abline.models.record import Statistics
from abline.results.errors import require_fraction
from abline.results.hypothesis_test import Test
from abline.results.table import Table

if TYPE_CHECKING:
    from abline.models.mixed.model import MixedModel


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupedFit(CorrelatedFit):
    """`fitted` and `residuals` include the groups' effects."""

    glance_at_once: ClassVar[bool] = True

    model: MixedModel
    parts: MixedFormula
    effects: RandomEffects

    def variance_components(self) -> Table:
        """`group term sd corr`, with `Residual` last in a linear model.

        `corr` is the correlation with the first effect of the same random term, `corr2` with the second, and
        so on.
        """
        return self.effects.table()

    def variance_intervals(self, level: float = 0.95) -> Table:
        """Profile likelihood intervals for each standard deviation and correlation, and any θ or dispersion.

        The columns are `group term estimate conf_low conf_high`.
        """
        require_fraction("level", level)
        if not self.estimation.converged:
            self.refuse("intervals", "it did not converge")
        method = "restricted likelihood" if self.reml else "likelihood"
        return intervals.table(self.effects, self.model.profiled(self.sample), level, method)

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
        return Table(columns, chart=partial(self.chart, "caterpillar", by=groups.name))

    def random_tests(self) -> Table:
        """A likelihood ratio test of each random slope, and of each term that has none."""
        return comparing.random_tests(self)

    @property
    def groupings(self) -> Sequence[Groups]:
        return [factor.groups for factor in self.effects.factors]

    def statistics(self) -> Statistics:
        return super().statistics() | {"singular": any(own.singular for own in self.effects.components())}

    def tables(self) -> dict[str, Table]:
        return {"variance_components": self.variance_components()}

    def like_its_reductions(self) -> Self:
        """This fit, with a model that finds the likelihoods of fewer random terms as its own was found."""
        return self

    def without_random_terms(self) -> tuple[int, float]:
        """The covariance parameters and log-likelihood of the fixed effects alone."""
        raise NotImplementedError

    def require_within(self, larger: Self) -> None:
        comparing.require_family_within(self, larger)
        super().require_within(larger)

    def require_covariance_within(self, larger: Self) -> None:
        comparing.require_random_terms_within(self, larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        test = super().test_against(smaller, largest)
        more_variances = _effect_count(self) > _effect_count(smaller)
        return replace(test, notes=[*test.notes, comparing.BOUNDARY]) if more_variances else test


def _effect_count(fit: GroupedFit) -> int:
    return sum(len(factor.names) for factor in fit.effects.factors)
