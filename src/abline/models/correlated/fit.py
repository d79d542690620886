"""CorrelatedFit: likelihood, comparison, deletion and resampling when rows are not independent."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference import sandwich
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.wald import wald_test
from abline.inference.working import Working
from abline.models.correlated import charts
from abline.models.correlated.groups import Groups, lies_within, refit_copies
from abline.models.fit import Fit, Vcov
from abline.numerics.solution import Basis
from abline.results.chart import Chart
from abline.results.document import Text
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import listing


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CorrelatedFit(Fit):
    """The errors have covariance σ²V. The estimator takes `reml=`, and the basis is orthonormal under V⁻¹.

    Attributes:
        covariance_parameters: How many there are, with σ.
    """

    reml: bool
    sigma: float
    loglik: float
    covariance_parameters: int

    @property
    def groupings(self) -> Sequence[Groups]:
        """The groups within which rows are correlated."""
        raise NotImplementedError

    @property
    def plotted_groups(self) -> Sequence[Groups]:
        """What plots can be split by besides columns; the first is the default."""
        return self.groupings

    @property
    def independent(self) -> bool:
        """Whether V is diagonal."""
        return False

    def given_others(self, batch: Batch) -> Working:
        """Each row's regression given all the other rows, in the basis's coordinates.

        Its weight is V⁻¹'s diagonal, its score is V⁻¹ times the residuals, and its matrix is V⁻¹X over its
        weight. With V held fixed, deleting a row is then deleting it from weighted least squares.
        """
        raise NotImplementedError

    def require_covariance_within(self, larger: Self) -> None:
        """Raise unless every V that this model allows is one that `larger` allows."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        return f"{self.kind} by {'REML' if self.reml else 'maximum likelihood'}: {self.formula}"

    @property
    def dispersion(self) -> float:
        return self.sigma**2

    @property
    def parameters(self) -> int:
        return self.estimates.basis.rank + self.covariance_parameters

    @property
    def own_coordinates(self) -> Basis:
        """The basis for matrices that are in its coordinates already."""
        basis = self.estimates.basis
        return Basis(basis.root, np.eye(basis.rank), np.zeros(basis.rank))

    def likelihood_statistics(self, bic_rows: int) -> dict[str, Any]:
        return {
            "sigma": self.sigma,
            "loglik": self.loglik,
            "aic": 2 * self.parameters - 2 * self.loglik,
            "bic": math.log(bic_rows) * self.parameters - 2 * self.loglik,
            "deviance": -2 * self.loglik,
            "parameters": self.parameters,
            "reml": self.reml,
        }

    def likelihood_line(self) -> Text:
        found = self.statistics()
        name = "Restricted log-likelihood" if self.reml else "Log-likelihood"
        return Text(f"{name}: {self.loglik:.2f},  AIC: {found['aic']:.2f},  BIC: {found['bic']:.2f}")

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        return {
            "residuals": partial(charts.residuals_against_fitted, self),
            "groups": partial(charts.residuals_by_group, self),
            "observed": partial(charts.observed_against_fitted, self),
        }

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return deletion_statistics(*self._deleting(batch))

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return scaled_changes(*self._deleting(batch))

    def _deleting(self, batch: Batch) -> tuple[Working, Basis, float, int]:
        rank, rows = self.estimates.basis.rank, self.sample.census.used
        dispersion = self.dispersion * (1 if self.reml else rows / (rows - rank))
        return self.given_others(batch), self.own_coordinates, dispersion, rows - rank

    def comparison_df(self) -> float:
        return self.sample.census.used - self.parameters

    def for_comparison(self) -> Self:
        return self.refitted(self.sample, reml=False) if self.reml else self

    def refitted(self, sample: Sample, **changes: Any) -> Self:
        """`refit`, with other arguments for the estimator."""
        estimator = self.estimator or self.refuse("way to be refitted")
        return replace(self, estimator=partial(estimator, **changes)).refit(sample)

    def require_within(self, larger: Self) -> None:
        super().require_within(larger)
        self.require_covariance_within(larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.choice and smaller.covariance_parameters == self.covariance_parameters:
            test = super().test_against(smaller, largest)
            return replace(test, notes=[f"With {self.estimates.covariance}."])
        df = self.parameters - smaller.parameters
        gain = max(2 * (self.loglik - smaller.loglik), 0.0) if df else math.nan
        test = wald_test("Likelihood ratio test", gain, df, math.inf)
        return replace(test, notes=["The models are compared as fitted by maximum likelihood, not REML."])

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        if cluster is not None:
            self._require_whole_groups(cluster)
        elif not self.independent and (vcov not in ("classical", None) or lags is not None):
            self.refuse(
                f"{vcov or 'HAC'} covariance",
                "its rows are correlated. For robust standard errors give cluster=, with each group inside "
                "one cluster",
            )
        return super().under_covariance(vcov, cluster=cluster, lags=lags)

    def cluster_column(self) -> str | None:
        """The column of the outermost groups, if they hold all the others and are enough to cluster by."""
        outer = min(self.groupings, key=len, default=None)
        if (
            outer is None
            or len(outer) < sandwich.FEW_CLUSTERS
            or outer.name not in self.sample.design.columns
        ):
            return None
        batch = self.sample.collect("Clustering")
        return None if self._split_by(outer.numbers(batch), batch) else outer.name

    def robust_covariances(self) -> dict[str, dict[str, Any]]:
        if self.independent:
            return super().robust_covariances()
        return {"clustered": {"cluster": column}} if (column := self.cluster_column()) else {}

    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: Any = None, seed: int | None = 0
    ) -> Table:
        """Like `tidy`, with BCa intervals from `n` resamples of the outermost groups, or of `cluster`."""
        if self.independent or self.estimator is None:
            return super().bootstrap(n, level=level, cluster=cluster, seed=seed)
        if cluster is None and self.choice:
            cluster = self.choice.arguments["cluster"]
        if cluster is None:
            cluster = self.sample.per_row(self._outermost().numbers)
        else:
            self._require_whole_groups(cluster)
        roles = list(dict.fromkeys(role for groups in self.groupings for role in groups.roles))
        copying = replace(self, estimator=partial(refit_copies, estimator=self.estimator, roles=roles))
        return Fit.bootstrap(copying, n, level=level, cluster=cluster, seed=seed)

    def _outermost(self) -> Groups:
        if not self.groupings:
            self.refuse("bootstrap", "all its rows are correlated, so there are no groups to resample")
        batch, outer = self.sample.collect("The bootstrap"), min(self.groupings, key=len)
        if crossed := self._split_by(outer.numbers(batch), batch):
            self.refuse(
                "bootstrap",
                f"{outer.name} is crossed with {listing(crossed)}, so no group is independent of the rest. "
                "If some column holds whole groups of each, give it as cluster=",
            )
        return outer

    def _require_whole_groups(self, cluster: Any) -> None:
        if self.independent:
            return
        if not self.groupings:
            self.refuse("independent clusters", "all its rows are correlated. Fit it with group=")
        batch = sandwich.with_clusters(self.sample, cluster).collect("Clustering")
        if split := self._split_by(batch[sandwich.CLUSTER].codes, batch):
            raise AblineError(
                f"The clusters split groups of {listing(split)}, so they are not independent of each other. "
                "Give clusters that hold whole groups."
            )

    def _split_by(self, clusters: np.ndarray, batch: Batch) -> list[str]:
        return [groups.name for groups in self.groupings if not lies_within(groups.numbers(batch), clusters)]
