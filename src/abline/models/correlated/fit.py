"""CorrelatedFit: likelihood, comparison, deletion and resampling when rows are not independent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.inference.clustered import FEW_CLUSTERS, Clusters, roles_of, with_clusters
from abline.inference.covariance import Cluster, Covariance, kept
from abline.inference.deletion import deletion_statistics, scaled_changes
from abline.inference.working import RowScores, Working
from abline.models.abilities import Deletion, Scores
from abline.models.correlated.groups import Groups, copies_apart, lies_within
from abline.models.fit import ResponseFit
from abline.models.record import Record, Statistics
from abline.models.testing import likelihood_ratio
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.wording import listing


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CorrelatedFit(ResponseFit, Scores, Deletion):
    """The errors have covariance σ²V. The basis is orthonormal under V⁻¹.

    Attributes:
        covariance_parameters: How many there are, with σ.
    """

    reml: bool
    sigma: float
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
    def parameters(self) -> int:
        return self.estimates.basis.rank + self.covariance_parameters

    @property
    def own_coordinates(self) -> Basis:
        """The basis for matrices that are in its coordinates already."""
        basis = self.estimates.basis
        return Basis(basis.root, np.eye(basis.rank), np.zeros(basis.rank))

    @property
    def loglik(self) -> float:
        return self.estimation.criteria()["loglik"]

    def statistics(self) -> Statistics:
        own = {
            "sigma": self.sigma,
            "deviance": self.estimation.deviance,
            "parameters": self.parameters,
            "reml": self.reml,
        }
        return super().statistics() | own

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        return deletion_statistics(*self._deleting(batch))

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        return scaled_changes(*self._deleting(batch))

    def _deleting(self, batch: Batch) -> tuple[Working, Basis, float, int]:
        rank, rows = self.estimates.basis.rank, self.sample.census.used
        dispersion = self.dispersion * (1 if self.reml else rows / (rows - rank))
        return self.given_others(batch), self.own_coordinates, dispersion, rows - rank

    @property
    def comparison_df(self) -> float:
        return self.sample.census.used - self.parameters

    def comparable(self) -> Self:
        return (
            self.model.changed(None, {"reml": False}).fit(self.sample).under(self.covariance)
            if self.reml
            else self
        )

    def require_within(self, larger: Self) -> None:
        super().require_within(larger)
        self.require_covariance_within(larger)

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.covariance.robust and smaller.covariance_parameters == self.covariance_parameters:
            return super().test_against(smaller, largest)
        test = likelihood_ratio(self, smaller, self.parameters - smaller.parameters)
        return replace(test, notes=["The models are compared as fitted by maximum likelihood, not REML."])

    def require_suitable(self, covariance: Covariance) -> None:
        if isinstance(covariance, Cluster):
            self._require_whole_groups(covariance.by)
        elif not self.independent:
            self.refuse(
                f"{covariance.name} covariance",
                "its rows are correlated. For robust standard errors give cluster=, with each group inside "
                "one cluster",
            )

    def cluster_column(self) -> str | None:
        """The column of the outermost groups, if they hold all the others and are enough to cluster by."""
        outer = min(self.groupings, key=len, default=None)
        if outer is None or len(outer) < FEW_CLUSTERS or outer.name not in self.sample.design.columns:
            return None
        batch = self.sample.collect("Clustering")
        return None if self._split_by(outer.numbers(batch), batch) else outer.name

    def sandwiches(self) -> dict[str, Covariance]:
        if self.independent:
            return super().sandwiches()
        return {"clustered": Cluster(column)} if (column := self.cluster_column()) else {}

    def independent_units(self, cluster: Clusters | None) -> Clusters | None:
        """The outermost groups, unless the user names clusters of whole groups."""
        if cluster is not None:
            self._require_whole_groups(cluster)
        elif not self.independent:
            return kept(self.sample.per_row(self._outermost().numbers), self.sample.source)
        return cluster

    def resample(self, sample: Sample) -> Record:
        roles = [role for groups in self.groupings for role in groups.roles]
        return self.model.fit(sample if self.independent else copies_apart(sample, roles))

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

    def sandwich_scores(self, batch: Batch) -> RowScores:
        working = self.working(batch)
        if self.independent or not isinstance(working, Working):
            return working
        given = self.given_others(batch)
        return replace(working, solved=(given.matrix.to_array().T * given.weights).T)

    def _require_whole_groups(self, cluster: Clusters) -> None:
        if self.independent:
            return
        if not self.groupings:
            self.refuse("independent clusters", "all its rows are correlated. Fit it with group=")
        batch = with_clusters(self.sample, cluster).collect("Clustering")
        if split := [name for role in roles_of(cluster) for name in self._split_by(batch[role].codes, batch)]:
            raise AblineError(
                f"The clusters split groups of {listing(split)}, so they are not independent of each other. "
                "Give clusters that hold whole groups."
            )

    def _split_by(self, clusters: np.ndarray, batch: Batch) -> list[str]:
        return [groups.name for groups in self.groupings if not lies_within(groups.numbers(batch), clusters)]
